// The guard of every op that has no method of its own. It judges a call once for each signature,
// and remembers which way such calls go.
#pragma once

#include "dispatch/call.h"

namespace txs {

// Whether a call of this signature is known to be valid, and right on stock.
bool IsKnownToSuitStock(const Call& call);

// Rejects the call, or runs it: on stock, with a correction or, as a last resort, on the CPU.
StatusOr<torch::jit::Stack> RunGuarded(const Call& call);

// For `out=` overloads, before functionalization casts the result to fit.
Status CheckOutArguments(const Call& call);

}  // namespace txs
