// Puts our kernels in front of stock's, and takes them away again.
#pragma once

#include <set>
#include <string>

namespace txs {

// Does nothing if our kernels stand already. The ops that are `skipped` are only ever watched.
void Interpose(const std::set<std::string>& skipped);
// Leaves only the ops that are `kept`. If it `watches`, the others are still recorded, as stock's.
void Withdraw(const std::set<std::string>& kept, bool watches);

// Also meets the ops that we otherwise leave alone, such as CPU fallbacks, so that they can be
// recorded. Only the first call does anything.
void WatchOtherOps();

}  // namespace txs
