"""Fusions: reductions, transposes and the elementwise work around them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .common import (
    Case,
    cross_entropy,
    integers,
    normal,
    normalize,
    weight,
    workload,
)


@workload("fusion")
def short_row_sum() -> Case:
    return lambda x: x.sum(3), [normal(6400, 4, 8, 32)]


@workload("fusion")
def column_sum() -> Case:
    return lambda x: (x * x).sum(0), [normal(8192, 768)]


@workload("fusion")
def batch_norm_nchw() -> Case:
    def f(x: Any) -> Any:
        mean, var = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
        return jax.nn.relu((x - mean) * lax.rsqrt(var + 1e-5)), mean, var

    return f, [normal(16, 64, 56, 56)]


@workload("fusion")
def argmax_rows() -> Case:
    return lambda x: x.argmax(1), [normal(128, 32000)]


@workload("fusion")
def transpose_beside_reduce() -> Case:
    return lambda x: (jnp.abs(x).T, jnp.abs(x).sum(1)), [normal(2048, 1536)]


@workload("fusion")
def nchw_to_nhwc() -> Case:
    return lambda x: x.transpose(0, 2, 3, 1), [normal(16, 64, 56, 56, dtype=np.float16)]


@workload("fusion")
def softmax() -> Case:
    return jax.nn.softmax, [normal(4096, 1000)]


@workload("fusion")
def layer_norm_grad() -> Case:
    def loss(x: Any, gain: Any, upstream: Any) -> Any:
        return (normalize(x) * gain * upstream).sum()

    return jax.grad(loss, (0, 1)), [normal(2048, 768), normal(768), normal(2048, 768)]


@workload("fusion")
def gelu_bf16() -> Case:
    dtype = jnp.bfloat16
    return lambda x, b: jax.nn.gelu(x + b), [normal(2048, 3072, dtype=dtype), normal(3072, dtype=dtype)]


@workload("fusion")
def adam_update() -> Case:
    def f(p: Any, g: Any, m: Any, v: Any) -> Any:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v

    return f, [normal(1 << 20), normal(1 << 20), normal(1 << 20), np.abs(normal(1 << 20))]


@workload("fusion", x64=True)
def pairwise_forces_f64() -> Case:
    def f(x: Any) -> Any:
        d = x[:, None] - x[None]
        return (d * ((d * d).sum(-1, keepdims=True) + 1e-2) ** -1.5).sum(1)

    return f, [normal(1024, 3, dtype=np.float64)]


@workload("fusion", kilobyte=(1 << 8,), megabyte=(1 << 18,), gigabyte=(1 << 27,))
def scaled_sum(count: int) -> Case:
    return lambda x: (2.5 * x + 1, x.sum()), [np.resize(normal(4099), count)]


@workload("fusion", rows=(1,), columns=(0,))
def sharp_softmax(axis: int) -> Case:
    return lambda x: jax.nn.softmax(x, axis), [normal(1024, 2048, scale=25)]


@workload("fusion")
def log_softmax_grad() -> Case:
    return jax.grad(cross_entropy), [normal(512, 8191), integers(8191, 512)]


@workload("fusion", f32=(np.float32,), bf16=(jnp.bfloat16,))
def rms_norm_swiglu(dtype: Any) -> Case:
    def f(x: Any, gate: Any, gain: Any) -> Any:
        scale = lax.rsqrt(jnp.square(x.astype(np.float32)).mean(-1, keepdims=True) + 1e-6)
        return (x * scale).astype(dtype) * gain * jax.nn.silu(gate)

    return f, [normal(700, 2560, dtype=dtype), normal(700, 2560, dtype=dtype), normal(2560, dtype=dtype)]


@workload("fusion")
def group_norm_nhwc() -> Case:
    def f(x: Any) -> Any:
        groups = x.reshape(8, -1, 32, 8)
        centred = groups - groups.mean((1, 3), keepdims=True)
        return jax.nn.silu(centred * lax.rsqrt(jnp.square(centred).mean((1, 3), keepdims=True) + 1e-5))

    return f, [normal(8, 32, 32, 256)]


@workload("fusion")
def rotary_embedding() -> Case:
    def f(x: Any) -> Any:
        angles = jnp.arange(1024)[:, None, None] * 1e-4 ** (jnp.arange(32) / 32)
        even, odd = x[..., ::2], x[..., 1::2]
        return jnp.stack(
            [even * jnp.cos(angles) - odd * jnp.sin(angles), even * jnp.sin(angles) + odd * jnp.cos(angles)],
            -1,
        )

    return f, [normal(2, 1024, 12, 64)]


@workload("fusion", slices=(False,), rolls=(True,))
def laplacian_3d(rolls: bool) -> Case:
    def f(u: Any) -> Any:
        if rolls:
            return sum(jnp.roll(u, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * u
        inner = slice(1, -1)
        sides = [
            (inner,) * axis + (side,) + (inner,) * (2 - axis)
            for axis in range(3)
            for side in (slice(-2), slice(2, None))
        ]
        return sum(u[side] for side in sides) - 6 * u[inner, inner, inner]

    return f, [normal(128, 128, 128)]


@workload("fusion")
def rbf_sum_grad() -> Case:
    def energy(x: Any, y: Any) -> Any:
        return jnp.exp(-jnp.square(x[:, None] - y).sum(-1)).sum()

    return jax.value_and_grad(energy), [normal(2000, 3), normal(1500, 3)]


@workload("fusion")
def nbody_energy_grad() -> Case:
    return jax.grad(lambda x: lax.rsqrt(jnp.square(x[:, None] - x).sum(-1) + 0.01).sum()), [normal(2048, 3)]


@workload("fusion")
def nearest_centres() -> Case:
    return lambda x, centres: jnp.square(x[:, None] - centres).sum(-1).min(1), [
        normal(20000, 16),
        normal(50, 16),
    ]


@workload("fusion")
def image_preprocess() -> Case:
    def f(x: Any) -> Any:
        return (
            (x[:, 16:-16, -17:15:-1] / np.float32(255) - np.array([0.5, 0.4, 0.3], np.float32)) * 4
        ).transpose(0, 3, 1, 2)

    return f, [integers(256, 16, 256, 256, 3, dtype=np.uint8)]


@workload("fusion")
def unrolled_graph() -> Case:
    def f(x: Any, w: Any) -> Any:
        for step in range(100):
            x = x + jnp.tanh(x @ w) / (step + 10)
        return jnp.square(x).sum()

    return jax.grad(f, 1), [normal(8, 16), weight(16, 16)]
