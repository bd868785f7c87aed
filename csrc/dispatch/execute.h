// What becomes of a call once it has a verdict. Nothing here is remembered for another call.
#pragma once

#include "dispatch/table.h"
#include "dispatch/verdict.h"

namespace txs {

// The error of a refused call: stock's own if it went first and was clear, or else `refusal`.
Status ChooseError(Status refusal, std::optional<StatusOr<torch::jit::Stack>> stock);

// Runs the op's correction, or else its lowering, from the verdict's route on. The route moves past
// each that declines. A lowering that is cut gives no results, and stays the route.
StatusOr<std::optional<torch::jit::Stack>> RunCorrectionOrLowering(const Record& record,
                                                                   const Call& call,
                                                                   Verdict& verdict);

// Holds what stock made of a call against the verdict. A result of the wrong dtype is computed
// again from promoted operands. A valid call that stock refuses or misshapes goes to the CPU.
// What stock's own fallback computed is CPU's answer already, and is left alone.
StatusOr<torch::jit::Stack> FixUpStockResult(const Call& call, const Verdict& verdict, Guard guard,
                                             StatusOr<torch::jit::Stack> stock);

}  // namespace txs
