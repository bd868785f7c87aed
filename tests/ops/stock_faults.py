"""Valid calls that stock gets wrong. support.evaluate() runs them."""

from support import lines

SHAPES = lines("""
T(2, 3, 5).amax(), T(2, 3).amin(keepdim=True), T(2, 3).mean(()), T(2, 3).sum(()), T(2, 3).var(())
[T(3, 5).norm(p) for p in (inf, -inf, 0)]
F.pdist(T(4, 3), inf), torch.cdist(T(2, 3), T(4, 5, 3), 1)
(T(32, 32).abs() / 1e3 + 0.5).bfloat16().sum(), (T(2, 32, 32).abs() * 8).half().mean((1, 2))
F.adaptive_avg_pool1d(T(1, 2, dtype=torch.complex64), 1)
V([True, True]).cumsum(0), V([200, 100]).byte().cumsum(0)
T(3, 5).count_nonzero(), T(3, 5).count_nonzero((0, 1)), T(3, 5).count_nonzero(-1)
T(2, 3, 5).diagonal(), T(4, 4, 4).diagonal(-2, 2, 0), grad(torch.diagonal, T(2, 3, 4))
T(3, 3, 2).diagonal_scatter(T(2, 3)), T(3, 4).diagonal_scatter(T(2), 1, 1, 0)
T(2, 3)[:, -8:], T(2, 3)[:, :-8], grad(lambda x: x[-9:2], T(3))
F.pad(T(1, 2, 4, 4), (-4, 5, 0, -1), "replicate")
F.embedding_bag(V([1, 4, 2, 5]), -T(6, 3).abs() - 1, V([0, 2, 2]), mode="max")
F.embedding_bag(V([[0, 1], [1, 0]]), V([[nan, -2], [-1, nan]]), mode="max")
F.embedding_bag(V([1, 4, 2]), T(6, 3), V([0, 1, 3]), mode="max", include_last_offset=True)
torch.where(T(6) > 0, T(6, dtype=torch.long), T(6)), torch.xlogy(T(2), V(2.0).bfloat16())
torch.einsum("i,j->ij", T(3), T(4).double()), torch.einsum("i,j->ij", L(3) + 1, T(4))
T(2, 3, 5).clamp_min(T(3, 5)), L(3).clamp(T(2, 3), None), T(2, dtype=torch.long).erfc()
T(5).masked_scatter(T(5) > 0, T(5, 5)), T(2, 2).masked_scatter(V(True), T(5, 6))
torch.normal(T(), T(3) * 0)
torch._chunk_cat([T(2, 3), T(2, 2)], 0, 3)
torch.linalg.svdvals(T(2, 3, 4)), torch.linalg.pinv(T(2, 3, 2)), torch.svd(T(2, 1, 3, 2)).S
torch.linalg.inv_ex(T(2, 2, 2) + torch.eye(2).to(device) * 9)
T().amin(-1), T().max(0, True), T().softmax(0), T().topk(1), T().cummax(0), T().argmin(0)
V(1 + 2j).cummax(0), T(0, 2, dtype=torch.complex64).cummax(1)
T().gather(0, L(2)), T(2).gather(0, L()), T().scatter_add(0, L(), T()), T().index_select(0, L(1))
T(1).index_copy(0, L(1), T()), T().index_fill(0, L(1), 2.0)
T(5, 0, 5).cumsum(1), torch.linalg.svd(T(0, 3), False), T(2, 0, 0).logdet(), T(3).repeat(0)
F.nll_loss(T(3), V(2)), grad(lambda x: F.nll_loss(x, V(2), reduction="none"), T(3))
[grad(lambda x: F.interpolate(x, None, s).sin(), T(1, 2, 4, 5)) for s in (0.6, 1.7)]
[grad(lambda x: F.interpolate(x, None, s, "bilinear").sin(), T(1, 2, 4, 5)) for s in (0.6, 1.7)]
T(4).slice_scatter(L(2), 0, 0, 2), T(4).as_strided_scatter(T(2).double(), [2], [1])
torch.view_as_real_copy(T(2, 3).cfloat()).permute(2, 0, 1), F.pad(T(0, 2), (1, 1, 2, 0), value=3)
V([1, 1, nan, 2, nan, 0]).cummax(0), T(50, 3, 50).floor().cummax(-1), V([False, True]).cummax(0)
torch.cumsum(T(9).abs(), 0, out=L(9))
torch.sum(T(3, 9).abs(), 1, out=L(3))
torch.linalg.slogdet(T(2, 3, 3), out=(T(2), T(2)))
grad(torch.nn.BatchNorm2d(2).to(device).eval(), T(2, 2, 3, 3))
V([[100.0, 0], [0, 1]]).scatter(0, L(5, 2), 2.5), T().scatter(0, L(2), 2.5)
T(16)[4:].as_strided((2, 2), (1, 2)), grad(lambda x: x[4:][2:].as_strided([3], [2]), T(16))
T(16).as_strided_scatter(T(2, 1, 1, 2), (2, 1, 1, 2), (1, 2, 4, 8))
aten.mse_loss(T(3), T(2, 3))
[f(T(3, 2), 0, T(3).sort()[1], T(3, 2)) for f in (torch.index_add, torch.Tensor.index_copy_)]
T(3, 2).index_select(0, T(3).topk(2)[1]), T(3).index_fill_(0, T(3).max(0)[1], 2)
F.embedding(T(2, 3).max(1)[1], T(3, 2)), F.embedding(T(2, 3).argmax(1), T(3, 2))
""")

