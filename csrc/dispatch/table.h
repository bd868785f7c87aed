// The table of ops: one record for each op that we stand in front of.
#pragma once

#include <deque>

#include "base/functions.h"

namespace txs {

// Where in the dispatcher an op is met.
enum class Layer {
  kBackend,     // At the XLA kernel, below autograd and functionalization.
  kEntry,       // Before PyTorch turns it into other ops: composites.
  kFunctional,  // Below autograd, before functionalization rewrites a view or drops `out=`.
  kNone,        // Stock's kernel is left alone.
};

enum class Guard {
  kOn,
  kOff,         // The meta kernel is wrong about the op, or its checks say all there is to say.
  kAfterStock,  // Stock has clear checks of its own, so it goes first and keeps its words.
};

struct Record {
  std::string name;  // "aten::roll", or "aten::roll.out".
  Layer layer = Layer::kBackend;
  std::vector<Function> checks = {};
  std::optional<Function> method = std::nullopt;
  Guard guard = Guard::kOn;
  bool has_corrections = false;
  bool has_lowering = false;
  std::string updates_with = {};  // The functional form of an op that updates.h serves.
  bool autocasts = false;
};

// Fails if the op is unknown or has a record already, or if the record does not fit its schema.
Status AddRecord(Record record);

// Gives each other op that we must meet its default record. No record can be added afterwards.
void CompleteTable();

const std::deque<Record>& Table();

c10::OperatorHandle FindOp(const std::string& name);

// Functionalization rewrites these kinds of op, so they are also met before it does.
bool IsFunctionalizedView(const c10::OperatorHandle& op);
bool IsViewInPlace(const c10::OperatorHandle& op);
bool IsFunctionalizedOut(const c10::OperatorHandle& op);

}  // namespace txs
