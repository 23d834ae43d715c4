"""Fourier transforms, against NumPy's in higher precision."""

from collections.abc import Callable

import numpy as np
import pytest
from mlir_text import apply, run

TRANSFORMS: dict[str, Callable] = {
    "FFT": np.fft.fftn,
    "IFFT": np.fft.ifftn,
    "RFFT": np.fft.rfftn,
    "IRFFT": np.fft.irfftn,
}


def transform(folder, kind, x, lengths, like, target="cpu"):
    listed = ", ".join(map(str, lengths))
    attributes = f"fft_type = #stablehlo<fft_type {kind}>, fft_length = array<i64: {listed}>"
    return apply(folder, "stablehlo.fft", x, attributes=attributes, like=like, target=target)


def check(folder, kind, batch, lengths, dtype=np.float32, target="cpu"):
    shape = (*batch, *lengths[:-1], lengths[-1] // 2 + 1 if kind == "IRFFT" else lengths[-1])
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    x = real if kind == "RFFT" else real + 1j * imaginary
    exact = TRANSFORMS[kind](x.astype(np.result_type(x, np.longdouble)), lengths, range(-len(lengths), 0))
    like = exact.astype(dtype if kind == "IRFFT" else np.result_type(dtype, 1j))
    found = transform(folder, kind, x, lengths, like, target)
    assert abs(found - exact).max() <= 8 * np.finfo(dtype).eps * abs(exact).max()


@pytest.mark.parametrize("kind", TRANSFORMS)
@pytest.mark.parametrize(
    ("batch", "lengths"),
    [((3,), (1,)), ((), (2,)), ((2,), (45,)), ((5,), (74,)), ((2,), (3, 8, 10)), ((), (514,))],
)
def test_every_kind(tmp_path, kind, batch, lengths):
    check(tmp_path, kind, batch, lengths)


@pytest.mark.parametrize(("kind", "length"), [("FFT", 1 << 16), ("IFFT", 389), ("RFFT", 1000), ("IRFFT", 63)])
def test_double_precision(tmp_path, kind, length):
    check(tmp_path, kind, (2,), (length,), np.float64)


def test_on_the_gpu_simulator(tmp_path):
    check(tmp_path, "RFFT", (3,), (7, 24), target="cuda-sim")


def test_an_empty_batch(tmp_path):
    assert transform(tmp_path, "RFFT", np.zeros((0, 8)), [8], np.zeros((0, 5), complex)).shape == (0, 5)


@pytest.mark.parametrize(
    ("kind", "dtype", "lengths", "message"),
    [
        ("FFT", float, [8], "FFT is not defined on f64"),
        ("FFT", complex, [4], "lengths of this FFT do not fit"),
        ("IRFFT", complex, [8], "lengths of this IRFFT do not fit"),
        ("IFFT", complex, [1, 8], "lengths of this IFFT do not fit"),
    ],
)
def test_refusals(tmp_path, kind, dtype, lengths, message):
    with pytest.raises(AssertionError, match=message):
        transform(tmp_path, kind, np.zeros(8, dtype), lengths, np.zeros(8, complex))


def test_from_hlo(tmp_path):
    text = "ENTRY e { x = f32[6] parameter(0)  ROOT y = c64[4] fft(x), fft_type=RFFT, fft_length={6} }"
    x = np.array([3, 1, 4, 1, 5, 9], np.float32)
    np.testing.assert_allclose(run(tmp_path, text, x)[0], np.fft.rfft(x), rtol=1e-6)