FORMULAS = lines("""
[grad(f, V([-3.0, -0.5, 2, -1, 0])) for f in (F.elu, F.selu, lambda x: F.celu(x, 2.0))]
grad(lambda x: F.elu(x * 1, 2.0, inplace=True), T(5)), grad(F.elu, T(9, dtype=torch.bfloat16))
[f(V([-1e-6, -1e-9])) * 1e9 for f in (F.elu, F.selu, F.celu)]
F.celu(T(9), 2.0).cpu().to(device), F.celu(T(9), 3.0)
grad(F.hardtanh, V([0, -1.0, 1])), grad(F.relu6, V([1, 0.0, 6]))
grad(F.hardsigmoid, V([0, -3.0, 3]))
grad(F.hardswish, V([0, -3.0, 3]))
V([0.0, 1, -1, 2, 0.5, nan]).logit(0.1), V([0.0, 1, 0.3]).logit(0.7)
F.logsigmoid(V([20.0, 17])) * 1e8
V([1e8, 1.0]).lerp(V([1.0, 1e8]), 1.0), V([1e8, 2]).lerp(V([1.0, 3]), V([1.0, 0.2]))
V([1.0, 1, -1, 0, inf, 1, 7, -7]) // V([0.1, inf, inf, 0, 1, 0, -2, 2]), V([1.0]) // 0.1
V([-5, 5, -1]) >> 1, V([-5, 5]) >> V([1, 70]), V([1, 3]) << 62, V([2**60 + 1]) >> 0
V([-1, -1, 1, 2]) ** V([-3, -2, -1, -1])
torch.arange(0, 1, 0.1, device=device), torch.arange(1, 0, -0.1, device=device)
torch.linspace(0.1, 0.7, 50, device=device) == 0.7
V([2.0**k for k in range(100)]).log2().frac(), V([10.0**k for k in range(9)]).log10().frac()
grad(torch.logdet, T(3, 1, 1).abs() + 1), grad(lambda x: x.slogdet()[1], T(3, 3))
grad(lambda x: x + grad(lambda y: torch.einsum("i,i->i", y, y), x, create_graph=True)[0], T(3))
""")

