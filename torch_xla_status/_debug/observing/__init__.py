"""What the tools share: the observation of a thread's ops and runs.

Note [Observing ops]
While a tool is on, its thread has an `Observer` (observer.py). The kernel shows it each op
(csrc/dispatch/observation.h), and a hook shows it each run of a graph. The observer finds the op's
line and module (places.py), adds the op to a tape of the step (tape.py), and passes it on to each
tool's `Listener` (listener.py). A listener may add *probes* to a run: tensors of its own, which the
same graph computes (probing.py).
"""
