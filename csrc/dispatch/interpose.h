// Puts our kernels in front of stock's, and takes them away again.
#pragma once

#include <set>
#include <string>

namespace txs {

// Does nothing if all our kernels stand already.
void Interpose();
// Leaves only the ops that are `kept`.
void Withdraw(const std::set<std::string>& kept);

}  // namespace txs
