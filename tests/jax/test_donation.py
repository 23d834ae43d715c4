"""Results in the memory of donated parameters."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def adam(p, m, v):
    g = p * 0.5
    m, v = 0.75 * m + g, 0.5 * v + g * g
    return p - m * (v + 1), m, v


def branch(x, y, _):
    return (lax.cond(y[0, 0] > 0, lambda: x.at[1].set(y[2]), lambda: x),)


def reread(x, y, z):
    first = x + y
    return first, first.T.reshape(x.shape) * z, (first.reshape(-1) * 3).reshape(x.shape)


# Each with how many of its results must share memory with a parameter.
PROGRAMS = {
    "update": (lambda x, y, z: (x.at[3].set(y[0]),), 1),
    "update from itself": (
        lambda x, y, z: (lax.dynamic_update_slice(x, x[:9], (abs(y[0, 0]).astype(int), 0)),),
        1,
    ),
    "shift": (lambda x, y, z: (x.at[1:].set(x[:-1]),), 0),
    "scatter": (lambda x, y, z: (x.at[jnp.array([0, 2, 0])].add(y[:3]),), 1),
    "loop": (lambda x, y, z: (lax.fori_loop(0, 5, lambda i, s: jnp.cumsum(s[::-1], 0) % 7 + y, x),), 1),
    "branch": (branch, 1),
    "optimiser": (adam, 3),
    "exchange": (lambda x, y, z: (y, z, x), 2),
    "reverse": (lambda x, y, z: (x[::-1] + y[:, ::-1] + z[::-1],), 0),
    "both read both": (lambda x, y, z: (x + y, x - y, x * y), 2),
    "read after update": (lambda x, y, z: (lambda u: (u, jnp.cumsum(u, 0) + x))(x.at[0].set(9)), 1),
    "reread": (reread, 1),
    "normalise": (lambda x, y, z: (x - x.max(1, keepdims=True), y - y.sum()), 0),
}


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("name", PROGRAMS)
def test_donating_changes_no_result(device, name):
    function, fewest_shared = PROGRAMS[name]
    inputs = np.random.default_rng(2).integers(-9, 10, (3, 37, 67)).astype(np.float32)
    wanted = jax.jit(function)(*inputs)
    compiled = jax.jit(function, donate_argnums=(0, 1, 2), keep_unused=True).lower(*inputs).compile()
    assert compiled.memory_analysis().alias_size_in_bytes >= fewest_shared * inputs[0].nbytes
    for has_views in [False, True]:  # NumPy's view of an array keeps it from being donated.
        arrays = [jnp.array(part) for part in inputs]
        views = [np.asarray(array) for array in arrays if has_views]
        np.testing.assert_array_equal(compiled(*arrays), wanted)
        np.testing.assert_array_equal(views, inputs[: len(views)] if views else [])


def test_a_cache_is_updated_where_it_lies():
    step = jax.jit(lambda cache, at: cache.at[at].set(cache[at - 1] + 1), donate_argnums=0)
    cache = jnp.zeros((64, 1000)) + 1
    address = cache.unsafe_buffer_pointer()
    for at in range(1, 4):
        cache = step(cache, at)
    assert cache.unsafe_buffer_pointer() == address
    assert cache[:5, 999].tolist() == [1, 2, 3, 4, 1]


def test_one_array_may_be_donated_and_also_read(device):
    x = jnp.arange(5000.0) + 1
    got = jax.jit(lambda donated, read: donated * 2 + read[::-1], donate_argnums=0)(x, x)
    np.testing.assert_array_equal(got, np.arange(5000) + 5002)


# On square matrices of integers, whose results are exact in any order.
STEPS = [
    lambda a, b: a,
    lambda a, b: a * 3 - b,
    lambda a, b: a.T + b,
    lambda a, b: a @ b,
    lambda a, b: a[::-1] + a[0, 0],
    lambda a, b: a - b.sum(0),
    lambda a, b: a + b.max(1, keepdims=True),
    lambda a, b: jnp.cumsum(a, 0),
    lambda a, b: jnp.sort(a, 1),
    lambda a, b: jnp.concatenate([a[2:], b[:2]]),
    lambda a, b: a[b[0] % 4],
    lambda a, b: a.at[1].set(b[2]),
    lambda a, b: a.at[b[0] % 5].add(b),
    lambda a, b: lax.cond(a[0, 0] % 2, lambda: b, lambda: a.T + b),
    lambda a, b: lax.fori_loop(0, a[0, 1] % 3, lambda _, pair: (pair[1] + a, pair[0].T), (a, b))[0],
    lambda a, b: lax.scan(lambda total, row: (total + row, total), b[0], a)[1],
]


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize("seed", range(12))
def test_donating_changes_no_random_program(device, seed):
    def program(*inputs):
        draw, values = random.Random(seed), list(inputs)
        for step in draw.choices(STEPS, k=4):
            values.append(step(*draw.choices(values, k=2)))
        return [values[-1], *draw.choices(values, k=2)]

    size = [5, 17, 33][seed % 3]
    inputs = np.random.default_rng(seed).integers(0, 99, (3, size, size), np.int32)
    got = jax.jit(program, donate_argnums=(0, 1, 2))(*map(jnp.array, inputs))
    np.testing.assert_array_equal(got, jax.jit(program)(*inputs))
