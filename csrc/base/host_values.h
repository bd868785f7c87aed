// What the host knows of an xla tensor's values: it uploaded them, and has since only moved them
// about. Those moves are noted, and made on the host only if an index may be too large.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "base/live.h"
#include "status/macros.h"

namespace txs {

using KnownValues = std::shared_ptr<const HostValues>;

// Each function returns null where the values are not known, or are too many to keep.
KnownValues ValuesOf(const at::Tensor& tensor);
KnownValues Uploaded(const at::Tensor& source);
// The values, as a copy into `result` converts and broadcasts them.
KnownValues Copied(KnownValues values, const at::Tensor& result);

// A call of an op that moves values about, such as a slice. It holds no xla tensor.
struct Move;
std::shared_ptr<const Move> NoteMove(const c10::OperatorHandle& op,
                                     c10::ArrayRef<c10::IValue> args);
KnownValues Moved(std::shared_ptr<const Move> move, size_t position, const at::Tensor& result);

// The first known value that is `size` or more, and is not `ignored`.
std::optional<int64_t> FirstPast(const at::Tensor& tensor, int64_t size,
                                 std::optional<int64_t> ignored);

}  // namespace txs
