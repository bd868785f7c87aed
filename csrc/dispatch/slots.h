// The places in the dispatcher where our kernel stands, and how it is put there and taken away.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/lazy/core/metrics.h>
#include <torch/library.h>

#include <set>

#include "dispatch/table.h"
#include "dispatch/tracking.h"

namespace txs {

// One op at one dispatch key. Sites are never destroyed, so a call may outlive UninstallKernels().
class Slot {
 public:
  // Which part of the op's handling happens here.
  enum class Purpose { kRecord, kOut, kView, kViewInPlace, kUpdate, kAutocast, kObserve, kTrack };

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
  const OpTraits traits;
  const c10::FunctionSchema& schema;
  const std::optional<c10::OperatorHandle> updates_with;
  const bool is_terminal_kernel;  // Stock computes the op here, in its kernel or on the CPU.
  const bool changes_state;       // Of its arguments, or of the random numbers.
  const Provenance provenance;
  const DimOrder order;
  const bool has_stocks_autograd;  // Stock makes tensors at autograd's key, with no op below.
  bool only_observes = false;

 private:
  void CallStock(c10::DispatchKeySet keys, torch::jit::Stack& stack);

  std::atomic<const c10::SafeKernelFunction*> stock_ = nullptr;
  size_t kernels_hash_ = 0;
  std::optional<torch::Library> library_;  // Destroying it restores the kernel behind ours.
  std::once_flag counter_made_;
  std::optional<torch::lazy::Counter> counter_;
};

// Does nothing if our kernels stand already. The ops that are `skipped` are only ever watched.
void InstallKernels(const std::set<std::string>& skipped);
// Leaves only the ops that are `kept`. If it `observes`, the others are still recorded, as stock's.
void UninstallKernels(const std::set<std::string>& kept, bool observes);

// The slot of an op for which stock has an XLA kernel.
Slot& BackendSlot(const std::string& op);

// Also meets the ops that we otherwise leave alone, such as CPU fallbacks, so that they can be
// recorded. Only the first call does anything.
void ObserveOtherOps();

}  // namespace txs
