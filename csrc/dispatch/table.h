// The C++ copy of the ops' records. Python declares them, with `record()` in torch_xla_status/_ops.
#pragma once

#include <deque>

#include "base/functions.h"

namespace txs {

// The dispatch keys at which we intercept an op.
enum class Layer {
  kBackend,     // At the XLA kernel, below autograd and functionalization.
  kEntry,       // At AutogradXLA too, before PyTorch decomposes a composite op.
  kFunctional,  // Below autograd, before functionalization rewrites a view or drops `out=`.
  // No kernel for the record itself. Those for tracking, views and `out=` still apply.
  kNone,
};

// Whether a call is validated by PyTorch's meta kernel; see Note [The pipeline of an op].
enum class Guard {
  kOn,
  kOff,         // The meta kernel is wrong about the op, or its checks say all there is to say.
  kAfterStock,  // Stock runs first, because its own errors are clear and should be kept.
};

struct Record {
  std::string name;  // "aten::roll", or "aten::roll.out".
  Layer layer = Layer::kBackend;
  std::vector<Function> checks = {};
  // A C++ kernel that validates the call and computes it, in place of stock's.
  std::optional<Function> method = std::nullopt;
  Guard guard = Guard::kOn;
  bool has_corrections = false;   // Python functions for calls that stock gets wrong.
  bool has_lowering = false;      // A Python function for calls that stock would run on the CPU.
  std::string updates_with = {};  // For an in-place op: its functional form; see updates.h.
  bool autocasts = false;
  // Computes a call that changes from turn to turn, in a way that compiles nothing. It returns no
  // results for any other call. See Note [What changes from turn to turn].
  std::optional<Function> when_changing = std::nullopt;
};

// Fails if the op is unknown or has a record already, or if the record does not fit its schema.
Status AddRecord(Record record);

// Gives a default record to each other op that has an XLA kernel, or is a view or an `out=`
// overload. No record can be added afterwards.
void CompleteTable();

const std::deque<Record>& Table();

c10::OperatorHandle FindOp(const std::string& name);

// Functionalization rewrites these kinds of op, so we also intercept them above it.
bool IsFunctionalizedView(const c10::OperatorHandle& op);
bool IsViewInPlace(const c10::OperatorHandle& op);
bool IsFunctionalizedOut(const c10::OperatorHandle& op);

}  // namespace txs
