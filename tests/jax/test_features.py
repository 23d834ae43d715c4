"""What JAX users commonly write gives XLA's results. Each function takes a 6x8 matrix."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.experimental import checkify, sparse
from jax.scipy import special, stats

FEATURES: list[Callable] = []
MATRIX = np.random.default_rng(0).normal(size=(6, 8)).astype(np.float32)


def feature(function):
    FEATURES.append(function)
    return function


def network(x):
    return jnp.sum(jax.nn.gelu(x @ x.T) * jax.nn.log_softmax(x[:, :6]))


@feature
def derivatives(x):
    per_row = jax.vmap(jax.grad(lambda row: network(x * row)))(x)
    return jax.value_and_grad(jax.checkpoint(network))(x), per_row, jax.hessian(special.logsumexp)(x[0])


@feature
def scans(x):
    def recurrence(x):
        return lax.scan(lambda state, row: (jnp.tanh(state + row), state.sum()), x[0], x, reverse=True)[1]

    return jax.jacrev(recurrence)(x), lax.associative_scan(jnp.maximum, x), jnp.cumsum(x, 1)


@feature
def batched_control_flow(x):
    def halvings(value):
        _, count = lax.while_loop(lambda s: s[0] > 0.01, lambda s: (s[0] / 2, s[1] + 1), (abs(value), 0))
        return lax.switch(count % 3, [jnp.sin, jnp.cos, jnp.negative], value)

    return jax.vmap(halvings)(x[0]), lax.map(halvings, x[1])


@feature
def random_numbers(x):
    keys = random.split(random.key(3), 4)
    return (
        random.normal(keys[0], x.shape),
        random.permutation(keys[1], x),
        random.categorical(keys[2], x),
        random.gamma(keys[3], 1 + abs(x[0])),
    )


@feature
def indexing_and_sorting(x):
    order = jnp.argsort(x[0])
    return (
        x.at[order[:3] % 6, 1::2].add(1),
        jax.grad(lambda x: jnp.median(x, axis=1).sum())(x),
        lax.top_k(x, 3),
        jnp.searchsorted(jnp.sort(x[1]), x),
        jnp.unique(jnp.round(x), size=5),
    )


@feature
def special_functions(x):
    positive = abs(x) + 0.5
    gradient = jax.grad(lambda x: special.gammaln(x).sum())(positive)
    return special.gammaln(positive), gradient, special.erfinv(jnp.tanh(x / 2)), stats.norm.logcdf(x)


@feature
def pooled_convolution_gradient(x):
    def pooled(image, weights):
        y = lax.conv(image[None, None], weights[None, None], (1, 1), "SAME")
        return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), "SAME").sum()

    return jax.grad(pooled, (0, 1))(x, x[:3, :3])


@feature
def complex_and_narrow_types(x):
    return jnp.exp(x + 1j * x[::-1]) @ x.T, x.astype(jnp.bfloat16), x.astype(jnp.int4), x.view(jnp.uint8)


@feature
def sparse_products(x):
    matrix = sparse.BCOO.fromdense(jnp.where(x > 0.5, x, 0), nse=20)
    return matrix @ x.T, matrix.T.todense()


@feature
def checked_errors(x):
    error, value = checkify.checkify(jnp.log, errors=checkify.float_checks)(x)
    return list(error._pred.values()), value


@pytest.mark.parametrize("function", FEATURES)
def test_agrees_with_xla(function, device, xla):
    ours, stock = (jax.jit(function)(jax.device_put(MATRIX, where)) for where in (device, xla))
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(stock), strict=True):
        assert (actual.device, actual.dtype) == (device, expected.dtype)
        actual, expected = (np.asarray(side).astype(np.complex128) for side in (actual, expected))
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


def test_double_precision(device):
    with jax.enable_x64(True):
        x = np.linspace(-0.9, 2.0, 101)
        np.testing.assert_allclose(jnp.log1p(x), np.log1p(x), rtol=1e-15)
        assert jnp.arange(3).dot(np.full(3, 2**40)) == 3 * 2**40


def test_an_exported_function_runs(device):
    exported = jax.export.export(jax.jit(jnp.cumsum))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    )
    assert exported.call(np.arange(5, dtype=np.int32)).tolist() == [0, 1, 3, 6, 10]
