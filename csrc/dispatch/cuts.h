// When a call that we could lower goes to the CPU after all, as on stock.
//
// Stock's CPU fallback compiles nothing, and its result enters the next graph as an input. So a
// program may give such an op a new shape at each turn, where a lowering would compile each time.
// A call is *cut*, or left to the fallback, if its shapes keep changing and that spares a compile.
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

// `shape` is that of the call's result, if it is known.
StatusOr<Lowered> LowerUnlessCut(const Call& call, at::OptionalIntArrayRef shape, Lowering lower);

}  // namespace txs
