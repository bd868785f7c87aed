#include "base/host_values.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <map>
#include <mutex>

#include "base/arguments.h"
#include "base/host.h"
#include "base/tensors.h"
#include "base/unnoticed.h"

namespace txs {

class HostValues {
 public:
  virtual ~HostValues() = default;
  // Undefined if they have been dropped to make room.
  virtual at::Tensor Compute() const = 0;
  // A guess at the largest. Only a cast that wraps makes it too low, which can only miss an error.
  virtual double Bound() const = 0;
  virtual int Steps() const = 0;
};

struct Move {
  struct Operand {
    KnownValues values;  // Zeros stand for unknown ones, since 0 is never too large.
    at::DimVector sizes;
    at::ScalarType dtype;
  };

  c10::OperatorHandle op;
  torch::jit::Stack args = {};
  std::vector<Operand> operands = {};
  int steps = 1;
};

namespace {

constexpr int64_t kMostIntegers = 1 << 22, kMostFloats = 1 << 16;
constexpr size_t kMostKeptBytes = 128 << 20;
constexpr int kMostSteps = 64;

class Upload final : public HostValues {
 public:
  explicit Upload(at::Tensor values) : values_(std::move(values)) {
    const std::lock_guard lock(mutex_);
    place_ = by_size_.emplace(values_.nbytes(), this);
    bytes_ += values_.nbytes();
    // The largest are the least likely to be a batch of ids.
    while (bytes_ > kMostKeptBytes) by_size_.rbegin()->second->Drop();
  }
  ~Upload() override {
    const std::lock_guard lock(mutex_);
    if (values_.defined()) Drop();
  }

  at::Tensor Compute() const override {
    const std::lock_guard lock(mutex_);
    return values_;
  }
  double Bound() const override {
    std::call_once(is_bounded_, [&] {
      const at::Tensor values = Compute();
      if (values.defined()) bound_ = values.to(at::kLong).max().item<double>();
    });
    return bound_;
  }
  int Steps() const override { return 0; }

 private:
  void Drop() {
    bytes_ -= place_->first;
    by_size_.erase(place_);
    values_.reset();
  }

  static inline auto& by_size_ = *new std::multimap<size_t, Upload*>;
  static inline auto& mutex_ = *new std::mutex;
  static inline size_t bytes_ = 0;

  at::Tensor values_;
  std::multimap<size_t, Upload*>::iterator place_;
  mutable std::once_flag is_bounded_;
  mutable double bound_ = 0;
};

class Copy final : public HostValues {
 public:
  Copy(KnownValues source, const at::Tensor& result)
      : source_(std::move(source)),
        sizes_(UpperBounds(result)),
        dtype_(result.scalar_type()),
        steps_(source_->Steps() + 1) {}

  at::Tensor Compute() const override {
    const at::Tensor values = source_->Compute();
    return values.defined() ? values.to(dtype_).expand(sizes_).contiguous() : values;
  }
  double Bound() const override { return source_->Bound(); }
  int Steps() const override { return steps_; }

 private:
  const KnownValues source_;
  const at::DimVector sizes_;
  const at::ScalarType dtype_;
  const int steps_;
};

class ResultOfMove final : public HostValues {
 public:
  ResultOfMove(std::shared_ptr<const Move> move, size_t position)
      : move_(std::move(move)), position_(position) {}

  at::Tensor Compute() const override {
    auto operand = move_->operands.begin();
    const auto next_operand = [&](const at::Tensor&) {
      const auto& [known, sizes, dtype] = *operand++;
      const at::Tensor values = known ? known->Compute() : at::Tensor();
      return values.defined() ? values : at::zeros(sizes, dtype);
    };
    torch::jit::Stack stack;
    for (const c10::IValue& arg : move_->args) stack.push_back(MapTensors(arg, next_operand));
    move_->op.callBoxed(stack);
    return (stack[0].isList() ? stack[0].toListRef()[position_] : stack[0]).toTensor();
  }
  double Bound() const override {
    const std::optional<int> padding = move_->op.schema().argumentIndexWithName("value");
    double bound = padding ? move_->args[*padding].toScalar().toComplexDouble().real() : 0;
    for (const Move::Operand& operand : move_->operands) {
      if (operand.values) bound = std::max(bound, operand.values->Bound());
    }
    return bound;
  }
  int Steps() const override { return move_->steps; }

