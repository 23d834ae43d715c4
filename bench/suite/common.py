"""The table of workloads, and what several of them use."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Case = tuple[Callable[..., Any], list[Any]]  # A function and its NumPy arguments.


class Workload(NamedTuple):
    group: str
    build: Callable[[], Case]
    x64: bool


WORKLOADS: dict[str, Workload] = {}
NHWC = ("NHWC", "HWIO", "NHWC")
rng = np.random.default_rng(0)  # Each workload is built in a new process.


def workload(group: str, x64: Any = False, **variants: tuple[Any, ...]) -> Callable[[Any], None]:
    """Registers a function, or one workload for each variant, which gives its arguments."""

    def register(build: Callable[..., Case]) -> None:
        for name, arguments in variants.items() or [("", ())]:
            is_wide = x64 or any(argument is np.float64 for argument in arguments)
            WORKLOADS[f"{build.__name__}_{name}".rstrip("_")] = Workload(
                group, partial(build, *arguments), is_wide
            )

    return register


def normal(*shape: Any, dtype: Any = np.float32, scale: Any = 1.0) -> Any:
    return (rng.standard_normal(shape) * scale).astype(dtype)


def weight(*shape: Any, dtype: Any = np.float32) -> Any:
    return normal(*shape, dtype=dtype, scale=np.prod(shape[:-1]) ** -0.5)


def integers(high: Any, *shape: Any, dtype: Any = np.int32) -> Any:
    return rng.integers(0, high, shape).astype(dtype)


def conv(x: Any, w: Any, stride: Any = 1, groups: Any = 1, layout: Any = NHWC) -> Any:
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def max_pool(x: Any) -> Any:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def normalize(x: Any) -> Any:
    centered = x - x.mean(-1, keepdims=True)
    return centered * lax.rsqrt((centered**2).mean(-1, keepdims=True) + 1e-5)


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -1e30)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)


def sgd_step(loss: Any) -> Any:
    def step(params: Any, *batch: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(params, *batch)
        return value, grads, jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)

    return step
