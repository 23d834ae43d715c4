"""Contractions: dots and convolutions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .common import (
    Case,
    causal_attention,
    conv,
    integers,
    normal,
    weight,
    workload,
)


@workload("contraction")
def matmul_1024() -> Case:
    return jnp.matmul, [normal(1024, 1024), weight(1024, 1024)]


@workload("contraction")
def dense_transposed_odd() -> Case:
    return lambda a, b, c: jax.nn.relu(a.T @ b + c), [normal(515, 301), weight(515, 777), normal(777)]


@workload("contraction")
def matvec_bf16() -> Case:
    return jnp.matmul, [normal(1, 2048, dtype=jnp.bfloat16), weight(2048, 8192, dtype=jnp.bfloat16)]


@workload("contraction")
def matmul_int8() -> Case:
    def f(a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, preferred_element_type=jnp.int32)

    return f, [integers(127, 256, 1024, dtype=np.int8), integers(127, 1024, 1024, dtype=np.int8) - 64]


@workload("contraction", x64=True)
def small_batched_f64() -> Case:
    return jnp.matmul, [normal(8192, 6, 6, dtype=np.float64), normal(8192, 6, 6, dtype=np.float64)]


@workload("contraction")
def three_reduction_dims() -> Case:
    return lambda a, b: jnp.einsum("imjk,kjni->mn", a, b), [normal(7, 250, 9, 20), normal(20, 9, 260, 7)]


@workload("contraction")
def conv3x3_nchw() -> Case:
    layout = ("NCHW", "OIHW", "NCHW")
    return lambda x, w: conv(x, w, layout=layout), [normal(4, 64, 56, 56), normal(64, 64, 3, 3, scale=0.04)]


@workload("contraction")
def depthwise_conv() -> Case:
    return lambda x, w: conv(x, w, groups=144), [normal(4, 56, 56, 144), weight(3, 3, 1, 144)]


@workload("contraction")
def strided_conv_grad() -> Case:
    def loss(x: Any, w: Any) -> Any:
        return (conv(x, w, stride=2) ** 2).sum()

    return jax.grad(loss, (0, 1)), [normal(8, 32, 32, 64), weight(3, 3, 64, 128)]


@workload("contraction")
def attention_1024() -> Case:
    return causal_attention, [normal(1, 1024, 8, 64) for _ in range(3)]


@workload("contraction")
def sharp_attention() -> Case:
    return causal_attention, [normal(2, 512, 4, 64, scale=scale) for scale in (5, 5, 1)]


@workload("contraction")
def attention_grad() -> Case:
    return jax.grad(lambda *arrays: jnp.square(causal_attention(*arrays)).sum(), (0, 1, 2)), [
        normal(2, 384, 4, 64) for _ in range(3)
    ]


@workload("contraction")
def captured_weights() -> Case:
    first, second = weight(1024, 2048), weight(2048, 1000)
    return lambda x: jax.nn.relu(x @ first) @ second, [normal(32, 1024)]


@workload("contraction")
def int4_weights() -> Case:
    return lambda x, w, scales: x @ (w.astype(np.float32) * scales), [
        normal(2, 2048),
        integers(8, 2048, 2048, dtype=jnp.int4),
        normal(2048),
    ]


@workload("contraction")
def transposed_conv() -> Case:
    return lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"), [
        normal(4, 32, 32, 64),
        weight(4, 4, 64, 32),
    ]


@workload("contraction")
def long_filter() -> Case:
    return lambda x, taps: jnp.convolve(x, taps, "same"), [normal(200000), normal(129)]


@workload("contraction")
def bilinear_resize() -> Case:
    return lambda x: jax.image.resize(x, (4, 300, 300, 3), "bilinear"), [normal(4, 200, 200, 3)]
