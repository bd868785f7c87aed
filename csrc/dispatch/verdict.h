// A verdict is what PyTorch's meta kernel says of a call, cached with the implementation to try
// first. It depends on the call's signature alone.
#pragma once

#include "base/call.h"

namespace txs {

struct Verdict {
  enum Kind {
    kUnknown,
    kValid,
    kOnlyDtypesRejected,  // PyTorch objects to the dtypes alone, which stock may well handle.
  };
  Kind kind = kUnknown;
  // The result's dtype and shape, if the op has one result and the meta kernel knows them.
  std::optional<at::ScalarType> dtype = std::nullopt;
  at::DimVector shape = {};
  // The first of these that may compute the call. It is cached under `Signature::route_key`.
  enum Route { kCorrection, kLowering, kStock } route = kCorrection;
};

// Fails if the call is invalid with any dtypes.
StatusOr<Verdict> InferVerdict(const Call& call);

// Fails if the result is of a kind that `out` cannot hold, as a fraction in an integer tensor.
Status CheckOutDtype(const Call& call);

// Returns the meta kernel's error for the call as it is, dtypes included, or OK.
Status MetaKernelError(const Call& call);

}  // namespace txs
