// The checks and methods that an op's record can name. Each file exports its own at its foot.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "base/arguments.h"

namespace txs {

struct Function {
  const char* name;
  // One is set. A method produces the op's result; a check only refuses bad calls.
  StatusOr<torch::jit::Stack> (*method)(const Call&);
  Status (*check)(const Call&);
  // What it unboxes and, if fixed, how many results it boxes. An op's schema must agree.
  std::vector<c10::TypePtr> (*parameters)();
  std::optional<size_t> results;
};

std::vector<Function>& Functions();

struct Export {
  Export(std::initializer_list<Function> functions) {
    Functions().insert(Functions().end(), functions);
  }
};

namespace boxing {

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

template <typename... Args, typename Callable, size_t... kIndex, typename... First>
auto Apply(Callable function, const Call& call, std::index_sequence<kIndex...>,
           const First&... first) {
  [[maybe_unused]] const auto args = call.args();
  return function(first..., Unbox<std::decay_t<Args>>(args[kIndex])...);
}

// A function takes the op's leading arguments, as many as it needs, after an optional Call.
template <typename Result, typename... Args>
Result Invoke(Result (*function)(Args...), const Call& call) {
  return Apply<Args...>(function, call, std::index_sequence_for<Args...>());
}

template <typename Result, typename... Args>
Result Invoke(Result (*function)(const Call&, Args...), const Call& call) {
  return Apply<Args...>(function, call, std::index_sequence_for<Args...>(), call);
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

template <typename Result, typename... Args>
std::vector<c10::TypePtr> Parameters(Result (*)(Args...)) {
  return {c10::getTypePtrCopy<std::decay_t<Args>>()...};
}

template <typename Result, typename... Args>
std::vector<c10::TypePtr> Parameters(Result (*)(const Call&, Args...)) {
  return {c10::getTypePtrCopy<std::decay_t<Args>>()...};
}

template <typename Result, typename... Args>
std::optional<size_t> Results(StatusOr<Result> (*)(Args...)) {
  if (std::is_same_v<Result, torch::jit::Stack>) return std::nullopt;
  return std::is_same_v<Result, TensorPair> ? 2 : 1;
}

}  // namespace boxing

template <auto kFunction>
Function Method(const char* name) {
  const auto method = [](const Call& call) -> StatusOr<torch::jit::Stack> {
    auto result = boxing::Invoke(kFunction, call);
    if (!result.ok()) return std::move(result).status();
    return boxing::Box(*std::move(result));
  };
  return {name, method, nullptr, [] { return boxing::Parameters(kFunction); },
          boxing::Results(kFunction)};
}

template <auto kFunction>
Function Check(const char* name) {
  return {name, nullptr, [](const Call& call) { return boxing::Invoke(kFunction, call); },
          [] { return boxing::Parameters(kFunction); }, std::nullopt};
}

}  // namespace txs

// For a function that is exported under its own name.
#define TXS_METHOD(function) ::txs::Method<function>(#function)
#define TXS_CHECK(function) ::txs::Check<function>(#function)
