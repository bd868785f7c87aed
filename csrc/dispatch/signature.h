// All that the verdict on a call depends on.
#pragma once

#include "base/call.h"
#include "base/lru_cache.h"

namespace txs {

struct Signature {
  // The op, its target, shapes, dtypes, devices and options, and the default dtype. Of a number
  // that may change at every step, such as a learning rate, it holds only the class.
  CacheKey key;
  // The same with the numbers themselves, on which a correction or a lowering may decide.
  CacheKey route_key;
  // Set if the op is pointwise and its shapes broadcast. Then their sizes decide nothing more, and
  // the key leaves them out unless `exact_sizes` is asked for.
  std::optional<at::DimVector> broadcast_shape;
  c10::DeviceIndex device = 0;  // That of its xla tensors, which the key leaves out.
};

// A call with a dynamic shape has none.
std::optional<Signature> SignatureOf(const Call& call, bool exact_sizes);

// Whether autograd is calling a backward op. It hands over what stock's forward saved, which is not
// always what the meta kernel expects.
bool IsCalledByAutograd(const Call& call);

}  // namespace txs
