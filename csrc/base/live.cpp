#include "base/live.h"

#include <ATen/FunctionalTensorWrapper.h>

#include <mutex>

namespace txs {
namespace {

class Entry;
Entry* newest = nullptr;
auto& list_mutex = *new std::mutex;

// A tensor owns its entry, and destroys it as it goes. A weak reference would not do: that keeps
// torch_xla's part of the tensor, with its memory and its place in the next sync.
class Entry final : public c10::BackendMeta {
 public:
  explicit Entry(c10::TensorImpl* tensor) : tensor(tensor), device(tensor->device().index()) {
    const std::lock_guard lock(list_mutex);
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
  Entry *older = nullptr, *newer = nullptr;
  std::shared_ptr<Notes> notes;
};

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

std::vector<at::Tensor> LiveTensors(c10::DeviceIndex device) {
  std::vector<at::Tensor> tensors;
  const std::lock_guard lock(list_mutex);
  for (const Entry* each = newest; each != nullptr; each = each->older) {
    if (each->device != device) continue;
    // Null if another thread is destroying it, and waits for our lock.
    if (c10::TensorImpl* const tensor = c10::raw::weak_intrusive_ptr::lock(each->tensor)) {
      tensors.emplace_back(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim(tensor));
    }
  }
  return tensors;
}

Notes* FindNotes(const at::Tensor& tensor) {
  const Entry* const entry = EntryOf(tensor);
  return entry == nullptr ? nullptr : entry->notes.get();
}

void SetNotes(const at::Tensor& tensor, Notes notes) {
  Entry* const entry = EntryOf(tensor);
  if (entry == nullptr) return;
  if (entry->notes) {
    *entry->notes = std::move(notes);
  } else if (notes.is_clone || notes.values) {
    entry->notes = std::make_shared<Notes>(std::move(notes));
  }
}

void ShareNotes(const at::Tensor& source, const at::Tensor& alias) {
  Entry *const from = EntryOf(source), *const to = EntryOf(alias);
  if (from != nullptr && to != nullptr) to->notes = from->notes;
}

}  // namespace txs
