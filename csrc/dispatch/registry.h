// The table of the ops that we stand in front of. Each file adds its own at its foot.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "dispatch/call.h"

namespace txs {

// Where in the dispatcher an op is met.
enum class Layer {
  kBackend,     // At the XLA kernel, below autograd and functionalization.
  kEntry,       // Before PyTorch turns it into other ops: composites.
  kFunctional,  // Below autograd, before functionalization rewrites a view or drops `out=`.
};

struct Registration {
  const char* op;  // "aten::roll", or "aten::roll.out".
  Layer layer;
  // At most one is set. A method produces the result. After a check, the guard or stock does.
  StatusOr<torch::jit::Stack> (*method)(const Call&);
  Status (*check)(const Call&);
};

std::vector<Registration>& Registry();

struct Register {
  Register(std::initializer_list<Registration> registrations) {
    Registry().insert(Registry().end(), registrations);
  }
};

namespace boxing {

inline at::DimVector ToInts(const c10::IValue& list) {
  at::DimVector numbers;
  for (const c10::IValue& number : list.toListRef()) numbers.push_back(number.toInt());
  return numbers;
}

template <typename T>
decltype(auto) Unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<T, c10::IValue>) {
    return value;
  } else if constexpr (std::is_same_v<T, at::Tensor>) {
    return value.toTensor();
  } else if constexpr (std::is_same_v<T, at::IntArrayRef>) {
    return ToInts(value);
  } else {
    return value.to<T>();
  }
}

// A function takes the op's leading arguments, as many as it needs, after an optional Call.
template <typename Result, typename... Args, size_t... kIndex>
Result Invoke(Result (*function)(Args...), const Call& call, std::index_sequence<kIndex...>) {
  [[maybe_unused]] const auto args = call.args();
  return function(Unbox<std::decay_t<Args>>(args[kIndex])...);
}

template <typename Result, typename... Args>
Result Invoke(Result (*function)(Args...), const Call& call) {
  return Invoke(function, call, std::index_sequence_for<Args...>());
}

template <typename Result, typename... Args, size_t... kIndex>
Result InvokeWithCall(Result (*function)(const Call&, Args...), const Call& call,
                      std::index_sequence<kIndex...>) {
  [[maybe_unused]] const auto args = call.args();
  return function(call, Unbox<std::decay_t<Args>>(args[kIndex])...);
}

template <typename Result, typename... Args>
Result Invoke(Result (*function)(const Call&, Args...), const Call& call) {
  return InvokeWithCall(function, call, std::index_sequence_for<Args...>());
}

inline torch::jit::Stack Box(torch::jit::Stack results) { return results; }
inline torch::jit::Stack Box(at::Tensor result) {
  torch::jit::Stack results;
  results.emplace_back(std::move(result));
  return results;
}
inline torch::jit::Stack Box(TensorPair results) {
  return {std::move(std::get<0>(results)), std::move(std::get<1>(results))};
}

}  // namespace boxing

template <auto kFunction>
Registration Method(const char* op, Layer layer = Layer::kBackend) {
  const auto method = [](const Call& call) -> StatusOr<torch::jit::Stack> {
    auto result = boxing::Invoke(kFunction, call);
    if (!result.ok()) return std::move(result).status();
    return boxing::Box(*std::move(result));
  };
  return {op, layer, method, nullptr};
}

// Guards an op that has no XLA kernel of its own, but is made of others.
inline Registration Guard(const char* op) { return {op, Layer::kBackend, nullptr, nullptr}; }

template <auto kFunction>
Registration Check(const char* op, Layer layer = Layer::kBackend) {
  return {op, layer, nullptr, [](const Call& call) { return boxing::Invoke(kFunction, call); }};
}

}  // namespace txs
