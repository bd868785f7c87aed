"""Bad calls of the ops that the guard and the explicit checks cover."""

import pytest
import torch
import torch_xla
from support import assert_fails_like_cpu, assert_same, data, error_of, evaluate, lines, table
from torch.utils import _pytree as pytree
from torch_xla.core import xla_builder as xb
from torch_xla.debug import metrics

import torch_xla_status

CHECKED = table("""
torch.bmm(T(2, 3), T(2, 3, 4))
    bmm(): expected `input` to have 3 dimensions, got f32[2,3].
torch.bmm(T(2, 3, 4), T(3, 4, 5))
    bmm(): expected `input` f32[2,3,4] and `mat2` f32[3,4,5] to have the same batch size.
torch.baddbmm(T(2), T(2, 3, 4), T(2, 4, 5))
    baddbmm(): expected `input` f32[2] to broadcast to the product's shape [2, 3, 5].
F.linear(T(2, 3), T(4, 5), T(4))
    addmm(): expected the last size of `mat1` f32[2,3] to equal size 0 of `mat2` f32[5,4].
torch.dot(T(2), T(3))
    dot(): expected the last size of `input` f32[2] to equal size 0 of `other` f32[3].
torch.mm(L(2, 2), T(2, 2))
    mm(): expected operands of the same dtype, got s64[2,2] and f32[2,2].
torch.inverse(T(3, 4))
    linalg.inv(): expected `input` to hold square matrices, got f32[3,4].
torch.linalg.slogdet(T(3))
    linalg.slogdet(): expected `input` to have at least 2 dimensions, got f32[3].
F.conv2d(T(1, 3, 5, 5), T(4, 2, 3, 3))
    convolution(): expected `input` to have 2 channels for `weight` f32[4,2,3,3] and `groups` 1,
    got f32[1,3,5,5].
F.conv1d(T(1, 2, 2), T(4, 2, 3))
    convolution(): expected `input` f32[1,2,2] with `padding` [0] to be at least as large as the
    kernel of `weight` f32[4,2,3] with `dilation` [1].
F.conv1d(T(1, 2, 5), T(4, 2, 3), T(3))
    convolution(): expected `bias` to have shape [4], got f32[3].
F.conv1d(T(1, 2, 5), T(3, 1, 3), groups=2)
    convolution(): expected size 0 of `weight` f32[3,1,3] to be a positive multiple of `groups` 2.
F.interpolate(T(1, 1, 0, 2), (3, 3), mode="bilinear")
    interpolate(): expected the non-batch dimensions of `input` to be non-empty, got f32[1,1,0,2].
F.embedding(T(2), T(4, 2))
    embedding(): expected `input` to hold integer indices, got f32[2].
T(3, 2).index_put((L(2),), T(3))
    index_put_(): expected `values` f32[3] to broadcast to the shape [2, 2] that `indices` select
    from `input` f32[3,2].
aten.index_put(T(3, 4, 5, 6), [None, L(2), None, L(2)], T(3, 2, 5))
    index_put_(): expected `values` f32[3,2,5] to broadcast to the shape [2, 3, 5] that `indices`
    select from `input` f32[3,4,5,6].
T(3, 3).index_put((L(2), L(3)), T())
    index_put_(): expected the indices to broadcast together, got s64[3] after the shape [2].
T(2).masked_scatter(L(2).byte(), T(2))
    masked_scatter(): expected `mask` to have dtype pred, got u8[2].
T(3).index_put((L(2),), L(2))
    index_put_(): expected `values` to have dtype f32, got s64[2].
T(0).put(L(1), T(1))
    put_(): expected no `index` into the empty `input` f32[0], got s64[1].
T(6).slice_scatter(T(2), 0, 0, 6, 2)
    slice_scatter(): expected `src` to have shape [3], got f32[2].
T(6).slice_scatter(T(2), 0, 0, 2, 0)
    slice_scatter(): expected `step` to be positive, got 0.
T(3, 2).scatter(0, L(2, 3), T(2, 3))
    scatter(): expected `index` s64[2,3] to be no larger than `input` f32[3,2] outside dimension 0.
T(3, 2).scatter_add(0, L(2, 2), T(1, 2))
    scatter_add(): expected `index` s64[2,2] to be no larger than `src` f32[1,2].
T(6).view(4, -1)
    view(): expected `size` [4, -1] to fit the 6 elements of `input` f32[6].
T(6).view(-1, -1)
    view(): expected at most one -1 in `size`, got [-1, -1].
T(6).as_strided((2, 2), (4, 1), 1)
    as_strided(): expected `size` [2, 2], `stride` [4, 1] and `storage_offset` 1 to stay within
    the 6 elements of the storage.
F.nll_loss(T(2, 3), L(2), T(2))
    nll_loss(): expected `weight` to have shape [3], got f32[2].
F.cross_entropy(T(2, 3), L(2).bool())
    cross_entropy(): expected `target` to hold class labels, got pred[2].
T(2).clamp()
    clamp(): expected at least one of `min` and `max` to be given.
aten.uniform(T(2), 3, -1)
    uniform_(): expected `from` (3) to be at most `to` (-1).
torch.arange(0, 3, -1, device=device)
    arange(): expected a `step` that leads from `start` (0) to `end` (3), got -1.
F.silu(L(2))
    silu(): expected `input` to have a floating-point dtype, got s64[2].
L(2).bitwise_left_shift(T(2))
    bitwise_left_shift(): expected `other` to have an integer or boolean dtype, got f32[2].
T(2, dtype=torch.complex64).amax(0)
    amax(): expected `input` to have a real dtype, got c64[2].
T(2).mean(dtype=torch.long)
    mean(): expected `dtype` to be floating-point or complex, got torch.int64.
T(2).masked_fill(T(2) > 0, 1j)
    masked_fill(): expected a real `value` for `input` f32[2], got a complex one.
L(300, 300) ** -2
    pow(): expected a non-negative `exponent` for the integers s64[300,300], got -2. Convert them
    to floating-point first.
T(300, 300).kthvalue(1, 2)
    kthvalue(): expected `dim` to be in range [-2, 1] for f32[300,300], got 2.
T(2, 0).kthvalue(1, 1)
    kthvalue(): expected dimension 1 of `input` to be non-empty, got f32[2,0].
T(2, 3).var((0, -2))
    var(): expected `dim` to name no dimension of f32[2,3] twice, got [0, -2].
F.conv_transpose1d(T(1, 2, 3), T(2, 0, 2))
    convolution(): expected the non-batch dimensions of `input` and `weight` to be non-empty, got
    f32[1,2,3] and f32[2,0,2].
F.conv_transpose1d(T(1, 2, 3), T(2, 1, 2), output_padding=1)
    convolution(): expected `output_padding` [1] to be non-negative, and smaller than `stride` [1]
    or `dilation` [1].
F.conv_transpose1d(T(1, 2, 3), T(2, 1, 2), padding=5)
    convolution(): expected `input` f32[1,2,3], `weight` f32[2,1,2] and `padding` [5] to give an
    output that has a size.
F.conv1d(T(1, 2, 5), T(4, 2, 3), padding=-1)
    convolution(): expected `padding` to be non-negative, got [-1].
T(4).put(T(0), T(0))
    put_(): expected `index` to have an integer dtype, got f32[0].
T(4).put(L(2), T(3))
    put_(): expected `source` f32[3] to have as many elements as `index` s64[2].
T(4).take(T(0))
    take(): expected `index` to have an integer dtype, got f32[0].
T(4).take(T(2))
    take(): expected `index` to have an integer dtype, got f32[2].
T(4).index_fill(0, T(2), 1)
    index_fill(): expected `index` to have dtype s64, got f32[2].
T(4).index_put((T(2),), T(2))
    index_put_(): expected each index to have an integer or boolean dtype, got f32[2].
T(3).scatter(0, L(2), L(2))
    scatter(): expected `src` to have the dtype of `input` f32[3], got s64[2].
T(2).bool().floor()
    floor(): expected `input` to have a numeric dtype, got pred[2].
T(2).cfloat() % 2
    remainder(): expected `input` to have a real dtype, got c64[2].
T(2).cfloat().div(2, rounding_mode="floor")
    div(): expected `input` to have a real dtype, got c64[2].
T(2, 3).to(torch.half, memory_format=torch.channels_last)
    to(): expected `input` to have 4 dimensions for a channels-last `memory_format`, got f32[2,3].
T(2).resize_(-1, 2)
    resize_(): expected the result to have no negative size, got f32[-1,2].
torch.gather(T(2), 0, L(2), out=L(2))
    gather(): expected `out` to match the dtype of `input` f32[2], got s64[2].
F.batch_norm(T(4, 2), T(2, 1), T(2, 1))
    native_batch_norm(): expected `running_mean` to have 1 dimension, got f32[2,1].
F.batch_norm(T(4, 2), T(2), T(1, 2), training=True)
    native_batch_norm(): expected `running_var` to have 1 dimension, got f32[1,2].
F.batch_norm(T(4, 1), T(), T())
    native_batch_norm(): expected `running_mean` to have 1 dimension, got f32[].
""")

