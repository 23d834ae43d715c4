"""Batches of small factorisations, and Fourier transforms."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from .common import (
    Case,
    normal,
    workload,
)


def definite(size: int, dtype: Any) -> Any:
    factors = normal(10000, size, size, dtype=dtype)
    return factors @ factors.mT + size * np.eye(size, dtype=dtype)


@workload("algebra", **{"3x3": (3, np.float32), "8x8": (8, np.float64)})
def solve(size: int, dtype: Any) -> Case:
    return jnp.linalg.solve, [definite(size, dtype), normal(10000, size, 1, dtype=dtype)]


@workload("algebra", **{"4x4": (4, np.float32), "6x6": (6, np.float64)})
def inverse(size: int, dtype: Any) -> Case:
    return jnp.linalg.inv, [definite(size, dtype)]


@workload("algebra", **{"3x3": (3, np.float64), "8x8": (8, np.float32)})
def cholesky(size: int, dtype: Any) -> Case:
    return jnp.linalg.cholesky, [definite(size, dtype)]


@workload(
    "algebra", rows=((512, 1024), 1), long=((1 << 18,), 1), square=((512, 512), 2), cube=((60, 60, 60), 3)
)
def fft(shape: tuple[int, ...], rank: int) -> Case:
    return lambda x: jnp.fft.fftn(x, axes=range(-rank, 0)), [normal(*shape) + 1j * normal(*shape)]


@workload("algebra")
def spectral_filter() -> Case:
    return lambda x, gains: jnp.fft.irfft(jnp.fft.rfft(x) * gains), [normal(2000, 400), normal(201)]
