"""Loops over small state, as in simulation and inference."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .common import (
    Case,
    conv,
    normal,
    weight,
    workload,
)


@workload("loop", x64=True)
def rk4_oscillator() -> Case:
    def field(y: Any) -> Any:
        return jnp.stack([y[1], 0.5 * (1 - y[0] ** 2) * y[1] - y[0]])

    def step(y: Any, _: Any, h: Any = 1e-3) -> Any:
        a = field(y)
        b = field(y + h / 2 * a)
        c = field(y + h / 2 * b)
        y = y + h / 6 * (a + 2 * b + 2 * c + field(y + h * c))
        return y, y

    return lambda y: lax.scan(step, y, length=20000)[1], [np.array([2.0, 0.0])]


@workload("loop")
def hmm_forward() -> Case:
    def f(transition: Any, emissions: Any) -> Any:
        def step(alpha: Any, emission: Any) -> Any:
            alpha = jax.nn.logsumexp(alpha[:, None] + transition, 0) + emission
            return alpha - alpha.max(), alpha.max()

        return lax.scan(step, jnp.zeros(16), emissions)[1].sum()

    return f, [normal(16, 16), normal(5000, 16)]


@workload("loop")
def gru_grad() -> Case:
    def loss(w: Any, xs: Any) -> Any:
        def step(h: Any, x: Any) -> Any:
            reset, update = jnp.split(jax.nn.sigmoid(jnp.concatenate([x, h], 1) @ w[0]), 2, 1)
            h = update * h + (1 - update) * jnp.tanh(jnp.concatenate([x, reset * h], 1) @ w[1])
            return h, h

        return (lax.scan(step, jnp.zeros((8, 64)), xs)[1] ** 2).mean()

    return jax.grad(loss), [[weight(96, 128), weight(96, 64)], normal(256, 8, 32)]


@workload("loop")
def leapfrog_logistic() -> Case:
    def f(x: Any, y: Any, q: Any) -> Any:
        force = jax.grad(lambda q: jax.nn.log_sigmoid(y * (x @ q)).sum() - q @ q / 2)

        def step(_: Any, state: Any) -> Any:
            q, p = state
            p = p + 1e-3 * force(q)
            return q + 1e-3 * p, p

        return lax.fori_loop(0, 500, step, (q, jnp.zeros_like(q)))

    return f, [normal(1000, 25), np.sign(normal(1000)), normal(25, scale=0.1)]


@workload("loop")
def heat_stencil() -> Case:
    def step(_: Any, u: Any) -> Any:
        inner = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.25 * inner)

    return lambda u: lax.fori_loop(0, 100, step, u), [normal(512, 512)]


@workload(
    "loop",
    **{
        f"{size}_{kind.__name__}": (size, kind)
        for size, kind in [
            (1, np.float32),
            (3, np.float64),
            (8, np.float32),
            (17, np.float64),
            (64, np.float32),
        ]
    },
)
def ode_grad(size: int, dtype: Any) -> Case:
    def loss(w: Any, y: Any) -> Any:
        def step(y: Any, _: Any) -> Any:
            middle = y + 0.005 * jnp.tanh(w @ y - y)
            return y + 0.01 * jnp.tanh(w @ middle - middle), None

        return jnp.square(lax.scan(step, y, length=1000)[0]).sum()

    return jax.grad(loss), [
        weight(
            size,
            size,
            dtype=dtype,
        )
        / 2,
        normal(size, dtype=dtype),
    ]


@workload("loop", small=(4, np.float64), large=(24, np.float32))
def kalman_grad(size: int, dtype: Any) -> Case:
    def loss(transition: Any, observations: Any) -> Any:
        def step(state: Any, seen: Any) -> Any:
            mean, spread = (
                transition @ state[0],
                transition @ state[1] @ transition.T + jnp.eye(size, dtype=dtype),
            )
            total = spread[:2, :2] + jnp.eye(2, dtype=dtype)
            gain = jnp.linalg.solve(total, spread[:2]).T
            return (mean + gain @ (seen - mean[:2]), spread - gain @ spread[:2]), jnp.square(
                seen - mean[:2]
            ).sum()

        return lax.scan(step, (jnp.zeros(size, dtype), jnp.eye(size, dtype=dtype)), observations)[1].sum()

    return jax.grad(loss), [weight(size, size, dtype=dtype) / 2, normal(500, 2, dtype=dtype)]


@workload("loop", short=(250,), long=(1000,))
def row_update_grad(length: int) -> Case:
    def loss(table: Any) -> Any:
        return lax.fori_loop(
            1, length, lambda at, rows: rows.at[at].add(0.5 * jnp.tanh(rows[at - 1])), table
        ).sum()

    return jax.grad(loss), [normal(length, 64)]


@workload("loop")
def conv_in_loop() -> Case:
    return lambda x, w: lax.fori_loop(0, 30, lambda _, x: x + 0.1 * jnp.tanh(conv(x, w)), x), [
        normal(1, 48, 48, 16),
        weight(3, 3, 16, 16),
    ]


@workload("loop")
def vmapped_chains() -> Case:
    def chain(q: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            p = state[1] - 0.01 * (state[0] + jnp.sin(state[0]).mean())
            return state[0] + 0.01 * p, p

        return lax.fori_loop(0, 500, step, (q, jnp.zeros_like(q)))

    return jax.vmap(chain), [normal(256, 10)]


@workload("loop", x64=True)
def vmapped_newton() -> Case:
    def solve(mean: Any) -> Any:
        def error(angle: Any) -> Any:
            return angle - 0.7 * jnp.sin(angle) - mean

        return lax.while_loop(
            lambda e: abs(error(e)) > 1e-13,
            lambda e: e - error(e) / (1 - 0.7 * jnp.cos(e)),
            jnp.sign(mean) * np.pi,
        )

    return jax.vmap(solve), [np.linspace(-3, 3, 100000)]


@workload("loop", x64=True)
def conjugate_gradients() -> Case:
    def operator(u: Any) -> Any:
        return 4.1 * u - sum(jnp.roll(u, shift, axis) for axis in range(2) for shift in (1, -1))

    return lambda b: jax.scipy.sparse.linalg.cg(operator, b, tol=0, maxiter=50)[0], [
        normal(200, 200, dtype=np.float64)
    ]
