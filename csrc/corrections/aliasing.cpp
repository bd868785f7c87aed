// Makes a write reach the tensors that it would reach on CPU, and no others.
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/slice_copy.h>
#include <ATen/ops/view_copy.h>

#include "base/functions.h"
#include "base/live_tensors.h"
#include "base/python.h"
#include "base/strides.h"
#include "base/tensors.h"

namespace txs {
namespace {

namespace functional = at::functionalization::impl;
using at::functionalization::ViewMeta;

bool IsStaticView(const at::Tensor& view, const at::Tensor& input) {
  return functional::isFunctionalTensor(view) && !functional::isBaseTensor(view) &&
         IsTracked(input) && !IsDynamic(view);
}

// Stock gives a view where CPU has to copy. A clone adds nothing to the graph.
StatusOr<at::Tensor> reshape(const Call& call, const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const at::Tensor view, call.Stock());
  if (!CopiesToReshape(input, view.sym_sizes())) return view;
  TXS_RETURN(Catching([&] { return view.clone(at::MemoryFormat::Contiguous); }));
}

// Functionalization takes a write back to the base as if it were a gradient: it adds up elements
// that overlap, and clears those between two windows. This takes back the elements that changed.
class WritesElements final : public ViewMeta {
 public:
  WritesElements(std::shared_ptr<ViewMeta> stock, bool is_expand)
      : ViewMeta(stock->has_symbolic_inputs), stock_(std::move(stock)), is_expand_(is_expand) {}

  at::Tensor forward(const at::Tensor& base) override { return stock_->forward(base); }

  at::Tensor reverse(const at::Tensor& base, const at::Tensor& view) override {
    if (IsEmpty(view)) return base;
    const int64_t count = base.numel();
    if (is_expand_ && view.numel() == count) return at::view_copy(view, base.sizes());
    const at::Tensor old = forward(base);
    const at::Tensor is_same = view.eq(old).logical_or(view.ne(view).logical_and(old.ne(old)));
    // They stay int32 where they fit: the partitioner can abort on a scatter with int64.
    const auto all = python::Emit(python::CurrentTarget(), "positions", base, {});
    if (!all.ok()) std::rethrow_exception(all.status().cause());
    // What has not changed goes to a spare element at the end.
    const at::Tensor places = forward(all->front()).masked_fill(is_same, count);
    const at::Tensor written =
        at::constant_pad_nd(at::view_copy(base, {count}), {0, 1})
            .index_put({at::view_copy(places, {-1})}, at::view_copy(view, {-1}));
    return at::view_copy(at::slice_copy(written, 0, 0, count), base.sizes());
  }

 private:
  const std::shared_ptr<ViewMeta> stock_;
  const bool is_expand_;
};

StatusOr<at::Tensor> overlapping_view(const Call& call, const at::Tensor& input) {
  TXS_ASSIGN_OR_RETURN(const at::Tensor view, call.Stock());
  if (!functional::isFunctionalTensor(input) || !IsStaticView(view, input)) return view;
  const at::FunctionalTensorWrapper& wrapper = *functional::unsafeGetFunctionalWrapper(view);
  return at::detail::make_tensor<at::FunctionalTensorWrapper>(
      wrapper.value(), functional::unsafeGetFunctionalWrapper(input),
      std::make_shared<WritesElements>(wrapper.view_metas().back(),
                                       call.schema().name() == "aten::expand"));
}

// Puts a node between a written view and its base.
class WritesThroughANode final : public ViewMeta {
 public:
  WritesThroughANode() : ViewMeta(/*has_symbolic_inputs=*/false) {}

  at::Tensor forward(const at::Tensor& base) override { return base; }

  at::Tensor reverse(const at::Tensor& /*base*/, const at::Tensor& view) override {
    return at::view_copy(view, view.sizes());
  }
};

// If no dimension is squeezed, the written view itself becomes the base. After copy_() that is the
// tensor whose buffer stock donates to the view's next value, which would destroy the base.
StatusOr<at::Tensor> squeeze(const Call& call, const at::Tensor& input) {
  const int64_t rank = input.dim();
  TXS_ASSIGN_OR_RETURN(const at::Tensor view, call.Stock());
  if (view.dim() == rank && IsStaticView(view, input)) {
    functional::unsafeGetFunctionalWrapper(view)->mutate_view_meta(
        std::make_shared<WritesThroughANode>());
  }
  return view;
}

const Export kFunctions = {TXS_METHOD(reshape), TXS_METHOD(overlapping_view), TXS_METHOD(squeeze)};

}  // namespace
}  // namespace txs
