import pytest
import torch
from support import assert_fails_like_cpu, error_of, evaluate, table

CASES = table("""
torch.roll(T(2, 2, 2), [])
    roll(): expected `shifts` to have at least 1 element.
torch.roll(T(2, 2, 2), [1, 1])
    roll(): expected `shifts` [1, 1] (size=2) to have exactly 1 element when `dims` is empty.
torch.roll(T(2, 2, 2), [1, 1], [0, 1, 2])
    roll(): expected `dims` [0, 1, 2] (size=3) to match the size of `shifts` [1, 1] (size=2).
torch.roll(T(2, 3), 1, 2)
    roll(): expected `dims` to be in range [-2, 1] for f32[2,3], got 2.
torch.roll(T(2), [-(2**62) - 1])
    roll(): expected `shifts` to be at least -2^62, got [-4611686018427387905].
torch.roll(T(), 1, 0)
    roll(): expected no `dims` for f32[], which has no dimensions, got [0].
F.avg_pool3d(T(1, 1, 4, 4, 4), [2, 2], [], [0])
    avg_pool3d(): expected argument kernel_size [2, 2] (size: 2) to have size of 3.
F.max_pool3d(T(1, 1, 4, 4, 4), 2, [2, 2])
    max_pool3d(): expected argument stride [2, 2] (size: 2) to have size of 3.
F.avg_pool2d(T(1, 4, 4), 2, 2, [])
    avg_pool2d(): expected argument padding [] (size: 0) to have size of 2.
F.max_pool2d(T(1, 4, 4), 2, dilation=[1, 1, 1], return_indices=True)
    max_pool2d(): expected argument dilation [1, 1, 1] (size: 3) to have size of 2.
F.avg_pool1d(T(1, 4), [2, 2])
    avg_pool1d(): expected argument kernel_size [2, 2] (size: 2) to have size of 1.
F.avg_pool2d(T(4, 4), 2)
    avg_pool2d(): expected `input` to have 3 or 4 dimensions, got f32[4,4].
F.max_pool1d(T(1, 1, 1, 4), 2)
    max_pool1d(): expected `input` to have 2 or 3 dimensions, got f32[1,1,1,4].
F.avg_pool2d(T(1, 4, 4), 0)
    avg_pool2d(): expected `kernel_size` to be positive, got [0, 0].
F.max_pool1d(T(1, 4), 2, 0, return_indices=True)
    max_pool1d(): expected `stride` to be positive, got [0].
F.lp_pool2d(T(1, 4, 4), 2, 2, -1)
    lp_pool2d(): expected `stride` to be positive, got [-1, -1].
F.max_pool2d(T(1, 4, 4), 2, dilation=0)
    max_pool2d(): expected `dilation` to be positive, got [0, 0].
F.max_pool2d(T(1, 4, 4), 2, [2**31, 1])
    max_pool2d(): expected `stride` to be at most 2147483647, got [2147483648, 1].
F.avg_pool1d(T(1, 4), 2, padding=-1)
    avg_pool1d(): expected `padding` to be non-negative, got [-1].
F.max_pool2d(T(1, 4, 4), 2, padding=2)
    max_pool2d(): expected `padding` [2, 2] to be at most half of `kernel_size` [2, 2].
F.max_pool1d(T(1, 2), 2, dilation=3)
    max_pool1d(): expected an output size of at least 1, but `input` f32[1,2] with
    `kernel_size` [2], `stride` [2], `dilation` [3] and `padding` [0] gives [0].
F.avg_pool3d(T(1, 2, 2, 2), 3, 1, 1)
    avg_pool3d(): expected `input` f32[1,2,2,2] to be at least as large as
    `kernel_size` [3, 3, 3] before padding.
F.avg_pool2d(T(1, 0, 2, 2), 2)
    avg_pool2d(): expected non-batch dimension 1 of `input` to be non-empty, got f32[1,0,2,2].
F.avg_pool2d(T(1, 2, 2), 2, divisor_override=0)
    avg_pool2d(): expected `divisor_override` to be non-zero, got 0.
F.max_pool2d(T(1, 2, 2, dtype=torch.complex64), 2)
    max_pool2d(): expected `input` to have a real dtype, got c64[1,2,2].
F.avg_pool2d(T(1, 2, 2, dtype=torch.bool), 2)
    avg_pool2d(): expected `input` to have a numeric dtype, got pred[1,2,2].
F.adaptive_avg_pool1d(T(1, 4), -1)
    adaptive_avg_pool1d(): expected `output_size` to be non-negative, got [-1].
F.adaptive_avg_pool2d(T(1, 4, 4), 2**40)
    adaptive_avg_pool2d(): expected the output to take less than 2^63 bytes,
    got f32[1,1099511627776,1099511627776].
F.adaptive_avg_pool1d(L(1, 4), 1)
    adaptive_avg_pool1d(): expected `input` to have a floating-point or complex dtype when
    `output_size` is [1], got s64[1,4].
aten.adaptive_avg_pool2d(T(4), [1, 1])
    adaptive_avg_pool2d(): expected `input` to have at least 2 dimensions, got f32[4].
F.adaptive_max_pool3d(T(1, 2, 2, 2), [1, 1])
    adaptive_max_pool3d(): expected argument output_size [1, 1] (size: 2) to have size of 3.
F.adaptive_max_pool1d(T(1, 0), 1)
    adaptive_max_pool1d(): expected non-batch dimension 1 of `input` to be non-empty, got f32[1,0].
F.max_unpool1d(T(1, 2), L(1, 3), 2)
    max_unpool1d(): expected `indices` to have shape [1, 2], got s64[1,3].
F.max_unpool2d(T(1, 2, 2), L(1, 2, 2).int(), 2)
    max_unpool2d(): expected `indices` to have dtype s64, got s32[1,2,2].
aten.max_unpool3d(T(1, 1, 1, 1), L(1, 1, 1, 1), [2, 2, 2], [0, 1, 1], [0, 0, 0])
    max_unpool3d(): expected `stride` to be positive, got [0, 1, 1].
aten.avg_pool2d_backward(T(3, 1, 1), T(1, 2, 2), [2], [2], [0], False, True, None)
    avg_pool2d_backward(): expected `grad_output` to have shape [1, 1, 1], got f32[3,1,1].
aten.avg_pool2d_backward(T(), T(1, 2, 2), [2], [2], [0], False, True, None)
    avg_pool2d_backward(): expected `grad_output` to have 3 dimensions, got f32[].
aten.adaptive_max_pool2d_backward(T(1, 1, 1).double(), T(1, 2, 2), L(1, 1, 1))
    adaptive_max_pool2d_backward(): expected `grad_output` to have dtype f32, got f64[1,1,1].
aten._adaptive_avg_pool2d_backward(T(1, 1, 0), T(1, 2, 2))
    adaptive_avg_pool2d_backward(): expected the non-batch dimensions of `grad_output` to be
    non-empty, got f32[1,1,0].
aten._adaptive_avg_pool2d_backward(T(1, 1), T(1, 2, 2))
    adaptive_avg_pool2d_backward(): expected `grad_output` and `input` to both have 3 or 4
    dimensions, got f32[1,1] and f32[1,2,2].
aten.avg_pool2d.out(T(1, 4, 4), [2], [0], out=T(0))
    avg_pool2d(): expected `stride` to be positive, got [0, 0].
aten.roll.out(T(4), [1], out=L(4))
    roll(): expected `out` to have dtype f32, got s64[4].
aten.max_pool2d_with_indices.out(T(1, 2, 2), [2], out=T(0), indices=T(0))
    max_pool2d(): expected `indices` to have dtype s64, got f32[0].
""")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(("expression", "message"), CASES)
def test_bad_call(expression, message, mode):
    with mode():
        assert_fails_like_cpu(expression, message)


def test_a_tensor_on_the_wrong_device_is_named():
    error = error_of(evaluate, "F.max_unpool2d(T(1, 1, 1), L(1, 1, 1).cpu(), 2)", "xla")
    assert str(error) == (
        "max_unpool2d(): expected `indices` to be on the xla device, got s64[1,1,1] on cpu."
    )
