// Labels on a graph's nodes, which XLA carries through its compiler as their `op_name`.
#pragma once

#include <string>
#include <unordered_map>

#include "graph/graph.h"

namespace txs {

// A node keeps its thread's scopes only under torch's IR debugging, which also collects a Python
// stack for each node, slowly. This switches the stacks off. Call it while IR debugging is off.
void SkipPythonFrames(bool skips);

// Leaves each node with its innermost label, between two `@`, and a tag that stands for the graph
// and all its labels. `inputs` has the labels of inputs, by their tensors' ids. Returns the tag.
std::string FinalizeLabels(const Graph& graph,
                           const std::unordered_map<int64_t, std::string>& inputs);

}  // namespace txs
