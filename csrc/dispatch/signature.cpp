#include "dispatch/signature.h"

#include <ATen/Context.h>
#include <c10/util/bit_cast.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arguments.h"

namespace txs {
namespace {

// The limits that ops and dtypes set on numbers. Each limit is a class, and so is each gap.
int64_t ClassOf(double number) {
  static constexpr std::array kLimits = {0.0,     1.0,     2.0,          127.0,  255.0,
                                         32767.0, 65504.0, 2147483647.0, 3.4e38, HUGE_VAL};
  if (std::isnan(number)) return 0;
  const double size = std::abs(number);
  const auto above = std::lower_bound(kLimits.begin(), kLimits.end(), size);
  const int64_t rank = 2 * (above - kLimits.begin()) + (*above == size) + 1;
  return number < 0 ? -rank : rank;
}

// A Scalar is an operand, where an int is a size or a dimension.
bool IsScalar(const c10::Argument& parameter) {
  const c10::Type* type = parameter.type().get();
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedTypes()[0].get();
  return type->kind() == c10::TypeKind::NumberType;
}

// The lengths of a batch's sequences are data, and change at every step.
bool AreLengths(const c10::Argument& parameter) {
  return parameter.name() == "input_lengths" || parameter.name() == "target_lengths";
}

std::optional<at::DimVector> BroadcastShape(const Call& call) {
  if (!call.traits().is_pointwise) return std::nullopt;
  at::DimVector shape;
  bool agree = true;
  ForEachTensor(call.args(), [&](const at::Tensor& tensor) {
    const auto fixed = c10::asIntArrayRefSlowOpt(tensor.sym_sizes());
    agree = agree && fixed;
    if (!agree) return;
    const at::IntArrayRef sizes = *fixed;
    if (sizes.size() > shape.size()) shape.insert(shape.begin(), sizes.size() - shape.size(), 1);
    int64_t* merged = shape.end() - sizes.size();
    for (const int64_t size : sizes) {
      if (*merged == 1) *merged = size;
      agree = agree && (size == 1 || size == *merged);
      ++merged;
    }
  });
  return agree ? std::optional(shape) : std::nullopt;
}

// Stands before each value in a key. A size is never negative, so none is taken for one of
// these.
enum Tag { kNone = -10, kOther, kString, kNoTensor, kTensor, kList, kBool, kInt, kScale, kScalar };

class KeyWriter {
 public:
  // With a `shape`, a tensor's sizes are left out, but for whether they are that shape.
  KeyWriter(CacheKey& key, const at::DimVector* shape) : key_(key), shape_(shape) {}

  c10::DeviceIndex device = 0;
  CacheKey numbers;  // The exact values that the key leaves out.

  // Returns false if the value is symbolic.
  bool Add(const c10::IValue& value, const c10::Argument& parameter) {
    if (value.isTensor()) return AddTensor(value.toTensor());
    if (value.isList()) {
      key_.Add(kList).Add(value.toListRef().size());
      if (AreLengths(parameter)) return true;
      for (const c10::IValue& element : value.toListRef()) {
        if (!Add(element, parameter)) return false;
      }
    } else if (value.isBool()) {
      key_.Add(kBool).Add(value.toBool());
    } else if (value.isInt() && !IsScalar(parameter)) {
      key_.Add(kInt).Add(value.toInt());
    } else if (value.isDouble() && parameter.name().rfind("scales", 0) == 0) {
      key_.Add(kScale).Add(c10::bit_cast<int64_t>(value.toDouble()));  // They place the samples.
    } else if (value.isSymInt() || value.isSymFloat() || value.isSymBool()) {
      return false;
    } else if (value.isScalar()) {
      AddScalar(value.toScalar());
    } else if (value.isString()) {
      key_.Add(kString).Add(value.toStringView());
    } else {
      key_.Add(value.isNone() ? kNone : kOther);
    }
    return true;
  }

 private:
  bool AddTensor(const at::Tensor& tensor) {
    key_.Add(tensor.defined() ? kTensor : kNoTensor);
    if (!tensor.defined()) return true;
    const auto sizes = c10::asIntArrayRefSlowOpt(tensor.sym_sizes());
    if (!sizes) return false;
    if (tensor.is_xla()) device = tensor.device().index();
    if (shape_ == nullptr) {
      key_.Add(*sizes);
    } else {
      const bool is_empty = std::count(sizes->begin(), sizes->end(), 0) > 0;
      key_.Add(-1 - (sizes->empty() << 2 | is_empty << 1 | sizes->equals(*shape_)));
    }
    const bool is_subclass = tensor.key_set().has(c10::DispatchKey::Python);
    key_.Add(static_cast<int64_t>(tensor.scalar_type()) << 8 | tensor.requires_grad() << 3 |
             is_subclass << 2 | IsNumber(tensor) << 1 | tensor.is_xla());
    if (IsNumber(tensor) && !is_subclass) {
      numbers.Add(std::string_view(static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()));
    }
    return true;
  }

  // Two numbers may be the ends of a range, so their order counts too.
  void AddScalar(const c10::Scalar& scalar) {
    const auto number = scalar.toComplexDouble();
    key_.Add(kScalar).Add(static_cast<int64_t>(scalar.type())).Add(ClassOf(number.real()));
    key_.Add((number.imag() != 0) << 2 | (number.real() < last_) << 1 | (number.real() > last_));
    last_ = number.real();
    numbers.Add(scalar.isIntegral(false) ? scalar.toLong() : c10::bit_cast<int64_t>(last_));
  }

  CacheKey& key_;
  const at::DimVector* shape_;
  double last_ = 0;
};

}  // namespace

std::optional<Signature> SignatureOf(const Call& call, bool exact_sizes) {
  std::optional<Signature> signature(std::in_place);
  auto& [key, route_key, shape, device] = *signature;
  shape = BroadcastShape(call);
  key.Add(reinterpret_cast<intptr_t>(&call.schema()));
  key.Add(static_cast<int64_t>(c10::get_default_dtype_as_scalartype()) << 8 |
          static_cast<int>(call.target()) << 2 |
          at::globalContext().deterministicAlgorithms() << 1 | IsCalledByAutograd(call));
  KeyWriter writer(key, shape && !exact_sizes ? &*shape : nullptr);
  const auto args = call.args();
  const auto& parameters = call.schema().arguments();
  for (size_t i = 0; i < args.size(); ++i) {
    if (!writer.Add(args[i], parameters[i])) return std::nullopt;
  }
  device = writer.device;
  (route_key = key).Add(writer.numbers.bytes());
  return signature;
}

bool IsCalledByAutograd(const Call& call) {
  return call.traits().is_backward && torch::autograd::get_current_node() != nullptr;
}

}  // namespace txs
