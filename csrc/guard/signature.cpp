#include "guard/signature.h"

#include <c10/util/bit_cast.h>

#include <algorithm>
#include <array>
#include <cmath>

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

void AddScalar(const c10::Scalar& scalar, CacheKey& key) {
  const auto number = scalar.toComplexDouble();
  key.Add(static_cast<int64_t>(scalar.type())).Add(ClassOf(number.real())).Add(number.imag() != 0);
}

bool AddTensor(const at::Tensor& tensor, CacheKey& key) {
  if (!tensor.defined()) {
    key.Add(-1);
    return true;
  }
  const auto sizes = c10::asIntArrayRefSlowOpt(tensor.sym_sizes());
  if (!sizes) return false;
  key.Add(*sizes).Add(static_cast<int64_t>(tensor.scalar_type()) << 8 |
                      tensor.unsafeGetTensorImpl()->is_wrapped_number() << 1 | tensor.is_xla());
  return true;
}

// A Scalar is an operand, where an int is a size or a dimension.
bool IsScalar(const c10::Argument& parameter) {
  const c10::Type* type = parameter.type().get();
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedTypes()[0].get();
  return type->kind() == c10::TypeKind::NumberType;
}

bool AddValue(const c10::IValue& value, const c10::Argument& parameter, CacheKey& key) {
  if (value.isTensor()) return AddTensor(value.toTensor(), key.Add(-2));
  if (value.isList()) {
    key.Add(-3).Add(value.toListRef().size());
    for (const c10::IValue& element : value.toListRef()) {
      if (!AddValue(element, parameter, key)) return false;
    }
  } else if (value.isBool()) {
    key.Add(-4).Add(value.toBool());
  } else if (value.isInt() && !IsScalar(parameter)) {
    key.Add(-5).Add(value.toInt());
  } else if (value.isDouble() && parameter.name().rfind("scales", 0) == 0) {
    key.Add(-6).Add(c10::bit_cast<int64_t>(value.toDouble()));  // They decide sampling positions.
  } else if (value.isSymInt() || value.isSymFloat() || value.isSymBool()) {
    return false;
  } else if (value.isScalar()) {
    AddScalar(value.toScalar(), key.Add(-7));
  } else if (value.isString()) {
    key.Add(-8).Add(value.toStringView());
  } else {
    key.Add(value.isNone() ? -9 : -10);
  }
  return true;
}

}  // namespace

bool AddSignature(const Call& call, CacheKey& key) {
  key.Add(reinterpret_cast<intptr_t>(&call.schema()));
  const auto args = call.args();
  const auto& parameters = call.schema().arguments();
  for (size_t i = 0; i < args.size(); ++i) {
    if (!AddValue(args[i], parameters[i], key)) return false;
  }
  return true;
}

}  // namespace txs
