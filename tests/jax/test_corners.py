"""Corners where the specification is silent, or that JAX seldom reaches, give XLA's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest


def on_both(function, device, xla, *arguments):
    return (np.asarray(jax.jit(function)(*jax.device_put(arguments, where))) for where in (device, xla))


@pytest.mark.parametrize(
    "function", [jnp.expm1, lambda z: jnp.tan(jax.lax.complex(z.imag, z.real)), jnp.tanh]
)
def test_complex_functions_at_an_unknown_angle(function, device, xla):
    sizes = [0, 1, -3] + [np.inf, -np.inf] * (function is jnp.expm1)
    z = np.array(
        [complex(size, angle) for size in sizes for angle in (np.inf, -np.inf, np.nan)], np.complex64
    )
    ours, stock = on_both(function, device, xla, z)
    np.testing.assert_array_equal(ours.view(np.float32), stock.view(np.float32))
