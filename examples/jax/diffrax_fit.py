"""Fits a neural ODE to a damped pendulum with Equinox and Diffrax, and prints its results as JSON.

JAX_PLATFORMS=fusee python diffrax_fit.py
"""

import json
from collections.abc import Callable

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax

STEPS = 10


def pendulum(state: jax.Array) -> jax.Array:
    return jnp.stack([state[1], -jnp.sin(state[0]) - 0.2 * state[1]])


def solve(field: Callable, solver: diffrax.AbstractSolver, start: jax.Array) -> jax.Array:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda _time, state, _arguments: field(state)),
        solver,
        t0=0.0,
        t1=2.0,
        dt0=0.1,
        y0=start,
        saveat=diffrax.SaveAt(ts=jnp.linspace(0.0, 2.0, 5)),
        stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-5),
        max_steps=256,
    ).ys


@eqx.filter_value_and_grad
def loss_of(model: eqx.nn.MLP, paths: jax.Array) -> jax.Array:
    predicted = jax.vmap(lambda start: solve(model, diffrax.Tsit5(), start))(paths[:, 0])
    return jnp.mean((predicted - paths) ** 2)


def main() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # Or XLA:GPU would round to TF32.
    data_key, model_key = jax.random.split(jax.random.key(0))
    starts = jax.random.uniform(data_key, (4, 2), minval=-1, maxval=1)
    # An implicit solver, whose Newton steps factorise a matrix inside the loop.
    paths = jax.vmap(lambda start: solve(pendulum, diffrax.Kvaerno3(), start))(starts)

    model = eqx.nn.MLP(2, 2, width_size=16, depth=1, activation=jnp.tanh, key=model_key)
    rule = optax.adam(3e-2)
    state = rule.init(eqx.filter(model, eqx.is_array))

    @eqx.filter_jit
    def train(model: eqx.nn.MLP, state: optax.OptState) -> tuple[jax.Array, eqx.nn.MLP, optax.OptState]:
        loss, gradients = loss_of(model, paths)
        updates, state = rule.update(gradients, state)
        return loss, eqx.apply_updates(model, updates), state

    losses = []
    for _ in range(STEPS):
        loss, model, state = train(model, state)
        losses.append(float(loss))
    backend = jax.devices()[0].client.platform_version
    print(json.dumps({"backend": backend, "ends": paths[:, -1].tolist(), "losses": losses}))


if __name__ == "__main__":
    main()
