#include "base/strides.h"

#include <ATen/EmptyTensor.h>
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/TensorUtils.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>

#include <algorithm>
#include <mutex>

#include "base/arguments.h"
#include "base/guards.h"
#include "base/live_tensors.h"
#include "base/tensors.h"

namespace txs {
namespace {

using Wrapper = at::FunctionalTensorWrapper;
using at::functionalization::impl::unsafeGetFunctionalWrapper;
// A meta tensor for each layout that a tensor may have on CPU, or none if that is not known.
using Layouts = c10::SmallVector<at::Tensor, 2>;

// A wrapper owns it. A copy of the wrapper, such as `.data`, shares it.
struct LayoutsOnCpu final : c10::BackendMeta {
  Layouts layouts;
  size_t view_ops;   // That had made the wrapper. An unseen one in place makes `layouts` stale.
  bool is_expanded;  // It is known even where the layouts are not.
};

void SetLayouts(const at::Tensor& tensor, Layouts layouts, bool is_expanded) {
  Wrapper& wrapper = *unsafeGetFunctionalWrapper(tensor);
  const auto noted = c10::make_intrusive<LayoutsOnCpu>();
  noted->layouts = std::move(layouts);
  noted->view_ops = wrapper.view_metas().size();
  noted->is_expanded = is_expanded;
  wrapper.set_backend_meta(noted);
}

bool CanView(const at::Tensor& layout, c10::SymIntArrayRef sizes) {
  return at::detail::computeStride(layout.sym_sizes(), layout.sym_strides(), sizes).has_value();
}

Layouts LayoutsOf(const Wrapper& constant) {
  auto& wrapper = const_cast<Wrapper&>(constant);
  const auto* const noted = dynamic_cast<const LayoutsOnCpu*>(wrapper.get_backend_meta());
  if (noted == nullptr || noted->layouts.empty() || wrapper.was_storage_changed()) return {};
  const bool is_current = noted->view_ops == wrapper.view_metas().size() &&
                          noted->layouts[0].sym_sizes() == wrapper.sym_sizes();
  return is_current ? noted->layouts : Layouts();
}

Layouts LayoutsOfBase(const at::Tensor& base) {
  if (MayBePermuted(base) || IsDynamic(base)) return {};
  const auto in = [&](at::MemoryFormat format) {
    return at::Tensor(at::detail::empty_meta(base.sizes(), base.scalar_type(), format));
  };
  Layouts layouts = {in(at::MemoryFormat::Contiguous)};
  // contiguous(memory_format=channels_last) returns the tensor itself on xla, and calls no op.
  if (base.dim() == 4) layouts.push_back(in(at::MemoryFormat::ChannelsLast));
  if (base.dim() == 5) layouts.push_back(in(at::MemoryFormat::ChannelsLast3d));
  return layouts;
}

bool MayBeContiguous(const Layouts& layouts, at::MemoryFormat format) {
  const auto holds = [&](const at::Tensor& layout) { return layout.is_contiguous(format); };
  return layouts.empty() || std::any_of(layouts.begin(), layouts.end(), holds);
}

class StridedView final : public Wrapper {
 public:
  explicit StridedView(const Wrapper& view) : Wrapper(view.value()) {
    copy_tensor_metadata(&view, this, view.version_counter(), true);
    refresh_numel();
    refresh_contiguous();
  }

