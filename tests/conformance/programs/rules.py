"""Combinations that CPU runs, but that have no meaning on the device."""

import re

from .program import source, walk

# What the first pattern opens or sets may not hold what the second matches.
_EXCLUSIONS = [
    # profile() refuses these, and says so.
    (r"profile\(|eager\(", r"profile\(|dry_run\("),
    # In eager mode the work has run before the step fails.
    (r"eager\(", r"failed_(step|check)\("),
    # compare() runs each op as it comes, and reads its result.
    (r"compare\(", r"failed_(step|check)\(|dry_run\("),
    # A composite's marks can be exported, but not run.
    (r"eager\(|compare\(", r"composite\("),
    # The search for NaN reads every update, and with no step of training a sync then keeps it.
    (r"nans=True", r"failed_step\(lambda: (?!train)"),
    # Stock cannot undo a step.
    (r"disabled\(", r"failed_(step|check)\(|dry_run\("),
    # On CPU, the device's draws are the host's.
    (r"next_host_draw\(", r"noise\(|torch\.device\(|to_empty\(|device_seed\("),
    # Under SPMD the devices are one replica, which has no collectives.
    (r"use_spmd", r"all_reduce|fsdp\(|on_one_rank"),
    # A sharded tensor has no one buffer.
    (r"use_spmd", r"dlpack"),
    # Replicas are threads, which share these switches and the host's generator.
    (r"two_replicas\(", r"eager|disabled|profile|compile|seed\(|rng|rand|thread|ctrl_c|failed_"),
    (r"two_replicas\(", r"dry_run|all_reduce|on_one_rank|fsdp|export|composite|noise|pure|jit"),
    (r"two_replicas\(", r"next_host_draw"),
    # A manually sharded region must be one graph.
    (r"eager\(", r"on_each_shard\("),
    # There, XLA takes this target for an annotation, and wants a sharding with it.
    (r"use_spmd", r"sharding_call\("),
]
# No program has both of a pair.
_RIVALS = [
    # XLA refuses a graph with both: `xm` pins its layouts, and the process group does not.
    (r"\b(summed|gathered|exchanged)\(", r"\b(reduce_|broadcast_|\w+_into_|dealt)\("),
    # torch_xla's own seed overrules PyTorch's on the device, and CPU has no second seed to compare.
    (r"device_seed\(|set_rng_state\(", r"torch\.manual_seed\(\d+\); d"),
    # A dry run refuses an op that runs on the CPU, as this view does when its base has changed.
    (r"\.unfold\(", r"dry_run\("),
    # An update, undone or not, makes autograd refuse such a view of a weight, on CPU too.
    (r"\.(unbind|chunk|split)\(", r"failed_(step|check)\(lambda: train"),
    # These may make their tensor a view, and a write through a view is undone only for a weight.
    (r"(squeeze_|transpose_|\.t_)\(|\.data = ", r"failed_(step|check)\(lambda: (?!train)"),
]
_NEEDS = {
    "use_spmd(": r"shards?\(",
    "two_replicas(": r"\b(summed|reduce_|broadcast_|gathered|\w+_into_|exchanged|dealt)\(",
}
_SETTINGS = re.compile(
    r"use_spmd\w*\(|stay_eager\(|two_replicas\("
)  # They last for the whole program.


def is_allowed(program):
    whole = source(program)
    scopes = [(each.text, source(each.body)) for each in walk(program) if each.body]
    scopes += [(opening, whole) for opening in _SETTINGS.findall(whole)]
    for text, body in scopes:
        if any(re.search(outer, text) and re.search(inner, body) for outer, inner in _EXCLUSIONS):
            return False
    if any(re.search(use, whole) and opening not in whole for opening, use in _NEEDS.items()):
        return False
    return not any(re.search(one, whole) and re.search(other, whole) for one, other in _RIVALS)
