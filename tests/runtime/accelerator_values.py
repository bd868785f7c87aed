"""Calls that get a form of their own on an accelerator. support.evaluate() runs them."""

from support import lines

# Of x, f32[2,3,8,9].
POOLING = lines("""
F.max_pool2d(x, 3, 2, 1, ceil_mode=True)
F.max_pool2d(x[0], (2, 9), return_indices=True)[0]
F.max_pool2d(x, 3, (1, 2), 1, 2)
F.max_pool1d(x[0], 4, 3, 2)
F.max_pool3d(x, 2, 1, 1)
F.adaptive_max_pool2d(x, (4, 3))
F.adaptive_max_pool2d(x, (5, 4))
F.adaptive_max_pool3d(x, (2, 11, None))
F.max_unpool2d(*F.max_pool2d(x, 3, 1, return_indices=True), 3, 1)
""")

OTHERS = lines("""
F.max_unpool1d(V([[[nan, -inf, 7, 5, 6]]]), V([[[1, 2, 3, 3, 3]]]), 1)
F.max_unpool1d(V([[[nan, 1, 2, nan]]]), V([[[0, 0, 3, 3]]]), 1)
both(lambda x: F.adaptive_avg_pool2d(x, (3, 4)), T(2, 7, 9).bfloat16() / 9)
both(lambda x: F.adaptive_avg_pool1d(x, 5000), T(1, 5003) / 99)
V([2**31 - 1] * 3 + [-(2**31)] * 7, torch.int32).cumsum(0), V([200] * 7).byte().cumprod(-1)
(T(3, 70) > 0).cumsum(1), V([-128] * 300).char().cumsum(0), V([True]).cumprod(0)
T(3, 37, 2).floor().cummax(1), T(37, dtype=torch.long).cummin(0), (T(9) + 1).log().cummin(0)
(T(3, 40) / 9).log().round().sort(dim=-1, descending=True, stable=True)
[torch.searchsorted((T(3, n) + 2).log(), (T(3, 50) + 4).log()) for n in (1, 8, 33)]
[torch.bucketize(T(99).floor(), T(n).floor().sort()[0], right=True) for n in (1, 15, 16, 40)]
torch.isin(V([nan, inf, 1.25, 1.3]).repeat(20), torch.cat([T(50), V([nan, inf])]))
[both(lambda x: x.unfold(1, k, s), T(2, 90, 3)) for k, s in [(20, 7), (20, 1), (9, 30), (70, 1)]]
both(lambda x: F.unfold(x, (11, 10), (1, 2), 3, 4), T(1, 2, 20, 23))
both(lambda x: F.interpolate(x, (9, 4), mode="bicubic"), T(1, 2, 5, 7).bfloat16() / 9)
both(lambda x: x.gather(1, L(2, 5, 2) + 1), T(3, 4, 5))
F.embedding_bag(V([0, 1, 2, 1]), V([[3, 1], [2, -inf], [-3, -inf]]), V([0, 2]), mode="max")
V([2.0**k for k in range(-90, 90)]).log2().frac(), V([2.001, 0, inf, -1]).log2()
""")
