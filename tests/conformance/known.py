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


_NORMS = r".*(layer|batch|instance|group)_norm.*"
_BAD_CALLS = "mistakes large"

KNOWN = [
    Known(
        "Normalization of bf16 and f16 can leave its results or statistics in f32, unrounded.",
        "F.layer_norm(T(2, 3).bfloat16(), [3], T(3))",
        _NORMS,
        "dtypes mixed",
        ("other dtype",),
        inputs="float16",
    ),
    Known(
        "`gelu` of infinity, and the mean that `var_mean`, `std_mean` and layer norm return for "
        "it, are infinity. CPU gives that or NaN, depending on the layout and the order.",
        "torch.var_mean(V([inf, 1.0]))[1]",
        r"gelu (var|std)_mean.* native_layer_norm",
        "non-finite",
        detail="difference: nan",
    ),
    Known(
        "A few mixes of dtypes are refused, or fail at the sync, although CPU takes them.",
        "torch.cdist(T(0, 2), T(3, 2).double())",
        r"cdist __rmatmul__ matmul linspace.* logspace.* hardtanh multi_head_attention_forward "
        r"_unsafe_masked_index.* index_put embedding_bag scaled_dot_product_attention kthvalue",
        "mixed",
        ("late", "refused"),
        detail="[Tt]ype|precision",
    ),
    Known(
        "`as_strided` is refused beyond the storage that was moved to the device.",
        "torch.arange(4.0)[:2].to(device).as_strided([4], [1])",
        "as_strided.*",
        faults=("wrong", "refused", "missed"),
    ),
    Known(
        "There is no complex32.",
        "torch.complex(T(2).half(), T(2).half())",
        "complex view_as_complex",
        "dtypes mixed",
        ("refused",),
        inputs=r"\bfloat16",
    ),
    Known(
        "Sums of bf16 and f16 are rounded at other steps than on CPU, by up to 3% of the largest.",
        "F.conv_transpose1d(T(1, 64, 4).half(), T(64, 4, 4).half() / 3)",
        r"conv.* add(bmm|mm|mv|r|cmul|cdiv).* baddbmm (bi)?linear (masked\.)?cum(sum|prod) "
        r".*trap(ezoid|z)",
        "dtypes mixed",
        inputs="float16",
        error=0.03,
    ),
    Known(
        "A dtype that CPU has no kernel for may raise a plain `RuntimeError`.",
        "L(2).log_normal_()",
        ".*",
        "mixed",
        ("other type",),
        detail="CPU: NotImplementedError: .* not implemented for",
    ),
    Known(
        "An `addbmm_` that grows its input is refused.",
        "T(1).addbmm_(T(1, 2, 2), T(1, 2, 2))",
        "addbmm",
        "in-place",
        ("refused",),
    ),
    Known(
        "`unsafe_chunk` of an empty dimension is refused.",
        "T(2, 0).unsafe_chunk(2, 1)",
        "unsafe_chunk",
        _BAD_CALLS,
        ("refused",),
        inputs=r"\b0[],]",
    ),
    Known(
        "`topk` with k=0 of a 0-d tensor is refused.",
        "T().topk(0)",
        "topk",
        _BAD_CALLS,
        ("refused",),
        inputs=r"\[\], 0[],]",
    ),
    Known(
        "A lazy module cannot be moved to the device before its first call.",
        "torch.nn.LazyConv1d(2, 1).to(device)(T(1, 2, 3)) * 0",
        "nn.Lazy.*",
        faults=("refused",),
        detail="weight",
    ),
    Known(
        "The backward of `linalg.eig` accepts a loss that depends on the phase of an eigenvector.",
        "grad(lambda x: torch.linalg.eig(x)[1].imag, V([[0.0, -1.0], [2.0, 1.0]]))",
        r"linalg\.eig",
        "gradients",
        ("missed",),
        detail="phi",
    ),
    Known(
        "`masked_scatter` does not check that its source has as many values as its mask selects.",
        "T(3).masked_scatter(T(3) < 9, T(2))",
        "masked_scatter",
        _BAD_CALLS,
        ("missed", "late"),
        inputs="bool",
        detail="number of ones in mask|broadcast",
    ),
    Known(
        "The nuclear norm takes a batch of matrices, which CPU refuses.",
        "torch.norm(T(2, 3, 3), 'nuc')",
        r"norm\.nuc",
        _BAD_CALLS,
        ("missed",),
        detail="dim must be a 2-tuple",
    ),
    Known(
        "`isclose` with `equal_nan` broadcasts its first argument, which CPU refuses.",
        "torch.isclose(T(2), T(2, 2), equal_nan=True)",
        "isclose",
        _BAD_CALLS,
        ("missed",),
        detail="doesn't match the broadcast shape",
    ),
    Known(
        "Attention refuses more values than keys, which CPU's fused kernel overlooks.",
        "F.scaled_dot_product_attention(T(1, 1, 3, 8), T(1, 1, 6, 8), T(1, 1, 7, 8)) * 0",
        "scaled_dot_product_attention",
        _BAD_CALLS,
        ("refused",),
        detail="expected the last size",
    ),
    Known(
        "`baddbmm` of a 2-D `batch2` raises `RuntimeError`, where CPU raises `IndexError`.",
        "torch.baddbmm(T(), T(2, 2, 2), T(2, 2))",
        "baddbmm",
        _BAD_CALLS,
        ("other type",),
        detail="CPU: IndexError",
    ),
    Known(
        "`nll_loss` of one sample with both a bad `target` and a bad `weight` raises "
        "`RuntimeError`, where CPU raises `ValueError`.",
        "F.nll_loss(T(2), L(2), T(3))",
        "cross_entropy nll_loss",
        _BAD_CALLS,
        ("other type",),
        detail="CPU: ValueError: For 1D input",
    ),
    Known(
        "`put` and `take` accept an index out of range, which CPU refuses. `checked()` finds it.",
        "T(3).put(V([-9]), T(1))",
        "put take",
        _BAD_CALLS,
        ("missed",),
        detail="tried to access index",
    ),
    Known(
        "A product of a real and a complex matrix, which CPU refuses, can fail at the sync.",
        "torch.pca_lowrank(T(4, 2) @ T(2, 3).cfloat(), 2, center=False)",
        "(pca|svd)_lowrank",
        "mixed",
        ("late",),
        inputs="complex",
        detail="different element types",
    ),
    Known(
        "`embedding_bag` takes offsets that are out of order, and gives other bags than CPU.",
        "F.embedding_bag(V([0, 1, 2]), T(3, 2), V([0, 2, 0, 2]), mode='sum')",
        "embedding_bag",
        _BAD_CALLS,
        ("wrong", "missed", "other type"),
        inputs="offsets",
    ),
    Known(
        "Class labels may be floats, which CPU refuses.",
        "F.nll_loss(T(2, 3), V([0.0, 1.0]))",
        "cross_entropy nll_loss",
        _BAD_CALLS,
        ("missed",),
        detail="expected scalar type Long",
    ),
    Known(
        "`ctc_loss` reads the last class for a label past it, where CPU reads other memory.",
        "F.ctc_loss(T(4, 2, 2), V([[3], [1]]), [2, 2], [1, 1])",
        "ctc_loss",
        _BAD_CALLS,
        inputs=r"^\(\[float32\[\d+, \d+, [0-9]\]",  # The samples' labels go up to 19.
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
