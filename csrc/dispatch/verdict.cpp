#include "dispatch/verdict.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "base/arguments.h"
#include "dispatch/meta.h"
#include "dispatch/python.h"
#include "dispatch/signature.h"

namespace txs {
namespace {

using torch::jit::Stack;

// Chooses the dtype of the meta tensor for an argument, from its position and its real dtype.
using Retype = std::function<at::ScalarType(size_t, at::ScalarType)>;

at::ScalarType AsItIs(size_t /*position*/, at::ScalarType dtype) { return dtype; }

struct MetaResult {
  Stack results;
  std::optional<python::Exception> error;

  bool rejects() const { return error && !error->is_about_meta_tensors; }
};

Stack MetaArguments(const Call& call, const Retype& retype) {
  Stack stack;
  const auto& parameters = call.schema().arguments();
  for (size_t i = 0; i < parameters.size(); ++i) {
    const c10::IValue& arg = call.args()[i];
    if (arg.isDevice()) {
      stack.emplace_back(at::Device(at::kMeta));
    } else if (arg.isGenerator() || parameters[i].name() == "pin_memory") {
      stack.emplace_back();
    } else if (arg.isInt() && IsDtype(parameters[i])) {
      stack.emplace_back(retype(i, arg.toScalarType()));
    } else {
      stack.push_back(MapTensors(arg, [&](const at::Tensor& tensor) -> at::Tensor {
        if (IsNumber(tensor)) return tensor;
        return at::detail::empty_meta(tensor.sizes(), retype(i, tensor.scalar_type()));
      }));
    }
  }
  return stack;
}

// Fails only with an exception that is not the meta kernel's, such as a signal handler's.
StatusOr<MetaResult> RunOnMeta(const Call& call, const Retype& retype) {
  auto results = Catching([&] {
    Stack stack = MetaArguments(call, retype);
    RunMeta(call.op(), stack);
    return stack;
  });
  if (results.ok()) return MetaResult{*std::move(results), std::nullopt};
  python::Exception error = python::DescribeException(results.status().cause());
  if (error.rethrow_unchanged) return std::move(results).status();
  return MetaResult{{}, std::move(error)};
}

Status AsStatus(const Call& call, const python::Exception& error, Frame frame = Frame::Here()) {
  return Status(error.builtin, error.sentence + DescribeTensors(call), frame);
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

Verdict Valid(const Call& call, const Stack& results) {
  if (results.size() != 1 || !results[0].isTensor() || call.schema().hasAnyAliasInfo() ||
      call.op().hasTag(at::Tag::dynamic_output_shape)) {
    return {Verdict::kValid};
  }
  const at::Tensor& result = results[0].toTensor();
  return {Verdict::kValid, result.scalar_type(), at::DimVector(result.sizes())};
}

}  // namespace

StatusOr<Verdict> InferVerdict(const Call& call) {
  if (IsCalledByAutograd(call)) return Verdict{Verdict::kValid};
  if (IndexesWithMask(call)) return Verdict();
  TXS_ASSIGN_OR_RETURN(const MetaResult answer, RunOnMeta(call, AsItIs));
  if (!answer.error) return Valid(call, answer.results);
  if (!answer.rejects()) return Verdict();

  const auto usual = [&](size_t position, at::ScalarType) {
    const Role role = RoleOf(call.schema(), position);
    return role == Role::kMask ? at::kBool : role == Role::kIndex ? at::kLong : at::kFloat;
  };
  TXS_ASSIGN_OR_RETURN(const MetaResult retyped, RunOnMeta(call, usual));
  if (!retyped.rejects()) return Verdict{Verdict::kOnlyDtypesRejected};
  if (retyped.error->builtin == Builtin::kNotImplementedError) return Verdict();
  return AsStatus(call, *answer.error);
}

Status CheckOutDtype(const Call& call) {
  const auto& parameters = call.schema().arguments();
  at::ScalarType widest = at::kFloat;
  size_t out = 0;
  for (; !parameters[out].is_out(); ++out) {
    ForEachTensor(call.args()[out], [&](const at::Tensor& tensor) {
      if (tensor.is_complex() || tensor.scalar_type() == at::kDouble) {
        widest = c10::promoteTypes(widest, tensor.scalar_type());
      }
    });
  }
  const c10::IValue& first = call.args()[out];
  if (!first.isTensor() || c10::canCast(widest, first.toTensor().scalar_type())) return OkStatus();

  TXS_ASSIGN_OR_RETURN(const MetaResult answer, RunOnMeta(call, AsItIs));
  if (!answer.rejects()) return OkStatus();
  const auto widened = [&](size_t position, at::ScalarType dtype) {
    return position == out ? widest : dtype;
  };
  TXS_ASSIGN_OR_RETURN(const MetaResult with_wider_out, RunOnMeta(call, widened));
  return with_wider_out.error ? OkStatus() : AsStatus(call, *answer.error);
}

Status MetaKernelError(const Call& call) {
  TXS_ASSIGN_OR_RETURN(MetaResult answer, RunOnMeta(call, AsItIs));
  if (!answer.rejects()) return OkStatus();
  // CPU raises this for a dtype that it has no kernel for. It is a RuntimeError too.
  if (answer.error->builtin == Builtin::kRuntimeError) {
    answer.error->builtin = Builtin::kNotImplementedError;
  }
  return AsStatus(call, *answer.error);
}

}  // namespace txs