# Only the CPU device is known to fail on these.
MIXED_PRECISION = table("""
F.linear(T(2, 3), T(4, 3), T(4, dtype=torch.bfloat16))
    addmm(): expected `input` to have the dtype of `mat1` f32[2,3], got bf16[4].
torch.baddbmm(T(2).half(), T(1, 2, 2).half(), T(1, 2, 2))
    baddbmm(): expected `batch2` to have the dtype of `batch1` f16[1,2,2], got f32[1,2,2].
F.nll_loss(T(2, 3), L(2), T(3).double())
    nll_loss(): expected `weight` to have the dtype of `input` f32[2,3], got f64[3].
F.batch_norm(T(2, 3), T(3).double(), T(3).double())
    native_batch_norm(): expected `running_mean` to have the dtype of `input` f32[2,3], got f64[3].
""")

# CPU lets these through, to read or write outside a tensor.
UNSAFE_ON_CPU = table("""
torch._grouped_mm(T(4, 4), T(2, 4, 4), L(3).int())
    grouped_mm(): expected `offs` to have shape [2], got s32[3].
T(1).index_copy(0, L(1).bool(), T(1))
    index_copy(): expected `index` to have dtype s64, got pred[1].
torch.multinomial(T(2).abs(), 1, out=T(1))
    multinomial(): expected `out` to have dtype s64, got f32[1].
torch.lu_unpack(T(2, 3, 3), L(3, 3).int() + 1)
    lu_unpack(): expected `LU_pivots` to hold the pivots of each matrix of `LU_data` f32[2,3,3],
    got s32[3,3].
F.cross_entropy(T(2, 3), L())
    cross_entropy(): expected `target` to have a label for each sample of `input` f32[2,3], got
    s64[].
torch.native_batch_norm(T(2, 3), T(2), None, None, None, True, 0.1, 1e-5)
    native_batch_norm(): expected `weight` to have 3 elements, one for each channel of `input`
    f32[2,3], got f32[2].
""")

