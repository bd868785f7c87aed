"""The differences from CPU that remain. Run as a module, it rewrites their table in the docs."""

import dataclasses
import math
import re
from pathlib import Path

from support import evaluate

from .cases import Trial
from .judge import ask_cpu, judge

LIMITS = Path(__file__).parents[2] / "docs/limits.md"


@dataclasses.dataclass(frozen=True)
class Known:
    reason: str
    example: str  # It must keep showing one of `faults`.
    subjects: str  # Patterns for whole names, without `nn.functional.`, between spaces.
    kinds: str = ""  # Any, if empty.
    faults: tuple[str, ...] = ("wrong",)
    inputs: str = ""  # A pattern that the summary of the inputs must hold.
    detail: str = ""  # The same, for the outcome's detail.
    error: float = math.inf  # The most that a value may be off, as a share of the largest.

    def __str__(self):
        return self.example

    def describes(self, outcome):
        return (
            outcome.fault in self.faults
            and bool(re.search(self.detail, outcome.detail))
            and outcome.error <= self.error
        )

    def covers(self, case, inputs, outcome):
        name = case.subject.removeprefix("nn.functional.")
        return (
            self.describes(outcome)
            and case.kind in (self.kinds or case.kind).split()
            and any(re.fullmatch(pattern, name) for pattern in self.subjects.split())
            and bool(re.search(self.inputs, inputs))
        )


KNOWN = [
    Known(
        "Normalization gives other dtypes for bf16 and f16, loses digits on nearly equal values, "
        "and has no gradient for an empty batch.",
        "F.layer_norm(T(2, 3).bfloat16(), [3], T(3))",
        r".*(layer|batch|instance|group)_norm.* nn\.(Layer|Group)Norm",
    ),
    Known(
        "CPU turns an infinity into NaN in `gelu`, and in the mean that "
        "`var_mean`, `std_mean` and layer norm return.",
        "torch.var_mean(V([inf, 1.0]))[1]",
        r"gelu (var|std)_mean.* native_layer_norm",
        "non-finite",
    ),
    Known(
        "A few mixes of dtypes are refused, or fail at the sync, although CPU takes them.",
        "torch.cdist(T(0, 2), T(3, 2).double())",
        r"cdist __rmatmul__ matmul linspace.* logspace.* hardtanh multi_head_attention_forward "
        r"_unsafe_masked_index.* index_put embedding_bag scaled_dot_product_attention",
        "mixed",
        ("late", "refused"),
    ),
    Known(
        "`as_strided` sees only the storage that was moved to the device.",
        "torch.arange(4.0)[:2].to(device).as_strided([4], [1])",
        "as_strided.*",
        faults=("wrong", "refused", "missed"),
    ),
    Known(
        "An `arange` of narrow integers with fractional bounds may be one shorter.",
        "torch.arange(2.1, -2.9, -1.0, dtype=torch.int32, device=device)",
        "arange",
        "dtypes mixed",
    ),
    Known(
        "There is no complex32.",
        "torch.complex(T(2).half(), T(2).half())",
        "complex view_as_complex",
        "dtypes mixed",
        ("refused",),
    ),
    Known(
        "bf16 and f16 are rounded at other steps than on CPU.",
        "F.conv_transpose1d(T(1, 64, 4).half(), T(64, 4, 4).half() / 3)",
        r"conv.* add(bmm|mm|mv|r|cmul|cdiv).* baddbmm (bi)?linear __rmod__ remainder fmod "
        r"floor_divide div\..*_rounding (masked\.)?cum(sum|prod) .*trap(ezoid|z) lerp",
        "dtypes mixed",
        inputs="float16",
    ),
    Known(
        "A negative number becomes 0 in uint8, where CPU wraps it.",
        "T(2).byte().select_scatter(V(-3.0), 0, 0)",
        ".*_scatter cosine_embedding_loss",
        "dtypes mixed",
        inputs="uint8",
    ),
    Known(
        "A dtype that CPU has no kernel for may raise a plain `RuntimeError`.",
        "L(2).log_normal_()",
        ".*",
        "mixed",
        ("other type",),
    ),
    Known(
        "An `addbmm_` that grows its input, and `unsafe_chunk` of an empty dimension, are refused.",
        "T(1).addbmm_(T(1, 2, 2), T(1, 2, 2))",
        "addbmm unsafe_chunk",
        "in-place mistakes",
        ("refused",),
    ),
    Known(
        "`topk` with k=0 of a 0-d tensor is refused.",
        "T().topk(0)",
        "topk",
        "mistakes large",
        ("refused",),
        inputs=r"\[\], 0[],]",
    ),
    Known(
        "Bilinear `interpolate` of uint8 can be off by 1, since CPU rounds its weights to "
        "fixed point.",
        "F.interpolate(T(2, 3, 4, 4).abs().mul(40).byte(), 7, mode='bilinear')",
        r"interpolate\.bilinear",
        "dtypes mixed",
        inputs="uint8",
    ),
    Known(
        "A lazy module cannot be moved to the device before its first call.",
        "torch.nn.LazyConv1d(2, 1).to(device)(T(1, 2, 3)) * 0",
        "nn.Lazy.*",
        faults=("refused",),
    ),
    Known(
        "The number of values that a mask selects is not checked.",
        "T(3).masked_scatter(T(3) < 9, T(2))",
        "masked_scatter index_put",
        "mistakes large",
        ("missed", "late"),
    ),
    Known(
        "A few odd calls run although CPU refuses them, or end otherwise than on CPU.",
        "torch.norm(T(2, 3, 3), 'nuc')",
        r"norm\.nuc isclose scaled_dot_product_attention logit lu_unpack unravel_index "
        r"embedding_bag _segment_reduce.* baddbmm",
        "mistakes large",
        ("missed", "wrong", "refused", "other type"),
    ),
]


def is_known(case, inputs, outcome):
    return any(known.covers(case, inputs, outcome) for known in KNOWN)


def run_example(known, report):
    trial = Trial(lambda device, *_: evaluate(known.example, device), ((), {}), slice(None))
    expected = ask_cpu(trial)
    report(known.example)
    return judge(trial, expected)


def with_current_table(page):
    rows = "".join(f"| {known.reason} | `{known.example}` |\n" for known in KNOWN)
    table = f"| Difference | Example |\n|---|---|\n{rows}"
    return re.sub(r"\| Difference \| Example \|\n(\|.*\n)*", lambda _: table, page)


if __name__ == "__main__":
    LIMITS.write_text(with_current_table(LIMITS.read_text()))
