// The rules for a process that has several xla devices. Stock aborts if an op mixes two.
#pragma once

#include <ATen/core/ivalue.h>

#include "status/status.h"

namespace txs {

Status CheckDeviceExists(at::Device device);

// Checks each device among an op's arguments, and unless it `may_mix` them, its tensors'.
Status CheckDevicesOfArguments(c10::ArrayRef<c10::IValue> args, bool may_mix);

}  // namespace txs
