// When a call that we could lower goes to the CPU after all, as on stock.
//
// Stock's CPU fallback cuts the graph, and compiles nothing. Programs rely on both: a loop that
// never syncs, and one that brings a new shape at every turn. Each device has its own history,
// which depends on nothing but the calls made for it, so replicas that do the same decide the same.
#pragma once

#include <optional>

#include "base/call.h"

namespace txs {

using Lowering = c10::function_ref<StatusOr<std::optional<torch::jit::Stack>>()>;

// What came of a call that stock would send to the CPU.
struct Lowered {
  std::optional<torch::jit::Stack> results;
  bool is_cut = false;  // Otherwise, no results means that `lower` declined.
};

StatusOr<Lowered> LowerUnlessCut(const Call& call, Lowering lower);

// The events that make up a device's history.
namespace history {

void NoteOp(c10::DeviceIndex device, std::string_view signature);
void NoteGraph(c10::DeviceIndex device);
void NoteSync(c10::DeviceIndex device);
// The program itself, and not an op, has moved a tensor to or from the host on this thread.
void NoteTransfer();
void Forget();

}  // namespace history
}  // namespace txs
