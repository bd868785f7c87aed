"""What to do about each cause. tests/debug/test_advice.py follows each piece."""

import os
import sys
import traceback

CURES = {
    "shape": "Each new shape is compiled again: pad to a few fixed sizes, and drop a short last"
    " batch.",
    "size": "A number that sets a size makes a new shape: keep the size fixed, and mask the"
    " elements that you do not want.",
    "number": "A Python number that changes can be part of the graph: write the op in arithmetic or"
    " indexing, with the number in a tensor, such as `torch.tensor([value]).to(device)`.",
    "ops": "Steps that run other ops are other graphs: keep every step alike, and choose with"
    " `torch.where`.",
    "inputs": "The same ops make another graph if other results are kept or earlier work is"
    " pending: call `torch_xla.sync()` once a step, and keep the same tensors at each.",
    "generate": "`generate` has new shapes at each token: pass it"
    " `custom_generate=torch_xla_status.decode`.",
    "evaluation": "`Trainer` joins the results of an evaluation on the device: set"
    " `eval_accumulation_steps=1` to join them on the host.",
    "fallback": "An op that runs on the CPU cuts the step in two: use an op with fixed shapes in"
    " its place, such as `torch.where` for a mask, or move it to the data loader.",
    "read": "A read runs the graph so far and waits for it: read after `torch_xla.sync()` or in"
    " `xm.add_step_closure`, and replace `if tensor:` with `torch.where`.",
    "no sync": "A loop with no sync compiles its first turns together, or all of them where no step"
    " can be ended for it: call `torch_xla.sync()` at the end of each turn.",
    "upload": "The device waits for an upload: move what stays the same once, before the loop, and"
    " let `MpDeviceLoader` bring the batches ahead.",
}
RECOMPILES = ("shape", "size", "number", "ops", "inputs", "generate")
_JOINS_RESULTS = os.path.join("transformers", "trainer_pt_utils.py")


def generation_loop() -> str:
    """Returns "generate" inside transformers' own loop, or else the name of the custom one."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        is_generate = frame.f_code.co_name == "generate"
        if is_generate and frame.f_globals.get("__name__") == "transformers.generation.utils":
            return getattr(frame.f_locals.get("custom_generate"), "__name__", "generate")
    return ""


def is_in_evaluation(op: str, library_file: str) -> bool:
    return op == "cat" and library_file.endswith(_JOINS_RESULTS)
