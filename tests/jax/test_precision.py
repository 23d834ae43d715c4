"""A GPU rounds f32 factors just where JAX's precision allows."""

import jax
import numpy as np
import pytest
from jax import lax

Preset = lax.DotAlgorithmPreset
VALUE = 1 + 2**-7 + 2**-10 + 2**-23


@pytest.mark.parametrize(
    "precision, kept_bits",
    [
        (None, 10),
        ("high", 10),
        ("highest", 23),
        (Preset.F32_F32_F32, 23),
        (Preset.BF16_BF16_F32_X6, 23),
        (Preset.TF32_TF32_F32, 10),
        (Preset.BF16_BF16_F32, 7),
    ],
)
def test_a_dot_keeps_the_bits_that_its_precision_asks_for(precision, kept_bits):
    x = jax.device_put(np.full((256, 256), VALUE, np.float32), jax.devices("fusee_cuda_sim")[0])
    result = jax.jit(lambda x, y: lax.dot(x, y, precision=precision))(x, np.eye(256, dtype=np.float32))
    assert np.all(np.asarray(result) == 1 + sum(2.0**-bit for bit in (7, 10, 23) if bit <= kept_bits))


@pytest.mark.parametrize("precision, is_exact", [(None, False), ("highest", True)])
def test_a_convolution_keeps_its_precision(precision, is_exact):
    x = jax.device_put(np.full((1, 128, 1024), VALUE, np.float32), jax.devices("fusee_cuda_sim")[0])
    kernel = np.eye(128, dtype=np.float32)[:, :, None]
    result = jax.jit(lambda x, y: lax.conv(x, y, (1,), "VALID", precision=precision))(x, kernel)
    assert np.all(np.asarray(result) == np.float32(VALUE)) == is_exact
