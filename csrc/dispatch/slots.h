// Registers our kernel in the dispatcher, over stock's, and takes it away again.
//
// torch_xla hides its C++ symbols, so nothing can link to its kernels. We look each one up in the
// dispatch table, keep it, and register ours for the same op and key.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/lazy/core/metrics.h>
#include <torch/library.h>

#include <set>

#include "dispatch/table.h"
#include "dispatch/tracking.h"

namespace txs {

// One op at one dispatch key: a slot of the dispatch table. A Slot is never destroyed, so a call
// may outlive UninstallKernels().
class Slot {
 public:
  // Why we are registered here.
  enum class Purpose {
    kRecord,       // To run the op's checks, corrections or method.
    kOut,          // To check the dtype of `out`, before functionalization converts to it.
    kView,         // To follow strides, and to make views work in inference mode.
    kViewInPlace,  // To follow strides through ops such as transpose_().
    kUpdate,       // To speed up in-place arithmetic; see updates.h.
    kAutocast,
    kObserve,  // Only to show the op to a tool, and to track its results.
    kTrack,    // Only to track its results; see Note [Live tensors].
  };

  Slot(const Record& record, c10::OperatorHandle op, c10::DispatchKey key, Purpose purpose);

  // Runs the kernel that would have run without us.
  void RunStock(c10::DispatchKeySet keys, torch::jit::Stack& stack);
  // Counts a call in torch_xla's metrics, as a stock kernel counts its own.
  void Count();

  void LookUpStockKernel();
  void Install();
  void Uninstall() { library_.reset(); }

  const Record& record;
  const c10::OperatorHandle op;
  const c10::DispatchKey key;
  const Purpose purpose;
  const bool makes_view;
  const bool is_view_in_place;
  const OpTraits traits;
  const c10::FunctionSchema& schema;
  const std::optional<c10::OperatorHandle> updates_with;
  // No other op runs below: stock's kernel or the CPU fallback computes it.
  const bool is_terminal_kernel;
  const bool changes_state;  // It writes to an argument, or draws random numbers.
  const Provenance provenance;
  const DimOrder order;
  const bool is_repeated_on_host;
  const bool
      has_stock_autograd_kernel;  // Stock makes the results at the Autograd key, and calls no op.
  bool only_observes = false;

 private:
  void CallStock(c10::DispatchKeySet keys, torch::jit::Stack& stack);

  std::atomic<const c10::SafeKernelFunction*> stock_ = nullptr;
  size_t kernels_hash_ = 0;
  std::optional<torch::Library> library_;  // Destroying it restores the kernel behind ours.
  std::once_flag counter_made_;
  std::optional<torch::lazy::Counter> counter_;
};

// Does nothing if our kernels are installed. The `skipped` ops are observed, and otherwise stock's.
void InstallKernels(const std::set<std::string>& skipped);
// Removes our kernels, except for the `kept` ops. With `observes`, tools still see the others.
void UninstallKernels(const std::set<std::string>& kept, bool observes);

// False under disable(), whatever has been kept.
bool AreKernelsInstalled();

// The slot of an op for which stock has an XLA kernel.
Slot& BackendSlot(const std::string& op);

// Adds slots for the ops that we otherwise leave alone, such as CPU fallbacks, so that tools see
// them. Only the first call does anything.
void ObserveOtherOps();

}  // namespace txs