STATE = lines("""
(lambda m, v: (F.batch_norm(T(2, 3) * 8, m, v, T(3), T(3), True, 0.3), m, v))(T(3), T(3))
(lambda m, v: (F.instance_norm(T(2, 3, 4), m, v), m, v))(T(3), T(3))
(lambda m, v: (F.batch_norm(T(4, 2), m[:2], v[1:], training=True), m, v))(T(3), T(3))
(lambda both: (F.batch_norm(T(4, 3), *both, training=True), both))(T(2, 3))
(lambda m, v: (m[1:], v.view(1, 3), F.batch_norm(T(4, 3), m, v, training=True)))(T(3), T(3))
(lambda m, v: (m[1:], F.batch_norm(T(4, 3), m.detach(), v.data, training=True), v))(T(3), T(3))
(lambda m, v: (F.instance_norm(T(2, 2, 4), m[:2], v.data[1:]), m, v))(T(3), T(3))
(lambda m, v: (torch.batch_norm_update_stats(T(4, 2), m[:2], v, 0.3), m, v))(T(3), T(2))
F.batch_norm(T(4, 2), None, None, T(1, 2), T(2, 1), True)
F.batch_norm(T(4, 1), None, None, T(), T(), True)
F.layer_norm(T(2, 4) + 4096, [4])
F.batch_norm(T(4, 3).bfloat16(), None, None, T(3), T(3), True) @ T(3, 2).bfloat16() + 1j
F.batch_norm(T(4, 3).bfloat16(), T(3), T(3).abs() + 1), F.layer_norm(T(2, 4).half() * 400, [4])
grad(lambda x: F.batch_norm(x * 30, None, None, training=True), T(400, 3).half())
torch.nn.utils.rnn.pack_padded_sequence(T(4, 3, 2), [4, 2, 1]).data
grad(lambda x: torch.nn.utils.rnn.pack_padded_sequence(x, [1, 3], True, False).data, T(2, 3, 2))
grad(lambda w: F.embedding(V([3, 0, 3]), w, sparse=True), T(4, 2))[0].to_dense()
""")

NARROWING = lines("""
V([2**24 + 1, 151936 * 200 - 1, -7, 7, -(2**62) - 1]) // V([1, 151936, 2, -2, 3])
V([2**40 + 3, -(2**40) - 3]).div(2, rounding_mode="trunc"), (2**40 + 3) // V([2], torch.int64)
V([0.1]) == 0.1, V([0.1]) > 0.1, V([0.1]).bfloat16() != 0.1, V([0.7]).half() <= 0.7
V([0.1]).bfloat16() == V(0.1)
V([200]).byte() > V([-1]).char(), V([200]).byte() + V([-1]).char(), V([200]).byte() % V([7]).byte()
(torch.tensor(5) + V([3, -9]).int()).long(), (V(5) * V([3]).int()).long()
V([1000.0]).half() / 1e5 * 1e3
F.threshold(V([2**24 + 1, 2**24]), 2**24, 2**24 + 3), F.threshold(V([0, 1]), -0.5, 4.5)
torch.addcmul(T(2), V([1, 2]), T(2), value=0.5), torch.addcdiv(T(2), V([1, 2]), T(2) + 1, value=0.5)
torch.addcmul(*[V([300.0]).half()] * 3, value=1e-3)
torch.linspace(0, 10, 4, dtype=torch.long, device=device) * 3
T(500).half().std(), torch.var_mean(T(500).half())
T(500).half().norm(), torch.linalg.vector_norm(T(500).half(), 3)
F.embedding_bag(L(2, 500), T(2, 3).bfloat16(), mode="sum")
F.mse_loss(T(500).half(), T(500).half() * 0)
F.binary_cross_entropy(V([0.5]), V([1.0]), V([2.0]).half()), V([True]).isnan()
torch.arange(2, -3, -1, dtype=torch.uint8, device=device)
V([0]).byte().isneginf(), V([False]).isneginf()
""")

