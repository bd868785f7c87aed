// Who will compile the graph that a call adds to.
#pragma once

namespace txs {

enum class Target {
  kCpu = 1,  // No target is 0, or false in Python.
  kSpmdCpus,
  kTpu,
  kNeuron,  // Stock has kernels for it that other accelerators lack.
  kOtherAccelerator,
  kExport,         // To StableHLO, for a compiler that we do not know.
  kDynamicExport,  // The same, with a dimension of any size.
};

// Our lowerings were tuned on these. Other compilers get stock's, wherever it is right.
inline bool IsCpu(Target target) { return target == Target::kCpu || target == Target::kSpmdCpus; }

inline bool IsExport(Target target) { return target >= Target::kExport; }

inline bool IsAccelerator(Target target) { return !IsCpu(target) && !IsExport(target); }

}  // namespace txs
