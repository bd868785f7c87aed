"""Calls that stock sends to the CPU, and we keep on the device. support.evaluate() runs them."""

from support import lines

RESAMPLING = lines("""
[both(lambda x: F.interpolate(x, 7, mode=m), T(1, 2, 5)) for m in ("nearest", "linear")]
both(lambda x: F.interpolate(x, (3, 5, 2), mode="trilinear"), T(1, 2, 2, 3, 4))
both(lambda x: F.interpolate(x, (3, 9), mode="bicubic", antialias=True), T(1, 2, 11, 4))
both(lambda x: F.interpolate(x, scale_factor=2.5, mode="linear"), T(1, 1, 3000) / 1000)
F.interpolate(T(1, 2, 5).abs().byte(), 9)
F.interpolate(T(1, 1, 4, 4).bfloat16(), 6, mode="bicubic")
F.interpolate(V([[[[1.0] * 8 + [nan]]]]), (1, 3), mode="bilinear", antialias=True)
both(lambda x: F.grid_sample(x, T(2, 3, 2, 2) / 2.3, align_corners=False), T(2, 3, 4, 5))
F.grid_sample(V([[[[nan, 1, 2]]]]), V([[[[0.4, 0], [-9, 0], [1e30, 0]]]]), align_corners=True)
both(lambda x: F.pad(x, (-1, 2, 3, -2), "replicate"), T(1, 2, 4, 4))
""")

WINDOWS = lines("""
both(lambda x: x.unfold(1, 3, 2), T(2, 8, 3)), both(lambda x: x.unfold(-1, 2, 2), T(2, 5))
both(lambda x: x.unfold(0, 12, 5), T(30, 2)), both(lambda x: x.unfold(0, 1, 1), T())
L(7).unfold(0, 2, 3), (T(7) > 0).unfold(0, 3, 2**62)
both(lambda x: F.unfold(x, (2, 3), (2, 1), (1, 2), (1, 2)), T(2, 2, 5, 4))
both(lambda x: F.fold(x, (4, 5), 2), T(8, 12))
""")

SEQUENCES = lines("""
both(lambda x: F.ctc_loss(x, V([[1, 1], [2, 0]]), [5, 3], [2, 1]), T(5, 2, 3).log_softmax(2))
both(lambda x: F.ctc_loss(x, V([1, 1, 2]), V([5, 3]), V([2, 1])), T(5, 2, 3).log_softmax(2))
both(lambda x: F.ctc_loss(x, V([1, 2]), (4,), (2,), reduction="sum"), T(4, 3).log_softmax(1))
V([3, 1, 1, nan, 0, nan]).cummin(0), T(5, 30, 2).floor().cummin(1), V([True, False]).cummin(0)
both(lambda x: x.cummin(0).values, T(9, 2))
T().cummin(-1), V(1 + 2j).cummin(0), T(0, 2, dtype=torch.complex64).cummin(1)
""")

SEARCHING = lines("""
[torch.searchsorted(V([1.0, 2, 2, 5]), V([[2, 0], [9, nan]]), right=r) for r in (False, True)]
torch.searchsorted(T(2, 9).sort().values, T(2, 4), side="right", out_int32=True)
torch.searchsorted(V([1, 3, 5]), 2.5), torch.bucketize(T(2, 3), V([-1, 0]))
torch.isin(V([[1, 7], [3, 3]]), V([3, 1])), torch.isin(V([1, 2]), 2, invert=True)
torch.isin(V([nan, inf, 1.25, 1.3, -inf, 99]), torch.cat([T(50), V([nan, inf, -nan])]))
torch.isin(V([2**40, 3, 7]), (T(80) * 8).long())
T(100).histc(4, -2, 2.25), V([nan, inf, 1]).histc(2, 0, 1)
""")

ALGEBRA = lines("""
torch.addmm(T(3), T(2, 4), T(4, 3), beta=0.5, alpha=2)
torch.addmv(T(2) * nan, T(2, 4), T(4), beta=0)
torch.addbmm(T(2, 3), T(5, 2, 4), T(5, 4, 3), alpha=-1), T(4).vdot(T(4))
both(lambda x: torch.linalg.cross(x, T(1, 3)), T(2, 3))
both(lambda a: torch.linalg.solve_triangular(a, T(2, 3, 2), upper=True), T(3, 3) + 3)
torch.linalg.solve_triangular(T(2, 3, 3), T(4, 3), upper=False, left=False, unitriangular=True)
[torch.cholesky_solve(T(3, 2), T(3, 3) + 3, upper) for upper in (False, True)]
[both(lambda v: torch._weight_norm(v, v.sum(1 - d, True), d), T(3, 4)) for d in (0, 1)]
both(lambda x: x.renorm(2, 0, 1.5), T(3, 4))
""")

ELEMENTS = lines("""
both(F.glu, T(3, 4)), both(lambda x: F.huber_loss(x, T(2, 3) / 3, delta=0.3), T(2, 3))
both(lambda x: x.logit(0.1), V([0.05, 0.5, 0.7])), both(torch.nansum, V([1, nan, 2]))
V([[1, nan], [nan, nan]]).nansum(1, True), F.channel_shuffle(T(1, 6, 2), 3)
T(9).div(7).round(decimals=2), T(9).mul(77).round(decimals=-1), V([0.0, -0.0, -2]).signbit()
V([0.0, -1, 2]).heaviside(V([0.5])), V([inf, -inf]).isposinf()
torch.special.xlog1py(V([0.0, 2]).half(), 1e5), torch.special.xlog1py(3, V([0.0, 2]).bfloat16())
torch.special.entr(V([-1, 0, 0.3])), torch.special.xlog1py(V([0.0, 2]), V([-1.0, 3]))
both(torch.lgamma, T(9) + 0.1), L(2).exp2(), V([1.0]).copysign(-0.0), V([1, 2]).fmax(V(1.5))
""")

COMPLEX = lines("""
torch.complex(T(2, 1), T(3)), V([1j]).conj_physical()
""")

FOURIER = lines("""
[both(lambda x: torch.fft.rfft(x, norm=n), T(2, 7) + 1) for n in (None, "ortho", "forward")]
torch.fft.fft(T(5, 3), dim=0), torch.fft.ifftn(T(2, 3, 2, 5) * 1j), torch.fft.rfftn(T(2, 3, 2, 5))
[torch.fft.irfftn(T(2, 3, 2, 4) * (1 + 2j), (2, 3, 2, n)) for n in (6, 7)], torch.fft.ihfft(T(6))
torch.stft(T(2, 40), 8, window=T(8), return_complex=True)
""")

EMPTY = lines("""
both(torch.lgamma, T(2, 0)), T(0, 1).hypot(T(3)), both(lambda x: F.unfold(x, 2), T(0, 1, 3, 3))
torch.linalg.solve_triangular(T(3, 3), T(3, 0), upper=True), T(0, 2).cummin(1)
""")

ON_EVERY_DEVICE = (
    RESAMPLING + WINDOWS + SEQUENCES + SEARCHING + ALGEBRA + ELEMENTS + COMPLEX + EMPTY
)
ALL = ON_EVERY_DEVICE + FOURIER
