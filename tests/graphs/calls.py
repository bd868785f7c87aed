"""Calls at the sizes that programs use. support.evaluate() runs them."""

from support import lines

POOLING = lines("""
both(lambda x: x.roll((-3, -3), (1, 2)), T(8, 56, 56, 96))
both(lambda x: F.max_pool2d(x, 3, 2, 1), T(8, 64, 56, 56, dtype=bf16))
both(lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True), T(8, 64, 55, 55))
both(lambda x: F.max_pool2d(x, 3, 1, 1, return_indices=True)[0], T(4, 64, 27, 27))
both(lambda x: F.max_pool2d(x, 3, 1, dilation=2), T(4, 64, 56, 56, dtype=bf16))
both(lambda x: F.max_pool2d(x, 13, 1, 6), T(8, 128, 20, 20))
both(lambda x: F.max_pool1d(x, 4), T(8, 16, 20001))
both(lambda x: F.max_pool3d(x, 3, 2, 1), T(2, 16, 16, 56, 56))
both(lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), T(4, 64, 56, 56))
both(lambda x: F.adaptive_max_pool2d(x, 1), T(64, 2048, 3, 3, dtype=bf16))
both(lambda x: F.adaptive_max_pool2d(x, 7), T(16, 256, 10, 10))
both(lambda x: F.adaptive_max_pool2d(x, 7), T(16, 128, 20, 20, dtype=bf16))
both(lambda x: F.adaptive_max_pool3d(x, (2, 4, 4)), T(16, 256, 4, 7, 7))
both(lambda x: F.adaptive_avg_pool2d(x, 7), T(16, 256, 10, 10, dtype=bf16))
both(lambda x: F.adaptive_avg_pool2d(x, 3), T(4, 128, 65, 65, dtype=bf16))
both(lambda x: F.adaptive_avg_pool1d(x, 5000), T(4, 16, 16001))
both(lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), T(8, 64, 56, 56))
both(lambda x: F.avg_pool2d(x, 2, divisor_override=3), T(8, 64, 56, 56, dtype=bf16))
both(lambda x: F.lp_pool2d(x, 2, 2), T(8, 64, 56, 56))
""")

OTHERS = lines("""
(T(8, 16384) > 0).cumsum(1), T(8, 16384, dtype=torch.int32).cumprod(1)
L(8, 4096) // 64, L(8, 4096).div(L(8, 4096), rounding_mode="trunc")
L(8, 4096) >> 3, L(8, 4096) << 3
T(8, 8192).sort(dim=-1, descending=True, stable=True), T(8, 8192).cummax(1), L(8, 8192).cummin(1)
T(4, 512, 256).masked_scatter(T(4, 512, 1) > 0, T(576, 256))
F.dropout(T(8, 12, 128, 128, dtype=bf16), 0.1), torch.native_dropout(T(8, 65536).half(), 0.3, True)
torch.searchsorted(T(1024, 64), T(1024, 128)), torch.bucketize(T(256, 1024), T(255))
torch.isin(L(256, 1024), L(500)), T(1 << 18).histc(64, 0, 1), L(1 << 18).histc(64, 0, 63)
both(lambda x: x.unfold(-1, 400, 160), T(8, 160000)), both(lambda x: x.unfold(1, 48, 1), T(4, 9000))
both(lambda x: F.unfold(x, 11, stride=4), T(2, 3, 224, 224, dtype=bf16))
both(lambda x: F.interpolate(x, (448, 448), mode="bicubic"), T(2, 3, 224, 224, dtype=bf16))
both(lambda x: F.interpolate(x, 64, mode="bilinear", antialias=True), T(2, 3, 224, 224))
both(lambda x: F.interpolate(x, 64, mode="bicubic", antialias=True), T(2, 3, 224, 224))
[both(lambda x: F.interpolate(x, 900, mode=m), T(8, 80, 300)) for m in ("nearest", "nearest-exact")]
both(lambda x: F.grid_sample(x, T(8, 64, 64, 2), align_corners=False), T(8, 3, 64, 64))
both(lambda x: F.ctc_loss(x, L(16, 50), [250] * 16, [50] * 16), T(250, 16, 256))
both(lambda w: torch._grouped_mm(T(512, 64, dtype=bf16), w, L(64).int()), T(64, 64, 96, dtype=bf16))
F.embedding_bag(L(8192), T(1000, 64), L(512), mode="max")
[both(lambda x: F.pad(x, [2] * 2 * n, "replicate"), T(8, *[24] * (n + 1))) for n in (1, 3)]
F.pad(T(8, 8, 24, 24, 24), [2] * 6, "reflect"), torch.view_as_real_copy(T(512, 512).cfloat())
both(lambda v: torch._weight_norm(v, T(512, 1)), T(512, 512)), T(64, 64, 64).inverse()
torch.nn.utils.rnn.pack_padded_sequence(T(64, 64, 64), [64] * 64).data
torch.randperm(1 << 18, device=device), T(1 << 18).polygamma_(2)
torch.selu_(T(1 << 18))[-(1 << 19) :]
F.rrelu(T(1 << 18), inplace=True), L(1 << 18).int().__rshift__(2).__lshift__(1)
aten.adaptive_avg_pool3d_backward.grad_input(T(64, 2, 2, 2), T(64, 9, 9, 9), grad_input=T(0))
torch.ops.xla.max_pool2d_backward(torch.ops.xla.max_pool2d_forward(x := T(8, 64, 56, 56), 2), x, 2)
torch._amp_update_scale_(V([1.0]), V([0], torch.int32), V([0.0]), 2.0, 0.5, 1)
torch.batch_norm_update_stats(T(8, 64, 24, 24), T(64), T(64), 0.1)
""")

# An accelerator has no good form for these.
LEFT_TO_THE_CPU = [
    ("torch.searchsorted(T(1 << 14), T(1 << 17))", "aten::searchsorted.Tensor"),
    ("T(1 << 17).histc(1 << 14, 0, 1)", "aten::histc"),
    ("T(2, 9000).unfold(1, 500, 1)", "aten::unfold_copy"),
    (
        "torch.grid_sampler(T(1, 3, 99, 99), T(1, 200, 200, 2), 0, 0, True)",
        "aten::grid_sampler_2d",
    ),
]

# NUMBER differs at each turn.
CHANGING = lines("""
both(lambda x: x.roll((NUMBER, -NUMBER), (1, 2)), T(8, 56, 56, 96))
L(512, 512).roll(NUMBER)
both(lambda x: x[NUMBER : NUMBER + 128], T(4096, 256))
both(lambda x: x[:, NUMBER : NUMBER + 128 : 2], T(64, 512, dtype=bf16))
both(lambda x: x[NUMBER], T(4096, 256))
T(4096, 256).select_scatter(T(256), 0, NUMBER)
L(4096, 256).slice_scatter(L(128, 256), 0, NUMBER, NUMBER + 128)
T(512, 512) ** (NUMBER + 0.25)
(NUMBER + 0.25) ** T(512, 512)
torch.arange(NUMBER, NUMBER + 512, device=device)
both(lambda row: T(4096, 256).index_put((T(4096) > NUMBER,), row), T(256))
""")
