// Puts our kernels in front of stock's, and takes them away again.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace txs {

// Both do nothing if there is nothing to do.
void Interpose();
void Withdraw();

// Each op that we stand in front of, and how: "method", "check", "guard", "out" or "view".
std::vector<std::pair<std::string, std::string>> DescribeRegistry();

}  // namespace txs