  c10::SymBool sym_is_contiguous_custom(at::MemoryFormat format) const override {
    return MayBeContiguous(LayoutsOf(*this), format);
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool may_change) const override {
    const auto copy = Wrapper::shallow_copy_and_detach(version, may_change);
    if (typeid(*copy.get()) != typeid(Wrapper)) return copy;
    return c10::make_intrusive<StridedView>(static_cast<const Wrapper&>(*copy));
  }
  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool may_change) const override {
    return shallow_copy_and_detach(version, may_change);
  }
};

// Returns the layouts of each view. CPU refuses some views that stock takes, as in x.t().view(-1).
std::vector<Layouts> LayoutsAfter(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args,
                                  const Layouts& of_input, const std::vector<at::Tensor>& views) {
  std::vector<Layouts> of_views(views.size());
  const std::string& name = op.schema().name();
  if (views.empty() || IsDynamic(views[0]) || name == "aten::as_strided") return of_views;
  const NoDispatchModesGuard no_modes;
  for (const at::Tensor& layout : of_input) {
    const bool is_reshape = name == "aten::view" && layout.dtype() == views[0].dtype();
    if (is_reshape && !CanView(layout, views[0].sym_sizes())) continue;  // An exception is slow.
    torch::jit::Stack stack = args.vec();
    stack[0] = op.schema().is_mutable() ? layout.alias() : layout;
    if (!Attempt([&] { op.callBoxed(stack); }).ok()) continue;
    size_t position = 0;
    ForEachTensor(stack[0],
                  [&](const at::Tensor& view) { of_views.at(position++).push_back(view); });
  }
  return of_views;
}

// AccumulateGrad takes a gradient with detach() if its strides are the weight's, as all are on xla.
// Returns that weight, or an undefined tensor.
at::Tensor WeightBeingAccumulated(const c10::OperatorHandle& op) {
  const auto node =
      op.schema().name() == "aten::detach" ? torch::autograd::get_current_node() : nullptr;
  const auto* const taker = dynamic_cast<torch::autograd::AccumulateGrad*>(node.get());
  return taker != nullptr ? taker->variable : at::Tensor();
}

// Also returns whether the tensor is expanded.
std::pair<Layouts, bool> LayoutsOfInput(const at::Tensor& input) {
  Wrapper& wrapper = *unsafeGetFunctionalWrapper(input);
  static auto& mutex = *new std::mutex;  // Threads may share a weight.
  if (const std::lock_guard lock(mutex); wrapper.get_backend_meta() == nullptr) {
    SetLayouts(input, LayoutsOfBase(input), false);
  }
  const auto* const noted = dynamic_cast<const LayoutsOnCpu*>(wrapper.get_backend_meta());
  return {LayoutsOf(wrapper), noted && noted->is_expanded};
}

}  // namespace

void NoteStridesInPlace(const c10::OperatorHandle& op, const torch::jit::Stack& args,
                        c10::function_ref<void()> run) {
  const at::Tensor& input = args[0].toTensor();
  if (!at::functionalization::impl::isFunctionalTensor(input) || !IsTracked(input)) return run();
  const auto [before, is_expanded] = LayoutsOfInput(input);
  run();
  SetLayouts(input, LayoutsAfter(op, args, before, {input})[0], is_expanded);
}

void NoteStrides(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args,
                 c10::IValue& views) {
  const at::Tensor& input = args[0].toTensor();
  if (!at::functionalization::impl::isFunctionalTensor(input)) return;
  auto [of_input, was_expanded] = LayoutsOfInput(input);
  bool is_expanded = was_expanded || op.schema().name() == "aten::expand";
  if (const at::Tensor weight = WeightBeingAccumulated(op); weight.defined()) {
    // On CPU a gradient has memory of its own, so that the next one can be added to each element.
    if (std::exchange(is_expanded, false)) {
      views = at::functionalization::impl::to_functional_tensor(Inner(views.toTensor()));
    }
    of_input = LayoutsOfBase(weight);
  }
  const std::vector<Layouts> of_views = LayoutsAfter(op, args, of_input, XlaTensorsAmong(views));
  auto layouts = of_views.begin();
  views = MapTensors(views, [&](at::Tensor view) {
    if (!view.is_xla() || !at::functionalization::impl::isFunctionalTensor(view)) return view;
    // What is computed from it is contiguous in one of its layouts, and perhaps not in the other.
    if (layouts->size() > 1 && view.dim() != input.dim()) SetMayBePermuted(view);
    if (!MayBeContiguous(*layouts, at::MemoryFormat::Contiguous)) {
      view = at::detail::make_tensor<StridedView>(*unsafeGetFunctionalWrapper(view));
    }
    SetLayouts(view, *layouts++, is_expanded);
    return view;
  });
}

at::Tensor UpToDate(const at::Tensor& input) {
  if (!at::functionalization::impl::isFunctionalTensor(input)) return input;
  if (unsafeGetFunctionalWrapper(input)->is_up_to_date()) return input;
  const at::Tensor copy = at::detail::make_tensor<StridedView>(*unsafeGetFunctionalWrapper(input));
  at::functionalization::impl::sync(copy);
  return copy;
}

bool CopiesToReshape(const at::Tensor& tensor, c10::SymIntArrayRef sizes) {
  if (!at::functionalization::impl::isFunctionalTensor(tensor)) return false;
  const Layouts layouts = LayoutsOf(*unsafeGetFunctionalWrapper(tensor));
  const auto can_view = [&](const at::Tensor& layout) { return CanView(layout, sizes); };
  return !layouts.empty() && std::none_of(layouts.begin(), layouts.end(), can_view);
}

}  // namespace txs
