// What PyTorch's meta kernel says of a call. A verdict depends on the call's signature alone.
#pragma once

#include "base/call.h"

namespace txs {

struct Verdict {
  enum Kind {
    kUnknown,
    kValid,
    kOddDtypes,  // PyTorch objects to the dtypes alone, which stock may well handle.
  };
  Kind kind = kUnknown;
  // Of the result, if the op has a single one and the meta kernel knows it.
  std::optional<at::ScalarType> dtype = std::nullopt;
  at::DimVector shape = {};
  // Who computes the call. Whatever declines it declines every call with its `route_key`.
  enum Route { kCorrection, kLowering, kStock } route = kCorrection;
};

// Fails if the call is invalid with any dtypes.
StatusOr<Verdict> InferVerdict(const Call& call);

// Fails if the result is of a kind that `out` cannot hold, as a fraction in an integer tensor.
Status CheckOutDtype(const Call& call);

// What the meta kernel holds against the call as it is, dtypes included.
Status MetaKernelError(const Call& call);

}  // namespace txs
