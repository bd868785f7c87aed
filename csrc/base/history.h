// Note [What changes from turn to turn]
// Stock builds some numbers, and every shape, into a graph, so a loop that changes one compiles at
// each turn. To see that, we must know a call of one turn for the same call of the last.
//
// A call's *position* is a hash of the ops that its thread has made since it last ran a graph. The
// calls of an unrolled loop inside one step each have a position of their own, so a number that is
// the same at every step never counts as changing. For each position we keep the first few values.
//
// This is the only history that chooses a graph. Ranks may have other histories, and a traced
// function must not depend on one, so neither uses it; see `python::MayUseHistory`.
#pragma once

#include "base/lru_cache.h"

namespace txs::history {

// These two move the thread's position.
void NoteOp(const void* op);
void NoteRun();

// `call` holds what must be equal for two calls at this position to be the same call.
// Whether that call has had another value than this, ever.
bool HasChanged(CacheKey call, const CacheKey& value);
// Whether it has had several other values before its first time with this one.
bool KeepsChanging(CacheKey call, const CacheKey& value);
// Whether its `input` is the `result` that it had last time.
bool FeedsItself(CacheKey call, const CacheKey& input, const CacheKey& result);

// How many calls have been found to change. Each costs one more compile.
int64_t ChangeCount();
void Forget();

}  // namespace txs::history
