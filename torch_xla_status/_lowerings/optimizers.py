"""One parameter's step of each fused optimizer. Numbers are operands, so none compiles again.

Each takes the parameter's tensors and the numbers by name, and returns the tensors' new values.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch_xla.core import xla_builder as xb

from .builder import hlo
from .builder.hlo import Op, constant, dtype_of, shape_of

Values = dict[str, Op]


def _decayed(grad: Op, param: Op, given: Values) -> Op:
    return grad + param * given["weight_decay"] if "weight_decay" in given else grad


def adam(grad: Op, given: Values, is_decoupled: bool) -> Values:
    param, one = given["param"], constant(grad, 1)
    if not is_decoupled:
        grad = _decayed(grad, param, given)
    elif "weight_decay" in given:
        param = param * (one - given["lr"] * given["weight_decay"])
    mean = given["exp_avg"] + (grad - given["exp_avg"]) * given["rest1"]
    square = given["exp_avg_sq"] * given["beta2"] + grad * grad * given["rest2"]
    new = {"exp_avg": mean, "exp_avg_sq": square}
    if "max_exp_avg_sq" in given:
        largest = given["max_exp_avg_sq"]
        square = new["max_exp_avg_sq"] = hlo.where(largest > square, largest, square)
    # 1 - beta ** step, with all its digits.
    first, second = (
        -xb.mkop("Expm1", ((given["step"] * given[name]).op,)) for name in ("log1", "log2")
    )
    scale = square.sqrt() / second.sqrt() + given["eps"]
    return new | {"param": param - mean * (given["lr"] / first) / scale}


def sgd(grad: Op, given: Values, is_first_step: bool, nesterov: bool) -> Values:
    grad, new = _decayed(grad, given["param"], given), {}
    if "buffer" in given:
        mixed = given["buffer"] * given["momentum"] + grad * given["undamped"]
        buffer = new["buffer"] = grad if is_first_step else mixed
        grad = grad + buffer * given["momentum"] if nesterov else buffer
    return new | {"param": given["param"] - grad * given["lr"]}


def adagrad(grad: Op, given: Values) -> Values:
    grad, one = _decayed(grad, given["param"], given), constant(grad, 1)
    total = given["sum"] + grad * grad
    rate = given["lr"] / (one + (given["step"] - one) * given["lr_decay"])
    return {"sum": total, "param": given["param"] - grad * rate / (total.sqrt() + given["eps"])}


def fused_step(
    numbers: Op,
    *operands: Op,
    rule: Callable[..., Values],
    number_names: Sequence[str],
    names: Sequence[str],
    written: Sequence[str],
    maximize: bool,
    **options: Any,
) -> tuple[Op, ...]:
    """`numbers` is a vector, and `names` are those of the other operands."""
    old = dict(zip(names, operands, strict=True))
    wide = hlo.widened(dtype_of(old["param"]))
    given = {name: each.cast(wide) for name, each in old.items()}
    for position, name in enumerate(number_names):
        given[name] = numbers.slice([position], [position + 1]).cast(wide)
    for name in (*number_names, "lr", "step", "grad_scale", "found_inf"):
        if name in given:
            given[name] = given[name].reshape([])
    grad = given["grad"] / given["grad_scale"] if "grad_scale" in given else given["grad"]
    new = rule(-grad if maximize else grad, given, **options) | {"grad": grad}
    if "found_inf" in given:
        skips = (given["found_inf"] == constant(grad, 1)).broadcast(shape_of(grad))
        new = {name: hlo.where(skips, given[name], value) for name, value in new.items()}
    return tuple(
        old[name].cast("f32") if name == "step" else new[name].cast(dtype_of(old[name]))
        for name in written
    )
