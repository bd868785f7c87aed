// Reads: the ops that bring an xla tensor's values to the host, and so run its pending graph.
#pragma once

#include "base/call.h"

namespace txs {

// Runs stock's kernel for a call that reads `tensors`. See Note [Running a graph].
StatusOr<torch::jit::Stack> Read(const Call& call, std::vector<at::Tensor> tensors);

// Stock's transfer drops the imaginary parts of c128, so such a tensor is fetched as pairs of f64.
bool LosesItsImaginaryPart(const at::Tensor& tensor);
at::Tensor FetchAsPairs(const at::Tensor& tensor);

}  // namespace txs
