// Puts our kernels in front of stock's, and takes them away again.
#pragma once

namespace txs {

// Both do nothing if there is nothing to do.
void Interpose();
void Withdraw();

}  // namespace txs
