#include "base/live.h"

#include <ATen/FunctionalTensorWrapper.h>

#include <list>
#include <mutex>

namespace txs {
namespace {

struct Listed {
  c10::TensorImpl* tensor;
  c10::DeviceIndex device;
};

auto& listed = *new std::list<Listed>;
auto& list_mutex = *new std::mutex;

// A tensor owns its entry, and destroys it as it goes. A weak reference would not do: that keeps
// torch_xla's part of the tensor, with its memory and its place in the next sync.
class Entry final : public c10::BackendMeta {
 public:
  explicit Entry(c10::TensorImpl* tensor) {
    const c10::DeviceIndex device = tensor->device().index();
    const std::lock_guard lock(list_mutex);
    place_ = listed.insert(listed.end(), {tensor, device});
  }
  ~Entry() override {
    const std::lock_guard lock(list_mutex);
    listed.erase(place_);
  }
  // A tensor that takes its metadata from this one is another tensor.
  c10::intrusive_ptr<BackendMeta> clone(const c10::intrusive_ptr<BackendMeta>&) const override {
    return {};
  }

  std::shared_ptr<Notes> notes;

 private:
  std::list<Listed>::iterator place_;
};

Entry* EntryOf(const at::Tensor& tensor) {
  return dynamic_cast<Entry*>(Inner(tensor).unsafeGetTensorImpl()->get_backend_meta());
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
  tensors.reserve(listed.size());
  for (const Listed& each : listed) {
    if (each.device != device) continue;
    // Null if another thread is destroying it, and waits for our lock.
    if (c10::TensorImpl* const tensor = c10::raw::weak_intrusive_ptr::lock(each.tensor)) {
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
