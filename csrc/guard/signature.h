#pragma once

#include "dispatch/call.h"
#include "dispatch/lru_cache.h"

namespace txs {

// Adds what decides whether a call is valid: shapes, dtypes, devices and options. Of a number that
// may change at every step, such as a learning rate, only its class is added. Returns false if a
// shape is dynamic.
bool AddSignature(const Call& call, CacheKey& key);

}  // namespace txs
