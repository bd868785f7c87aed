"""Batch norm in training."""

import math
import operator

from .builder.hlo import Op, constant, dtype_of, reduce, restore_dims, shape_of, widened


def batch_norm(
    input: Op, *given: Op, names: tuple[str, ...], momentum: float | None, eps: float
) -> tuple[Op, ...]:
    """Returns the output, the mean, the inverse deviation, and each new running statistic.

    `names` says which of weight, bias, running_mean and running_var are `given`. If `momentum` is
    None, it comes last among them.
    """
    values = input.cast(widened(dtype_of(input)))
    shape = shape_of(input)
    optional = dict(zip(names, given, strict=False))
    # CPU takes a weight of any rank, and stock a 0-d statistic.
    wide = {name: op.cast(dtype_of(values)).reshape([shape[1]]) for name, op in optional.items()}
    dims = [0, *range(2, len(shape))]
    count = math.prod(shape[dim] for dim in dims)

    def average(op: Op) -> Op:
        return reduce(op, operator.add, 0, dims) / constant(op, count)

    # XLA's own op takes E[x^2] - E[x]^2, which cancels when the mean is large.
    mean = average(values)
    centered = values - restore_dims(mean, input, dims)
    variance = average(centered * centered)
    inverse = (variance + constant(values, eps)).rsqrt()
    scale = inverse * wide["weight"] if "weight" in wide else inverse
    output = centered * restore_dims(scale, input, dims)
    if "bias" in wide:
        output = output + restore_dims(wide["bias"], input, dims)

    unbiased = variance * constant(values, count) / constant(values, count - 1)
    if momentum is None:
        new_share = given[-1].cast(dtype_of(values)).reshape([])
        old_share = constant(values, 1) - new_share
    else:
        new_share, old_share = constant(values, momentum), constant(values, 1 - momentum)
    running = [
        (new_share * now + old_share * wide[name])
        .cast(dtype_of(optional[name]))
        .reshape(shape_of(optional[name]))
        for name, now in (("running_mean", mean), ("running_var", unbiased))
        if name in wide
    ]
    saved = dtype_of(given[0] if given else input)
    return output.cast(dtype_of(input)), mean.cast(saved), inverse.cast(saved), *running


def batch_norm_backward(
    grad: Op, input: Op, mean: Op, inverse: Op, weight: Op | None = None
) -> tuple[Op, Op, Op]:
    """Returns the gradients of the input, the weight and the bias."""
    shape, wide = shape_of(input), widened(dtype_of(input))
    dims = [0, *range(2, len(shape))]
    count = math.prod(shape[dim] for dim in dims)

    def spread(op: Op) -> Op:
        return restore_dims(op.cast(wide).reshape([shape[1]]), input, dims)

    grad, normal = grad.cast(wide), (input.cast(wide) - spread(mean)) * spread(inverse)
    by_bias, by_weight = (reduce(op, operator.add, 0, dims) for op in (grad, grad * normal))
    shift, slope = (spread(op / constant(op, count)) for op in (by_bias, by_weight))
    scale = spread(inverse) if weight is None else spread(inverse) * spread(weight)
    by_input = (grad - shift - normal * slope) * scale
    kept = dtype_of(input if weight is None else weight)
    return by_input.cast(dtype_of(input)), by_weight.cast(kept), by_bias.cast(kept)
