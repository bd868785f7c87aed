"""The run of a graph: what happens at a sync or a read.

Note [Running a graph]
torch_xla is lazy. An op only adds a node to a graph, and its result is *pending* until that graph
runs. A *sync* (`torch_xla.sync()`) computes every pending tensor of the device, and ends the step.
A *read* (`.item()`, `.cpu()`, an op that falls back to the CPU) computes the tensors that it needs.
The tensors that a run computes are the *roots* of its graph.

Stock, which is torch_xla as it ships, compiles and runs the graph. We only wrap that call:

1. A sync comes in by a patched binding (bindings.py), and a read by an op's kernel
   (csrc/corrections/reads.cpp). Both call `Execute`, in csrc/python/execute.cpp.
2. That finds the roots and walks their graph. If there is none, or it has run before, the run
   usually takes the *fast path*: stock's function is called at once. That file has the conditions.
3. Any other run goes to `execute()` in entry.py, which enters the hooks of tools and custom calls
   (hooks.py). While a hook is installed, there is no fast path.
4. It makes sure that stock's cache cannot take the graph for another (hash_collisions.py). If the
   graph is new, it keeps a backup of each root's node, in case the run fails (recovery.py).
5. Stock's function runs the graph.
6. If a first run fails, the roots get their nodes back and the step is undone (steps.py). If a
   later run fails, they are marked as lost (lost_tensors.py). XLA's error becomes a StatusError.
"""
