#include "base/live_tensors.h"

#include <ATen/FunctionalTensorWrapper.h>

#include <atomic>
#include <mutex>

namespace txs {
namespace {

class Entry;
Entry* newest = nullptr;
std::atomic<int64_t> count = 0;
auto& list_mutex = *new std::mutex;

// A tensor owns its entry, and destroys it as it goes. A weak reference would not do: that keeps
// torch_xla's part of the tensor, with its memory and its place in the next sync.
class Entry final : public c10::BackendMeta {
 public:
  explicit Entry(c10::TensorImpl* tensor) : tensor(tensor), device(tensor->device().index()) {
    const std::lock_guard lock(list_mutex);
    number = count++;
    older = std::exchange(newest, this);
    if (older != nullptr) older->newer = this;
  }
  ~Entry() override {
    const std::lock_guard lock(list_mutex);
    (newer != nullptr ? newer->older : newest) = older;
    if (older != nullptr) older->newer = newer;
  }
  // A tensor that takes its metadata from this one is another tensor.
  c10::intrusive_ptr<BackendMeta> clone(const c10::intrusive_ptr<BackendMeta>&) const override {
    return {};
  }

  c10::TensorImpl* const tensor;
  const c10::DeviceIndex device;
  int64_t number;
  bool may_be_permuted = false;
  Entry *older = nullptr, *newer = nullptr;
  std::shared_ptr<TensorFacts> facts;
};

// Marks the copy on the host of a tensor that may be permuted, for its way back.
struct MayBePermutedOnHost final : c10::BackendMeta {};

Entry* EntryOf(const at::Tensor& tensor) {
  c10::BackendMeta* const meta = Inner(tensor).unsafeGetTensorImpl()->get_backend_meta();
  return meta != nullptr && typeid(*meta) == typeid(Entry) ? static_cast<Entry*>(meta) : nullptr;
}

}  // namespace

const at::Tensor& Inner(const at::Tensor& tensor) {
  namespace functional = at::functionalization::impl;
  if (!tensor.key_set().has(c10::DispatchKey::Functionalize)) return tensor;
  return Inner(functional::unsafeGetFunctionalWrapper(tensor)->value());
}

void Track(const at::Tensor& tensor) {
  c10::TensorImpl* const inner = Inner(tensor).unsafeGetTensorImpl();
  const c10::DispatchKeySet keys = inner->key_set();
  const bool is_real =
      keys.has_backend(c10::BackendComponent::XLABit) && !keys.has(c10::DispatchKey::Python);
  if (is_real && inner->get_backend_meta() == nullptr) {
    inner->set_backend_meta(c10::make_intrusive<Entry>(inner));
  }
}

bool IsTracked(const at::Tensor& tensor) { return EntryOf(tensor) != nullptr; }

int64_t TrackedCount() { return count; }

std::vector<at::Tensor> LiveTensors(c10::DeviceIndex device, int64_t since) {
  std::vector<at::Tensor> tensors;
  const std::lock_guard lock(list_mutex);
  for (const Entry* each = newest; each != nullptr && each->number >= since; each = each->older) {
    if (device >= 0 && each->device != device) continue;
    // Null if another thread is destroying it, and waits for our lock.
    if (c10::TensorImpl* const tensor = c10::raw::weak_intrusive_ptr::lock(each->tensor)) {
      tensors.emplace_back(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim(tensor));
    }
  }
  return tensors;
}

TensorFacts* FindFacts(const at::Tensor& tensor) {
  const Entry* const entry = EntryOf(tensor);
  return entry == nullptr ? nullptr : entry->facts.get();
}

std::shared_ptr<TensorFacts> MakeFacts(const at::Tensor& tensor) {
  Entry* const entry = EntryOf(tensor);
  if (entry != nullptr && !entry->facts) entry->facts = std::make_shared<TensorFacts>();
  return entry == nullptr ? nullptr : entry->facts;
}

void ShareFacts(const at::Tensor& source, const at::Tensor& alias) {
  if (MakeFacts(source) && IsTracked(alias)) EntryOf(alias)->facts = EntryOf(source)->facts;
}

void NoteWrite(const at::Tensor& tensor) {
  if (TensorFacts* const facts = FindFacts(tensor))
    *facts = {false, false, {}, {}, facts->value_before_step};
}

bool MayNeedItsOwnBuffer(const at::Tensor& tensor) {
  const TensorFacts* const facts = FindFacts(tensor);
  return facts != nullptr && (facts->is_clone || !facts->source.expired());
}

bool MayBePermuted(const at::Tensor& tensor) {
  if (const Entry* const entry = EntryOf(tensor)) return entry->may_be_permuted;
  if (dynamic_cast<MayBePermutedOnHost*>(tensor.unsafeGetTensorImpl()->get_backend_meta()))
    return true;
  return tensor.layout() == at::kStrided && !tensor.is_contiguous_or_false();
}

void SetMayBePermuted(const at::Tensor& tensor, bool may_be) {
  if (Entry* const entry = EntryOf(tensor)) entry->may_be_permuted = may_be;
  if (may_be && tensor.is_cpu() && tensor.unsafeGetTensorImpl()->get_backend_meta() == nullptr) {
    tensor.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<MayBePermutedOnHost>());
  }
}

}  // namespace txs
