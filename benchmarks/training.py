"""Times whole training steps: SegNet with and without us, and a transformer under checked()."""

from models import segnet_step, transformer_step
from timing import finish, medians, print_header, print_row, timed

from torch_xla_status import checked

if __name__ == "__main__":
    segnet, transformer = segnet_step(), transformer_step()

    def segment() -> None:
        finish(segnet())

    def predict() -> None:
        finish(transformer())

    rows = {
        "SegNet: ours against stock": (timed(segment), timed(segment, stock=True)),
        "Transformer: checked() against unchecked": (timed(checked()(predict)), timed(predict)),
    }
    print_header(["Training step", "ms", "against (ms)", "ratio"])
    for name, (first, second) in rows.items():
        first()  # The optimizer's first step has a graph of its own.
        subject, baseline = medians({"subject": first, "baseline": second}, 11).values()
        print_row(name, 1e3 * subject, 1e3 * baseline, subject / baseline)