 private:
  const std::shared_ptr<const Move> move_;
  const size_t position_;
};

bool IsSmall(const at::Tensor& tensor) {
  return !IsDynamic(tensor) && tensor.sym_numel() <= kMostIntegers;
}

// Floats may yet be cast to labels. A look at the first few rules out weights and features.
bool MayHoldIndices(const at::Tensor& source) {
  if (c10::isIntegralType(source.scalar_type(), /*includeBool=*/false)) return IsSmall(source);
  const bool is_float = source.scalar_type() == at::kFloat;
  if (!is_float && source.scalar_type() != at::kDouble) return false;
  if (source.numel() > kMostFloats || !source.is_contiguous()) return false;
  for (int64_t i = 0; i < std::min<int64_t>(source.numel(), 16); ++i) {
    const double value =
        is_float ? source.const_data_ptr<float>()[i] : source.const_data_ptr<double>()[i];
    if (value != std::trunc(value)) return false;
  }
  return true;
}

}  // namespace

KnownValues ValuesOf(const at::Tensor& tensor) {
  const Notes* const notes = FindNotes(tensor);
  return notes == nullptr ? nullptr : notes->values;
}

KnownValues Uploaded(const at::Tensor& source) {
  const bool is_plain = source.is_cpu() && source.layout() == at::kStrided &&
                        !source.key_set().has_any(at::kTensorSubclassLike) &&
                        !source.key_set().has(c10::DispatchKey::Functionalize) &&
                        !source._is_zerotensor();
  // Without functionalization, a write through a view changes its base unseen.
  if (!is_plain || !host::Functionalizes() || IsEmpty(source) || !MayHoldIndices(source)) {
    return nullptr;
  }
  const Unnoticed unnoticed;
  return std::make_shared<Upload>(source.clone(at::MemoryFormat::Contiguous));
}

KnownValues Copied(KnownValues values, const at::Tensor& result) {
  if (!values || values->Steps() >= kMostSteps || !IsSmall(result)) return nullptr;
  return std::make_shared<Copy>(std::move(values), result);
}

std::shared_ptr<const Move> NoteMove(const c10::OperatorHandle& op,
                                     c10::ArrayRef<c10::IValue> args) {
  bool knows_some = false;
  ForEachTensor(args, [&](const at::Tensor& each) { knows_some = knows_some || ValuesOf(each); });
  if (!knows_some) return nullptr;

  static const auto& gap = *new at::Tensor(c10::make_intrusive<c10::TensorImpl>(
      c10::DispatchKeySet(c10::DispatchKey::CPU), caffe2::TypeMeta::Make<float>(), at::kCPU));
  Move move{op};
  const auto take_out = [&](const at::Tensor& tensor) {
    move.operands.push_back({ValuesOf(tensor), UpperBounds(tensor), tensor.scalar_type()});
    if (const KnownValues& values = move.operands.back().values) move.steps += values->Steps();
    return gap;
  };
  for (const c10::IValue& arg : args) move.args.push_back(MapTensors(arg, take_out));
  return move.steps > kMostSteps ? nullptr : std::make_shared<Move>(std::move(move));
}

KnownValues Moved(std::shared_ptr<const Move> move, size_t position, const at::Tensor& result) {
  if (!move || !IsSmall(result)) return nullptr;
  return std::make_shared<ResultOfMove>(std::move(move), position);
}

std::optional<int64_t> FirstPast(const at::Tensor& tensor, int64_t size,
                                 std::optional<int64_t> ignored) {
  at::functionalization::impl::sync(tensor);  // Its base may have been written to.
  const KnownValues known = ValuesOf(tensor);
  if (!known || size == 0) return std::nullopt;
  const Unnoticed unnoticed;
  const StatusOr<at::Tensor> values = Catching([&] {
    const at::Tensor all = known->Bound() < size ? at::Tensor() : known->Compute();
    return all.defined() ? all.to(at::kLong).contiguous() : all;
  });
  // CPU may lack a move for a rare dtype, or refuse one that stock takes.
  if (!values.ok() || !values->defined()) return std::nullopt;
  for (const int64_t value : c10::ArrayRef(values->const_data_ptr<int64_t>(), values->numel())) {
    if (value >= size && value != ignored) return value;
  }
  return std::nullopt;
}

}  // namespace txs