NON_FINITE = lines("""
F.pdist(V([[1, nan], [2, 3], [2, 4]]), 0), torch.cdist(V([[1, nan], [2, 4]]), V([[2.0, 3]]), 0)
V([[-inf, -inf], [inf, inf], [1, 1]]).max(1), V([[inf, inf], [1, 1]]).min(-1, True)
V([-inf]).max(), V([inf, inf]).min(), V([[-inf], [inf]]).amax(1), V([[-inf], [inf]]).amin(1, True)
V([-inf, inf, 1]).clamp(min=0), V([-inf, inf, 1]).clamp_max(0)
(lambda x: (x.sort(), x.topk(2), x.kthvalue(1), x.sort(0, True)))(V([2, -nan, -1]))
V([0.0, -0.0, 0, -0.0, -nan]).sort(stable=True)
V([[inf, 1], [-inf, -inf], [-inf, 1]]).logsumexp(1), V([-inf]).logsumexp(0)
V([1.0, -1, 0]) % inf, V([1.0, -1]) % V([-inf, -inf])
F.softshrink(V([nan, inf]))
F.threshold(V([nan, 1, 0]), 0.5, 3.0)
F.logsigmoid(V([inf, -inf, nan])), grad(F.logsigmoid, V([inf, -inf, 0]))
torch.baddbmm(T(1, 2, 2) * nan, T(1, 2, 2), T(1, 2, 2), beta=0)
""")

COMPLEX = lines("""
[V([1 + 2j, 3]).dist(V([1j, 2]), p) for p in (2, 1, inf)], torch.linalg.vector_norm(V([1j, 2]), 3)
V([complex(1, nan), 1]).isnan(), V([complex(1, inf), 1]).isinf(), V([1j]).isfinite()
V([complex(nan, inf)]).nan_to_num(1, 2)
V([1j]).logical_not(), V([1j]).logical_and(V([1]))
aten.div.Scalar(V([1 + 1j]), 2)
torch.linalg.inv_ex(V([[1j, 2], [3, 4j]]))
grad(lambda x: torch.einsum("i,i->i", x, V([1j, 2, 1j])), V([1j, 3, 2]))
""")

# The fault is in the CPU device's compiler, or in a lowering that only it gets.
ON_THE_CPU_DEVICE = lines("""
V([[1, nan, 3], [3, 3, 1]]).amax(1), V([1, nan, 0]).min(), V([[1, nan, nan], [2, 3, 3]]).max(1)
V([[1, nan, 3], [3, 3, 1]]).argmax(1), V([[1, 0], [nan, nan]]).argmin(keepdim=True)
[f(V([nan, 1]), V([0, nan])) for f in (torch.maximum, torch.minimum, torch.clamp_min)]
V(nan).relu(), F.relu6(V(nan)), V(nan).clamp(0, 1), V([1.0, 2]).clamp(V([nan, 3]), V([0.0, 0]))
V([[nan, 1.0], [inf, inf]]).norm(-inf, 1)
grad(F.relu, V([1, nan, -1, 0, nan]))
grad(lambda x: F.interpolate(x, 33, mode="bilinear").sin(), T(1, 1, 9, 9))
F.interpolate(T(1, 1, 4, 4), 28, mode="bilinear", align_corners=True)
F.conv1d(T(1, 2, 900).half() / 30, T(1, 2, 500).half() / 70)
grad(lambda w: F.conv1d(T(1, 1, 900).half() / 300, w), T(1, 1, 50).half())
(T(2, 20, 900).half() / 3000) @ (T(2, 900, 30).half() / 7000)
F.interpolate(T(1, 1, 300, 1).bfloat16(), (700, 1))
[F.interpolate(T(2, 3, 4, 4).abs().mul(19).byte(), size, mode="bilinear") for size in (2, 7, 23)]
V([1.0, 2]).scatter_reduce(0, V([0, 0, 1]), V([nan, 3, -inf]), "amax")
""")

