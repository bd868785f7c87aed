// A log of the calls between two runs of a graph, for explain(). It runs no Python, and keeps no
// xla tensor alive.
#pragma once

#include <unordered_set>

#include "observe/replay.h"

namespace txs {

struct LoggedCall {
  // A hash of the sequence of calls up to this one, without their floating-point numbers.
  size_t path;
  Replay replay;
};

struct Calls {
  size_t signature = 0;
  std::vector<LoggedCall> list;
  std::vector<std::pair<size_t, size_t>> uploads;  // The path and the bytes of each large one.
};

class CallLog {
 public:
  // Returns whether the path is new. Only then does Python need to find the call's line.
  bool Add(const Call& call);
  // Returns the calls so far, and clears them. The next call's path starts from `origin`.
  Calls Take(size_t origin);
  // Switching it on or off clears it.
  void Switch(bool on) {
    if (on != is_on) *this = {};
    is_on = on;
  }
  void ForgetPaths() { paths_.clear(); }

  bool is_on = false;
  size_t path = 0;

 private:
  Calls calls_;
  std::unordered_set<size_t> paths_;
};

}  // namespace txs
