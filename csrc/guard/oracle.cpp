#include "guard/oracle.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>
#include <c10/util/ScopeExit.h>

#include <regex>

#include "dispatch/host.h"
#include "dispatch/quiet.h"

namespace txs {
namespace {

using torch::jit::Stack;

constexpr int64_t kSmallCall = 1 << 16;         // Elements, in and out.
constexpr int64_t kLargestConfirmed = 1 << 26;  // Elements in; beyond it, meta's word stands.

struct StandIns {
  c10::DeviceType device;
  bool as_float = false;
  // Two fills tell an error in the arguments from one in the made-up values.
  bool second_fill = false;
};

struct Answer {
  Stack results;
  std::optional<host::Exception> error;
};

// These CPU kernels trust their arguments, and would write out of bounds on bad ones.
bool CpuMayBeAsked(const Call& call) {
  static const std::regex unchecked(
      "backward|batch_norm|_unsafe_|embedding_bag|_amp_|_pack_padded|_cdist|_trilinear");
  const auto& parameters = call.schema().arguments();
  const bool takes_generator = std::any_of(parameters.begin(), parameters.end(),
                                           [](const auto& p) { return p.name() == "generator"; });
  return !std::regex_search(call.schema().name(), unchecked) &&
         (takes_generator || !call.op().hasTag(at::Tag::nondeterministic_seeded));
}

at::Tensor StandIn(const at::Tensor& tensor, bool is_selector, const StandIns& kind) {
  const bool is_number = tensor.is_cpu() && tensor.dim() == 0;
  if (is_number && tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
  at::ScalarType dtype = tensor.scalar_type();
  if (kind.as_float && !is_selector) dtype = at::kFloat;
  if (kind.as_float && is_selector && dtype != at::kBool && !tensor.is_floating_point()) {
    dtype = at::kLong;
  }
  at::Tensor stand_in = at::empty(tensor.sizes(), at::dtype(dtype).device(kind.device));
  if (kind.device == at::kMeta) return stand_in;
  if (stand_in.is_complex()) return stand_in.fill_(c10::complex<double>(0.5, 0.5));
  if (stand_in.is_floating_point()) return stand_in.fill_(kind.second_fill ? 1 : 0.5);
  return stand_in.fill_(kind.second_fill ? 1 : 0);
}

Answer Ask(const Call& call, const StandIns& kind) {
  Answer answer;
  const auto& parameters = call.schema().arguments();
  try {
    for (size_t i = 0; i < parameters.size(); ++i) {
      const c10::IValue& arg = call.args()[i];
      if (arg.isDevice()) {
        answer.results.emplace_back(at::Device(kind.device));
      } else if (parameters[i].name() == "generator") {  // The user's random state must not move.
        answer.results.emplace_back(at::detail::createCPUGenerator());
      } else if (parameters[i].name() == "pin_memory") {
        answer.results.emplace_back();
      } else {
        answer.results.push_back(MapTensors(arg, [&](const at::Tensor& tensor) {
          return StandIn(tensor, IsSelector(parameters[i]), kind);
        }));
      }
    }
    call.op().callBoxed(answer.results);
  } catch (...) {
    answer.results.clear();
    answer.error = host::DescribeException(std::current_exception());
    if (answer.error->is_final) throw;
  }
  return answer;
}

Answer AskCpu(const Call& call, bool as_float) {
  Answer answer = Ask(call, {at::kCPU, as_float});
  if (!answer.error) return answer;
  Answer second = Ask(call, {at::kCPU, as_float, /*second_fill=*/true});
  return second.error ? answer : second;
}

// Whether the error speaks of the stand-ins, and so says nothing of the call.
bool IsAboutStandIns(const host::Exception& error, at::DeviceType device) {
  static const std::regex no_kernel(
      "[Mm]eta\\b|META|fake|data.dependent|Could not run|overrideable");
  static const std::regex values("singular|positive.definite|failed to converge");
  return device == at::kCPU ? std::regex_search(error.text, values)
                            : error.builtin == Builtin::kNotImplementedError ||
                                  std::regex_search(error.text, no_kernel);
}

int64_t CountElements(c10::ArrayRef<c10::IValue> values) {
  int64_t count = 0;
  for (const c10::IValue& value : values) {
    ForEachTensor(value, [&](const at::Tensor& tensor) {
      count = std::min(count + std::min(tensor.numel(), kLargestConfirmed), kLargestConfirmed);
    });
  }
  return count;
}

// The shape of a mask's selection depends on its values.
bool IndexesWithMask(const Call& call) {
  bool found = false;
  for (const c10::IValue& arg : call.args()) {
    if (!arg.isOptionalTensorList()) continue;
    ForEachTensor(arg, [&](const at::Tensor& index) {
      found = found || index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
    });
  }
  return found;
}

Judgement Valid(const Answer& answer) {
  const bool single = answer.results.size() == 1 && answer.results[0].isTensor();
  return {Judgement::kValid, single ? answer.results[0].toTensor() : at::Tensor(), {}, ""};
}

Judgement Invalid(const host::Exception& error, bool dtypes_only) {
  return {dtypes_only ? Judgement::kInvalidDtypes : Judgement::kInvalid,
          {},
          error.builtin,
          error.sentence};
}

Judgement AskKernels(const Call& call) {
  if (IndexesWithMask(call)) return {};

  // No mode, autocast or autograd of the user's may see the stand-ins.
  const c10::impl::ForceDispatchKeyGuard plain(
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set);
  using FunctionModes = at::impl::PythonTorchFunctionTLS;
  const auto restore = c10::make_scope_exit(
      [state = FunctionModes::get_disabled_state()] { FunctionModes::set_disabled_state(state); });
  FunctionModes::set_disabled_state(at::impl::ALL_DISABLED);
  const Quiet quiet;

  const Answer meta = Ask(call, {at::kMeta});
  const bool meta_rejects = meta.error && !IsAboutStandIns(*meta.error, at::kMeta);
  const int64_t elements = CountElements(call.args()) + CountElements(meta.results);
  if (elements < (meta_rejects ? kLargestConfirmed : kSmallCall) && CpuMayBeAsked(call)) {
    const Answer cpu = AskCpu(call, /*as_float=*/false);
    if (!cpu.error) return Valid(meta.error ? Answer() : cpu);
    if (!IsAboutStandIns(*cpu.error, at::kCPU)) {
      const Answer as_float = AskCpu(call, /*as_float=*/true);
      return Invalid(*cpu.error, !as_float.error || IsAboutStandIns(*as_float.error, at::kCPU));
    }
  }
  if (meta_rejects) return Invalid(*meta.error, !Ask(call, {at::kMeta, true}).error);
  return meta.error ? Judgement() : Valid(meta);
}

}  // namespace

StatusOr<Judgement> Judge(const Call& call) {
  return Catching([&] { return AskKernels(call); });
}

bool IsSelector(const c10::Argument& parameter) {
  const std::string& name = parameter.name();
  return name == "index" || name == "indices" || name == "offsets" || name == "mask" ||
         name == "condition";
}

bool IsDtype(const c10::Argument& parameter) {
  c10::TypePtr type = parameter.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

c10::IValue MapTensors(const c10::IValue& value,
                       const std::function<at::Tensor(const at::Tensor&)>& function) {
  if (value.isTensor()) return value.toTensor().defined() ? function(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) {
    mapped.push_back(MapTensors(element, function));
  }
  return mapped;
}

}  // namespace txs
