// The calls into Python that checks and methods make. csrc/python defines them, so that this layer
// needs none of Python's headers.
#pragma once

#include <functional>

#include "base/call.h"
#include "base/environment.h"
#include "base/window.h"

namespace txs::python {

// Adds what the builder of this name in torch_xla_status/_lowerings makes to the graph, as one
// node.
StatusOr<std::vector<at::Tensor>> Emit(Target target, std::string_view builder,
                                       at::TensorList operands,
                                       c10::ArrayRef<at::ScalarType> dtypes,
                                       const PoolGeometry* geometry = nullptr);

// The same for a builder of _lowerings/numbers.py. `numbers`, a CPU tensor, is uploaded as its last
// operand, so that other numbers compile nothing. The builder takes `options` as constants. The
// result has the dtype of the first operand.
StatusOr<at::Tensor> EmitWithNumbers(const Call& call, std::string_view builder,
                                     std::vector<at::Tensor> operands, const at::Tensor& numbers,
                                     at::IntArrayRef options);

// Whether earlier calls may choose this one's graph. See Note [What changes from turn to turn].
bool MayUseHistory();

// Whether these tensors may be brought to the host here, and need only a few ops to be computed.
bool IsCheapToFetch(const std::vector<at::Tensor>& tensors);

// Whether this thread's ops are a tool's own, and not the program's.
bool IsToolsOwn();

// Says that a turn of a loop may begin here, and hold on to `bytes` until it has been computed. See
// Note [Automatic syncs].
Status BeforeNewWork(at::Device device, int64_t bytes);

// How many nodes this thread has emitted that read or write too many single elements for their
// accelerator.
int64_t ExpensiveNodeCount();

// Runs `copy`, which brings `tensors` to the host. See Note [Running a graph].
Status Read(const std::vector<at::Tensor>& tensors, const std::function<void()>& copy);

// Whether torch_xla's scan is tracing its body. Its tensors have no memory, and its bools are s64.
bool IsInScan();

// Whether the CPU device will compute a pending tensor with its channels last.
StatusOr<bool> HasChannelsLast(const at::Tensor& tensor);

// Whether torch.compile's bridge is tracing a graph of Dynamo's.
bool IsCompiling();

// The kind of the device itself, whether or not under SPMD or in an export.
Target Hardware();
// The target of a call that this thread would make now. A kernel asks its Call.
Target CurrentTarget();

// The element type on the device, such as "f32". It can differ from the dtype, since some devices
// downcast.
std::string XlaType(const at::Tensor& tensor);

// The sizes of a tensor with a dynamic shape, at their largest.
std::vector<int64_t> Bounds(const at::Tensor& tensor);

// Whether a tool such as checked() applies the value rules to this thread's ops.
bool ChecksValues();

// The function of torch.nn.functional that made this call, if one did.
std::string CallingFunctional();

}  // namespace txs::python
