// The last step of Note [The pipeline of an op]: computes a call that has a verdict.
#pragma once

#include "dispatch/table.h"
#include "dispatch/verdict.h"

namespace txs {

// Returns the error for an invalid call: stock's, if stock ran first and its error is clear, or
// else `refusal`.
Status ChooseError(Status refusal, std::optional<StatusOr<torch::jit::Stack>> stock);

// Tries the op's corrections, then its lowering. Returns nothing if all decline, or if the lowering
// is to run on the CPU after all (cuts.h). It starts at `verdict.route`, and advances that past
// each that declines, so that the next such call skips them.
StatusOr<std::optional<torch::jit::Stack>> RunCorrectionOrLowering(const Record& record,
                                                                   const Call& call,
                                                                   Verdict& verdict);

// Compares stock's result with the verdict. One of the wrong dtype is computed again from promoted
// operands. A valid call on which stock throws, or returns the wrong shape, goes to the CPU
// fallback.
StatusOr<torch::jit::Stack> FixUpStockResult(const Call& call, const Verdict& verdict, Guard guard,
                                             StatusOr<torch::jit::Stack> stock);

}  // namespace txs