WRAPPING = lines("""
V([0, 1], torch.uint8) == 256, V([0, 255], torch.uint8) > -1, V([0, -56], torch.int8) < 200
V([0, 1], torch.int32) != 2**32, V([-128, 1], torch.int8) == -128
V([1, 200], torch.uint8) / 256, V([1, 200], torch.uint8) / -2, V([1, 100], torch.int8) / V(300)
V([-3.0, -1.5, 300.0]).byte(), T(2).byte().copy_(V([-3.0, 256.0]))
T(2).byte().select_scatter(V(-3.0), 0, 0), T(2, 2).byte().diagonal_scatter(V([-3.0, -4.0]))
V([-3.0, -4.0]).sum(dtype=torch.uint8), V([-3.0, -4.0]).cumsum(0, dtype=torch.uint8)
torch.arange(2.1, -2.9, -1.0, dtype=torch.int32, device=device)
torch.arange(0.5, 4, 1.5, dtype=torch.int16, device=device)
""")

CORNERS = lines("""
grad(lambda x: F.smooth_l1_loss(x, V([0.0, 0.0])), V([nan, 1.0]))
torch.randn_like(L(0, 3)), torch.randn_like(L(0, 3).bool()), L(0, 3).bool().bernoulli()
T(3, 2, 0, 2).all((1, 3)), T(3, 2, 0, 2).any((1, 3))
torch.native_layer_norm(T(0, 2, 3), [2, 3], None, None, 1e-5)
torch.native_layer_norm(T(2, 0), [0], None, None, 1e-5)
grad(lambda x: F.layer_norm(x, [2], T(2), T(2)), T(0, 2))
grad(lambda x: F.layer_norm(T(0, 2), [2], x, x), T(2))
torch._amp_update_scale_(V([1e38]), V([0], torch.int32), V([0.0]), 16.0, 0.5, 1)
torch.linalg.inv_ex(V([[[1.0, 2], [2, 4]], [[0, 0], [0, 0]], [[1, 0], [0, 1e-20]]])).info
torch.linalg.inv_ex(V([[1.0, 2, 3], [0, 0, 0], [4, 5, 7]])).info
torch.linalg.inv_ex(V([[1j, 2], [2j, 4]])).info
torch.zeros(2, 3, device=device).copy_(T(3).cpu()), torch.zeros(2, 3).copy_(T(3)).to(device)
T(2, 3).copy_(torch.tensor(2))
F.pdist(T(3, 0), inf), torch.cdist(T(3, 0), T(2, 0), inf), torch.cdist(T(2, 3, 0), T(2, 0), 0)
""")

CORNERS_ON_THE_CPU_DEVICE = lines("""
V([-inf, 4.0]) ** 0.5, V([-inf, -0.0, 4.0]) ** -0.5, V([4.0]) ** 0.3
1 / V([-0.0, -2.0]).sign(), 1 / V([-0.0]).sgn()
F.gelu(V([-1e30, -1e10, -1.0, 3.0]))
""")

# An accelerator may hold f64 in 32 bits.
IN_F64 = lines("""
F.gelu(T(9).double()), grad(lambda x: F.gelu(x, approximate="tanh"), T(9).double())
V([8.0, 1000]).double().log2(), F.threshold(V([0.1, 1], torch.double), 0.1, 0.3)
torch.linspace(0, 1, 7, dtype=torch.double, device=device)
V([0.1]) == V(0.1, torch.double)
torch.cat([V([1j]), V([], torch.complex128)]), torch.cat([V([]), V([], torch.complex128)])
""")

ON_EVERY_DEVICE = SHAPES + FORMULAS + STATE + NARROWING + NON_FINITE + COMPLEX + WRAPPING + CORNERS
ALL = ON_EVERY_DEVICE + ON_THE_CPU_DEVICE + CORNERS_ON_THE_CPU_DEVICE + IN_F64
