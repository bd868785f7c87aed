#include "base/arguments.h"
#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Serves each overload: the tensors after `input` hold one value for each channel.
Status batch_norm(const Call& call, const at::Tensor& input) {
  TXS_REQUIRE_AS(kIndexError, input.dim() >= 2,
                 "expected `input` to have at least 2 dimensions, got ", Describe(input), ".");
  const c10::FunctionSchema& schema = call.schema();
  const bool training = call.args()[*schema.argumentIndexWithName("training")].toBool();
  size_t statistics = 0;
  for (size_t i = 1; i < call.args().size(); ++i) {
    if (!call.args()[i].isTensor() || !call.args()[i].toTensor().defined()) continue;
    const at::Tensor& tensor = call.args()[i].toTensor();
    const std::string& name = schema.arguments()[i].name();
    TXS_REQUIRE(tensor.numel() == input.size(1), "expected `", name, "` to have ", input.size(1),
                " elements, one for each channel of `input` ", Describe(input), ", got ",
                Describe(tensor), ".");
    const bool is_statistic = name.rfind("running", 0) == 0;
    statistics += is_statistic;
    // Stock trains with a 0-d statistic, though CPU refuses it.
    TXS_REQUIRE(!is_statistic || tensor.dim() == 1 || (training && tensor.dim() == 0), "expected `",
                name, "` to have 1 dimension, got ", Describe(tensor), ".");
    // Training only updates the statistics, in whichever dtype they have.
    const bool widens = input.element_size() == 2 && tensor.scalar_type() == at::kFloat;
    if (!widens && !(is_statistic && training)) {
      TXS_RETURN_IF_ERROR(CheckSamePrecision(name, tensor, "input", input));
    }
  }
  TXS_REQUIRE_AS(kValueError, statistics != 1,
                 "expected both or neither of `running_mean` and `running_var`.");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(batch_norm)};

}  // namespace
}  // namespace txs
