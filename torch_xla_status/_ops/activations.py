"""Activations and softmax."""

from .._C import checks
from .degenerate import along_a_scalar, of_nothing
from .records import aten, record

record(
    aten.celu.default,
    aten.elu.default,
    aten.leaky_relu.default,
    aten.log_sigmoid_forward.default,
    aten.mish.default,
    aten.silu.default,
    aten.softplus.default,
    checks=[checks.floating],
)
record(
    aten.gelu.default,
    aten.hardsigmoid.default,
    aten.hardswish.default,
    checks=[checks.floating, checks.real],
)
record(aten.hardshrink.default, aten.softshrink.default, checks=[checks.numeric])
record(aten.hardtanh.default, checks=[checks.real, checks.numeric])
record(aten.relu.default, checks=[checks.real])
record(aten.glu.default, checks=[checks.floating], corrections=[of_nothing])
record(
    aten._softmax.default,
    aten._log_softmax.default,
    checks=[checks.softmax],
    corrections=[along_a_scalar, of_nothing],
    wrappers=["cross_entropy"],
)
record(
    aten._softmax_backward_data.default,
    aten._log_softmax_backward_data.default,
    checks=[checks.same_dtype],
    corrections=[along_a_scalar],
)
