"""The differences from CPU that remain. Run as a module, it rewrites their table in the docs."""

import dataclasses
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

    def __str__(self):
        return self.example

    def covers(self, case, inputs, outcome):
        name = case.subject.removeprefix("nn.functional.")
        return (
            outcome.fault in self.faults
            and case.kind in (self.kinds or case.kind).split()
            and any(re.fullmatch(pattern, name) for pattern in self.subjects.split())
            and bool(re.search(self.inputs, inputs))
        )


ANY = ("wrong", "refused", "late", "crash", "other type")
EXTREMES = (
    r"a?m(ax|in)(\..*)? arg(max|min) aminmax (max|min)imum f(max|min) masked\.(a|arg)m(ax|in)"
)

KNOWN = [
    Known("Extremes and their indices drop NaN.", "V([1, nan]).amax()", EXTREMES),
    Known(
        "An extreme of infinities is the last finite number.", "V([-inf, -inf]).amax()", EXTREMES
    ),
    Known(
        "Clamps, and what is made of them, turn NaN and infinities into finite numbers.",
        "F.relu6(V(nan))",
        r"clamp.* relu6? hard.* softshrink threshold logit .*_loss (masked\.)?normalize "
        r"cosine_similarity renorm",
        "non-finite",
    ),
    Known(
        "Formulas that subtract give NaN for an infinity, or the reverse.",
        "V([inf, 1]).logsumexp(0)",
        r"(masked\.)?log(sum|cumsum|add)exp2? logsigmoid softplus lerp (std|var)_mean.* .*norm "
        r"[pc]?dist floor_divide div\..*_rounding remainder fmod __rmod__ .*cross_entropy.*",
        "non-finite",
    ),
    Known(
        "`logsumexp` of a row that is masked away is NaN.",
        "V([-inf]).logsumexp(0)",
        "masked.logsumexp",
    ),
    Known(
        "The gradient of `elu`, `selu` and `celu` is wrong below 0.",
        "grad(F.elu, V([-3.0, -3.0]))",
        r"[sc]?elu nn\.[SC]?ELU",
        "gradients module",
    ),
    Known(
        "A running variance is the biased one.",
        "(lambda v: (F.batch_norm(T(2, 1) * 8, T(1), v, training=True), v))(T(1))",
        r"nn\.(Batch|Instance)Norm.d",
    ),
    Known(
        "Normalization gives other dtypes for bf16 and f16, loses digits on nearly equal values, "
        "and has no gradient for an empty batch.",
        "F.layer_norm(T(2, 3).bfloat16(), [3], T(3))",
        r".*(layer|batch|instance|group)_norm.* nn\.(Layer|Group)Norm",
    ),
    Known(
        "Bilinear interpolation is wrong for some enlargements, and for uint8.",
        "F.interpolate(T(1, 1, 4, 4), 28, mode='bilinear', align_corners=True)",
        r".*[._]bilinear",
    ),
    Known(
        "`slogdet` and `logdet` have no gradient.",
        "grad(torch.logdet, T(3, 1, 1).abs() + 1)",
        r"(linalg\.s)?logdet",
        "gradients",
        ("refused",),
    ),
    Known(
        "Complex numbers are wrong, or fail, in norms, linear algebra and tests for NaN.",
        "torch.linalg.inv(V([[1j, 2], [3, 4j]]))",
        r"linalg\..* norm.* .*dist(ance)? triplet.* gradient logdet pinverse .*_lowrank svd "
        r"is(nan|inf|finite|close) masked_fill cummax masked\..* normalize cosine.* nan.*",
        "dtypes mixed",
        ANY,
        inputs="complex",
    ),
    Known(
        "There is no complex32.",
        "torch.complex(T(2).half(), T(2).half())",
        "complex view_as_complex",
        "dtypes mixed",
        ("refused",),
    ),
    Known(
        "In a few ops, an integer or narrower operand narrows the factor or the result.",
        "torch.addcmul(T(2), V([1, 2]), T(2), value=0.5)",
        "addcmul addcdiv native_dropout_backward lerp ldexp",
        "mixed",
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
        ".*_scatter isneginf",
        "dtypes mixed",
        inputs="uint8",
    ),
    Known(
        "A few ops fail at the sync on booleans or uint8.",
        "V([True]).isnan()",
        "isnan remainder __rmod__ bernoulli hardtanh nan.*",
        "dtypes mixed",
        ("late",),
    ),
    Known(
        "Some mixes of dtypes fail at the sync, or are refused although CPU takes them.",
        "F.binary_cross_entropy(V([0.5]), V([1.0]), V([2.0]).double())",
        "binary_cross_entropy multi_head_attention_forward cdist _unsafe_masked_index.* index_put "
        "embedding_bag scaled_dot_product_attention",
        "mixed",
        ("late", "refused"),
    ),
    Known(
        "A dtype that CPU has no kernel for may raise a plain `RuntimeError`.",
        "L(2).log_normal_()",
        ".*",
        "mixed",
        ("other type",),
    ),
    Known(
        "`as_strided` sees only the storage that was moved to the device, and "
        "`as_strided_scatter` misplaces values for some strides.",
        "T(16).as_strided_scatter(T(2, 1, 1, 2), (2, 1, 1, 2), (1, 2, 4, 8))",
        "as_strided.*",
        faults=("wrong", "refused", "missed"),
    ),
    Known(
        "`polygamma_`, an `addbmm_` that grows its input, and `unsafe_chunk` of an empty "
        "dimension are refused.",
        "T(2).polygamma_(1)",
        "polygamma.* addbmm unsafe_chunk",
        "in-place mistakes",
        ("refused",),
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
        "A 0-d tensor cannot take several indices in `scatter`.",
        "T().scatter(0, L(2), 2.5)",
        "scatter.*",
        "mistakes",
        ("late", "refused"),
        inputs=r"^\W*float32\[\]",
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
