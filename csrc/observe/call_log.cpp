#include "observe/call_log.h"

#include <c10/util/hash.h>

#include "observe/op_filter.h"

namespace txs {
namespace {

constexpr size_t kMostCalls = 1 << 16, kLargeUpload = 16 << 20;

// `to()` and `copy_()` both end in one of these, with the source first.
size_t UploadedBytes(const Call& call) {
  const std::string& op = call.schema().name();
  if (op != "aten::_to_copy" && op != "aten::_copy_from") return 0;
  const at::Tensor& source = call.args()[0].toTensor();
  return source.is_cpu() ? source.nbytes() : 0;
}

}  // namespace

bool CallLog::Add(const Call& call) {
  if (calls_.list.size() == kMostCalls) return false;
  const size_t signature = HashOf(call);
  path = c10::hash_combine(path, signature);
  calls_.signature = c10::hash_combine(calls_.signature, signature);
  calls_.list.push_back({path, Replay(call, /*keeps_host_tensors=*/false)});
  if (const size_t bytes = UploadedBytes(call); bytes >= kLargeUpload) {
    calls_.uploads.emplace_back(path, bytes);
  }
  return paths_.insert(path).second;
}

Calls CallLog::Take(size_t origin) {
  path = origin;
  return std::exchange(calls_, {});
}

}  // namespace txs