GUARDED = table("""
T(2, 3).sum(4)
    sum(): Dimension out of range (expected to be in range of [-2, 1], but got 4).
    Got `input` f32[2,3].
T(300, 300) + T(299)
    add(): The size of tensor a (300) must match the size of tensor b (299) at non-singleton
    dimension 1. Got `input` f32[300,300], `other` f32[299].
F.pixel_shuffle(T(1, 1, 0, 1), 0)
    pixel_shuffle(): pixel_shuffle expects a positive upscale_factor, but got 0.
    Got `input` f32[1,1,0,1].
T(4).tril()
    tril(): input tensor must have at least 2 dimensions. Got `input` f32[4].
F.softshrink(T(2), 0.5) + F.softshrink(T(2), -0.5)
    softshrink(): lambda must be greater or equal to 0, but found to be -0.5. Got `input` f32[2].
torch.sqrt(L(2), out=L(2))
    sqrt(): Attempting to cast from torch.float32 to out tensor with dtype torch.int64, but this
    can't be cast because it is not safe! Got `input` s64[2], `out` s64[2].
torch.einsum("ab,b", T(2, 3), T(4))
    einsum(): subscript b has size 4 for operand 1 which does not broadcast with previously seen
    size 3. Got `tensors` [f32[2,3], f32[4]].
""")

