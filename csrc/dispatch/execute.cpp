#include "dispatch/execute.h"

#include "base/arguments.h"
#include "base/tensors.h"
#include "dispatch/cuts.h"
#include "dispatch/python.h"

namespace txs {
namespace {

using torch::jit::Stack;

Status CheckDevices(const Call& call) {
  for (size_t i = 0; i < call.args().size(); ++i) {
    const c10::IValue& arg = call.args()[i];
    const std::string_view name = UserName(call.schema().arguments()[i].name());
    const auto elements = arg.isList() ? arg.toListRef() : c10::ArrayRef<c10::IValue>(arg);
    for (size_t j = 0; j < elements.size(); ++j) {
      if (!elements[j].isTensor()) continue;
      const at::Tensor& tensor = elements[j].toTensor();
      // A CPU scalar or index may stand beside a tensor of any device.
      const bool may_be_cpu = tensor.dim() == 0 || arg.isOptionalTensorList();
      if (!tensor.defined() || (tensor.is_cpu() && may_be_cpu)) continue;
      TXS_RETURN_IF_ERROR(
          CheckOnXla(arg.isList() ? StrCat(name, "[", j, "]") : std::string(name), tensor));
    }
  }
  return OkStatus();
}

// Turns an exception from stock, the CPU or a correction into a Status that describes the operands.
Status WithOpContext(const Call& call, Status thrown) {
  const python::Exception error = python::DescribeException(thrown.cause());
  if (error.rethrow_unchanged) return thrown;
  return Status(error.builtin, error.sentence + DescribeTensors(call), Frame::Here());
}

StatusOr<std::optional<Stack>> WithCounter(const Call& call,
                                           StatusOr<std::optional<Stack>> results) {
  if (!results.ok()) TXS_RETURN(WithOpContext(call, std::move(results).status()));
  if (*results) call.Count();
  return results;
}

StatusOr<Stack> RunOnCpu(const Call& call) {
  TXS_REQUIRE(!python::IsInScan(), "expected a call that need not run on the CPU, inside scan.",
              DescribeTensors(call));
  StatusOr<Stack> results = call.RunOnCpu();
  if (!results.ok()) TXS_RETURN(WithOpContext(call, std::move(results).status()));
  return results;
}

// Under XLA_USE_32BIT_LONG, stock labels some int64 results as int32, and cannot convert them.
bool HasDtype(const at::Tensor& result, at::ScalarType dtype) {
  return result.scalar_type() == dtype ||
         (result.scalar_type() == at::kInt && dtype == at::kLong && NarrowsLongs());
}

StatusOr<Stack> RunPromoted(const Call& call, at::ScalarType dtype) {
  return Catching([&] {
    Stack stack;
    for (size_t i = 0; i < call.args().size(); ++i) {
      const bool is_operand = RoleOf(call.schema(), i) == Role::kOperand;
      stack.push_back(MapTensors(call.args()[i], [&](const at::Tensor& tensor) {
        const bool widens = c10::promoteTypes(tensor.scalar_type(), dtype) == dtype;
        return is_operand && widens && tensor.is_xla() ? tensor.to(dtype) : tensor;
      }));
    }
    stack = call.RunStockOrThrow(stack);
    return Stack{stack[0].toTensor().to(dtype)};
  });
}

StatusOr<Stack> HandleStockError(const Call& call, const Verdict& verdict, Guard guard,
                                 Status thrown) {
  const python::Exception error = python::DescribeException(thrown.cause());
  if (error.rethrow_unchanged) return thrown;
  if (HasDynamicTensor(call)) return thrown;  // A call with dynamic shapes has no verdict.
  const bool keeps_stocks_message = guard == Guard::kAfterStock && error.is_user_readable;
  if (!keeps_stocks_message) TXS_RETURN_IF_ERROR(CheckDevices(call));
  if (verdict.kind == Verdict::kValid && !call.schema().hasAnyAliasInfo() &&
      CheckDevices(call).ok()) {
    StatusOr<Stack> results = RunOnCpu(call);
    if (results.ok() || results.status().cause() || !keeps_stocks_message) return results;
  }
  if (keeps_stocks_message) return Status(error.builtin, error.text, Frame::Here()).Verbatim();
  if (verdict.kind == Verdict::kOnlyDtypesRejected) TXS_RETURN_IF_ERROR(MetaKernelError(call));
  TXS_RETURN(WithOpContext(call, std::move(thrown)));
}

}  // namespace

Status ChooseError(Status refusal, std::optional<StatusOr<Stack>> stock) {
  if (refusal.cause() || !stock || stock->ok()) return refusal;
  const python::Exception error = python::DescribeException(stock->status().cause());
  if (error.rethrow_unchanged) return std::move(*stock).status();
  if (!error.is_user_readable) return refusal;
  return Status(refusal.builtin(), error.text, Frame::Here()).Verbatim();
}

StatusOr<std::optional<Stack>> RunCorrectionOrLowering(const Record& record, const Call& call,
                                                       Verdict& verdict) {
  if (verdict.route == Verdict::kCorrection && record.has_corrections) {
    TXS_ASSIGN_OR_RETURN(
        auto results,
        WithCounter(call, python::Correct(call, verdict, record.layer == Layer::kEntry)));
    if (results) return results;
  }
  const bool may_lower = record.has_lowering && verdict.kind != Verdict::kOnlyDtypesRejected;
  if (verdict.route != Verdict::kStock && may_lower) {
    verdict.route = Verdict::kLowering;
    if (verdict.dtype && !call.traits().has_xla_kernel) {
      TXS_RETURN_IF_ERROR(CheckFitsInMemory(call.target(), *verdict.dtype, verdict.shape));
    }
    const auto lower = [&] { return WithCounter(call, python::Lower(call, verdict)); };
    const auto shape =
        verdict.dtype ? at::OptionalIntArrayRef(at::IntArrayRef(verdict.shape)) : std::nullopt;
    TXS_ASSIGN_OR_RETURN(Lowered lowered, LowerUnlessCut(call, shape, lower));
    if (lowered.results || lowered.is_cut) return std::move(lowered.results);
  }
  verdict.route = Verdict::kStock;
  return std::optional<Stack>();
}

StatusOr<Stack> FixUpStockResult(const Call& call, const Verdict& verdict, Guard guard,
                                 StatusOr<Stack> stock) {
  // Where a meta kernel and CPU's disagree, CPU is right.
  if (stock.ok() && verdict.dtype && !call.traits().falls_back) {
    const at::Tensor& result = (*stock)[0].toTensor();
    const auto sizes = c10::asIntArrayRefSlowOpt(result.sym_sizes());
    if (!sizes) return stock;
    if (!sizes->equals(verdict.shape)) TXS_RETURN(RunOnCpu(call));
    if (!HasDtype(result, *verdict.dtype)) stock = RunPromoted(call, *verdict.dtype);
  }
  if (stock.ok()) return stock;
  TXS_RETURN(HandleStockError(call, verdict, guard, std::move(stock).status()));
}

}  // namespace txs
