#include "base/strides.h"

#include <ATen/EmptyTensor.h>
#include <ATen/FunctionalTensorWrapper.h>

#include "base/arguments.h"
#include "base/live.h"
#include "base/tensors.h"
#include "base/unnoticed.h"

namespace txs {
// A view's wrapper owns one. A copy of the wrapper, such as `.data`, shares it.
struct ViewOrigin final : c10::BackendMeta {
  std::shared_ptr<const ViewCall::Step> step;
  size_t position;  // Among the call's results.
  size_t changes;   // Of its shape. One that is made in place, such as t_(), is not seen.
};

struct ViewCall::Step {
  c10::OperatorHandle op;
  c10::SmallVector<c10::IValue, 4> options;
  c10::intrusive_ptr<ViewOrigin> of_input;
  at::DimVector input_sizes;
  at::ScalarType input_dtype;
  int depth;
};

namespace {

constexpr int kMostViewsOfViews = 64;

bool IsHeldByPython(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->pyobj_slot()->check_pyobj().value_or(nullptr) != nullptr;
}

size_t ChangesOf(const at::Tensor& view) {
  return at::functionalization::impl::unsafeGetFunctionalWrapper(view)->view_metas().size();
}

c10::intrusive_ptr<ViewOrigin> OriginOf(const at::Tensor& tensor) {
  if (!tensor.key_set().has(c10::DispatchKey::Functionalize)) return {};
  c10::BackendMeta* const meta = tensor.unsafeGetTensorImpl()->get_backend_meta();
  if (meta == nullptr || typeid(*meta) != typeid(ViewOrigin)) return {};
  auto* const origin = static_cast<ViewOrigin*>(meta);
  if (origin->changes != ChangesOf(tensor)) return {};
  return c10::intrusive_ptr<ViewOrigin>::reclaim_copy(origin);
}

// Python holds it, or it is a view of one that Python held. PyTorch's own temporaries are many.
bool IsTheProgramsOwn(const at::Tensor& tensor) {
  const bool is_held = IsHeldByPython(tensor) || OriginOf(tensor);
  return is_held && IsTracked(tensor) && !IsDynamic(tensor);
}

at::Tensor Replay(const ViewOrigin& origin) {
  const ViewCall::Step& step = *origin.step;
  torch::jit::Stack stack;
  stack.reserve(1 + step.options.size());
  stack.emplace_back(step.of_input
                         ? Replay(*step.of_input)
                         : at::Tensor(at::detail::empty_meta(step.input_sizes, step.input_dtype)));
  stack.insert(stack.end(), step.options.begin(), step.options.end());
  step.op.callBoxed(stack);
  return (stack[0].isList() ? stack[0].toListRef()[origin.position] : stack[0]).toTensor();
}

}  // namespace

ViewCall::ViewCall(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args) {
  const at::Tensor& input = args[0].toTensor();
  const auto is_tensor = [](const c10::IValue& arg) { return arg.isTensor(); };
  if (!IsTheProgramsOwn(input) || std::any_of(args.begin() + 1, args.end(), is_tensor)) return;
  c10::intrusive_ptr<ViewOrigin> origin = OriginOf(input);
  const int depth = origin ? origin->step->depth + 1 : 1;
  if (depth > kMostViewsOfViews) return;
  step_ = std::make_shared<Step>(Step{op, decltype(Step::options)(args.begin() + 1, args.end()),
                                      std::move(origin), at::DimVector(input.sizes()),
                                      input.scalar_type(), depth});
}

void ViewCall::NoteResults(c10::ArrayRef<c10::IValue> views) const {
  if (!step_) return;
  size_t position = 0;
  ForEachTensor(views, [&](const at::Tensor& view) {
    if (!view.key_set().has(c10::DispatchKey::Functionalize)) return;
    const auto origin = c10::make_intrusive<ViewOrigin>();
    origin->step = step_;
    origin->position = position++;
    origin->changes = ChangesOf(view);
    view.unsafeGetTensorImpl()->set_backend_meta(origin);
  });
}

at::Tensor WithCpusStrides(const at::Tensor& tensor) {
  const c10::intrusive_ptr<ViewOrigin> origin = OriginOf(tensor);
  if (!origin || !IsHeldByPython(tensor)) return {};
  const Unnoticed unnoticed;
  // CPU refuses a view() that its strides do not allow, which stock takes.
  const StatusOr<at::Tensor> meta = Catching([&] { return Replay(*origin); });
  return meta.ok() && meta->sym_sizes() == tensor.sym_sizes() ? *meta : at::Tensor();
}

}  // namespace txs