CLEAR_ON_STOCK = lines("""
torch.cat([T(2, 3), T(2, 4)])
torch.mm(T(2, 3), T(4, 5))
T(2, 3).flip(0, 0)
T(2, 3).gather(0, L(2))
T(2).div(T(2), rounding_mode="up")
""")

ONLY_CPU_OBJECTS = lines("""
torch.mm(T(2, 3), T(3, 2, dtype=torch.bfloat16))
T(3, 2).index_select(0, L(2).short())
F.cross_entropy(T(2, 3), V([0, 2]).int()), F.cross_entropy(T(2, 3), V([0.0, 2.0]))
T(3).masked_fill(V([1, 0, 1]).byte(), 5), torch.full((3,), -1e9, dtype=torch.half, device=device)
F.linear(T(2, 3), T(4, 3).bfloat16(), T(4)), F.linear(T(2, 3), T(4, 3, dtype=torch.int8))
torch.sum(T(2, 3), 0, out=T(3).double()), torch.argmax(T(2, 3), 0, out=L(3).int())
""")


@pytest.mark.parametrize(("expression", "message"), CHECKED + MIXED_PRECISION + GUARDED)
def test_bad_call(expression, message):
    bystander = data(2).to("xla") + 1
    assert_fails_like_cpu(expression, message)
    assert_same(bystander, data(2) + 1)


@pytest.mark.parametrize(
    ("expression", "values", "selected"),
    [
        ("T(3, 2).index_put((V([True, False, True]),), T(3, 2))", "f32[3,2]", [2, 2]),
        ("T(3, 2).index_put((torch.tensor([False] * 3),), T(3, 2))", "f32[3,2]", [0, 2]),
        ("T(3, 2).index_put_((T(3, 2) < 99,), T(5))", "f32[5]", [6]),
    ],
)
def test_other_than_as_many_values_as_a_mask_selects(expression, values, selected):
    assert_fails_like_cpu(
        expression,
        f"index_put_(): expected `values` {values} to broadcast to the shape {selected} that "
        "`indices` select from `input` f32[3,2].",
    )


@pytest.mark.parametrize(("expression", "message"), UNSAFE_ON_CPU)
def test_a_call_that_would_corrupt_memory(expression, message):
    assert str(error_of(evaluate, expression, "xla")) == message


@pytest.mark.parametrize(("expression", "message"), CHECKED + MIXED_PRECISION + GUARDED)
def test_a_bad_call_compiles_nothing(expression, message):
    metrics.clear_all()
    assert str(error_of(evaluate, expression, "xla")) == message
    assert (metrics.metric_data("CompileTime"), metrics.executed_fallback_ops()) == (None, [])


@pytest.mark.parametrize("expression", CLEAR_ON_STOCK)
def test_a_clear_stock_message_stays(expression):
    with torch_xla_status.disabled(), pytest.raises(RuntimeError) as on_stock:
        evaluate(expression, "xla")
    assert_fails_like_cpu(expression, str(on_stock.value).strip())


@pytest.mark.parametrize("expression", ONLY_CPU_OBJECTS)
def test_dtypes_that_stock_handles_keep_working(expression):
    with torch_xla_status.disabled():
        expected = pytree.tree_map(torch.Tensor.cpu, evaluate(expression, "xla"))
    assert_same(evaluate(expression, "xla"), expected)


def test_a_tensor_on_the_wrong_device_is_named():
    assert str(error_of(torch.bmm, data(1, 2, 2).to("xla"), data(1, 2, 2))) == (
        "bmm(): expected `mat2` to be on the xla device, got f32[1,2,2] on cpu."
    )


def test_user_computation_operands():
    double = xb.create_computation("double", lambda x: x + x, [xb.mkshape("f32", (2,))])

    def call(x):
        return torch_xla._XLAC._xla_user_computation("xla::double", [x], double)

    assert_same(call(data(2).to("xla")), [data(2) * 2])
    assert str(error_of(call, data(3).to("xla"))) == (
        "user_computation(): expected the inputs (f32[2]) for xla::double, got (f32[3])."
    )
    assert str(error_of(call, data(2))) == (
        "user_computation(): expected `inputs[0]` to be a tensor on the xla device, got one on cpu."
    )
