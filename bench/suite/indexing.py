"""Data movement, ordering and randomness."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .common import (
    Case,
    integers,
    max_pool,
    normal,
    workload,
)


@workload("indexing")
def sort_million() -> Case:
    return jnp.sort, [normal(1 << 20)]


@workload("indexing")
def top_k() -> Case:
    return lambda x: lax.top_k(x, 40), [normal(16, 50257)]


@workload("indexing")
def cumsum_rows() -> Case:
    return lambda x: x.cumsum(1), [normal(256, 8192)]


@workload("indexing")
def embedding_bag() -> Case:
    return lambda table, ids: table[ids].sum(1), [normal(50000, 64), integers(50000, 2048, 32)]


@workload("indexing")
def segment_sum() -> Case:
    return lambda x, ids: jax.ops.segment_sum(x, ids, 4096), [normal(100000, 32), integers(4096, 100000)]


@workload("indexing")
def max_pool_grad() -> Case:
    return jax.grad(lambda x: (max_pool(x) ** 2).sum()), [normal(16, 64, 64, 32)]


@workload("indexing")
def random_normal() -> Case:
    return lambda seed: jax.random.normal(jax.random.key(seed), (1 << 20,)), [np.int32(7)]


@workload("indexing", rows=(1,), columns=(0,))
def argsort(axis: int) -> Case:
    return lambda x: jnp.argsort(x, axis), [normal(500, 700)]


@workload("indexing")
def median_of_nine() -> Case:
    return lambda x: jnp.median(x, 1), [normal(100000, 9)]


@workload("indexing", columns=((4096, 512), 0), long=((1 << 21,), 0), middle=((64, 300, 100), 1))
def cumsum(shape: tuple[int, ...], axis: int) -> Case:
    return lambda x: x.cumsum(axis), [np.abs(normal(*shape))]


@workload("indexing")
def associative_scan() -> Case:
    def f(decays: Any, inputs: Any) -> Any:
        return lax.associative_scan(
            lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jax.nn.sigmoid(decays), inputs)
        )[1]

    return f, [normal(2048, 256), normal(2048, 256)]


@workload("indexing")
def histogram() -> Case:
    return lambda x: jnp.histogram(x, np.linspace(-4, 4, 101, dtype=np.float32))[0], [normal(1 << 20)]


@workload("indexing")
def bincount() -> Case:
    return lambda x: jnp.bincount(x, length=256), [integers(256, 1 << 21)]


@workload("indexing")
def interpolate() -> Case:
    return jnp.interp, [normal(500000), np.linspace(-4, 4, 1000, dtype=np.float32), normal(1000)]


@workload("indexing")
def embedding_grad() -> Case:
    return jax.grad(lambda table, ids: jnp.tanh(table[ids]).sum()), [
        normal(20000, 128),
        integers(20000, 64, 128),
    ]


@workload("indexing")
def average_pool() -> Case:
    return lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") / 9, [
        normal(8, 56, 56, 128)
    ]


@workload("indexing")
def dropout() -> Case:
    return lambda seed, x: jnp.where(jax.random.bernoulli(jax.random.key(seed), 0.9, x.shape), x / 0.9, 0), [
        np.int32(7),
        normal(1024, 1024),
    ]


@workload("indexing")
def permutation() -> Case:
    return lambda seed: jax.random.permutation(jax.random.key(seed), 100000), [np.int32(7)]
