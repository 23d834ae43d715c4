"""Trains a small convolutional classifier with Flax and Optax, and prints its results as JSON.

JAX_PLATFORMS=fusee python flax_training.py
"""

import functools
import json

import jax
import jax.numpy as jnp
import optax
from flax import linen

CLASSES, SIDE, BATCH, STEPS = 4, 8, 16, 20


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, images: jax.Array, is_training: bool) -> jax.Array:
        x = linen.Conv(8, (3, 3), use_bias=False)(images)
        x = linen.BatchNorm(use_running_average=not is_training, momentum=0.8)(x)
        x = linen.max_pool(linen.relu(x), (2, 2), (2, 2))
        x = linen.gelu(linen.Dense(32)(x.reshape(len(x), -1)))
        return linen.Dense(CLASSES)(linen.Dropout(0.1, deterministic=not is_training)(x))


MODEL = Classifier()
RULE = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(1e-2, STEPS)))


@jax.jit
def draw_batch(step: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Noisy copies of one pattern for each class, their labels, and a key for dropout."""
    patterns = jax.random.normal(jax.random.key(0), (CLASSES, SIDE, SIDE, 1))
    label_key, noise_key, dropout_key = jax.random.split(jax.random.fold_in(jax.random.key(1), step), 3)
    labels = jax.random.randint(label_key, (BATCH,), 0, CLASSES)
    return patterns[labels] + jax.random.normal(noise_key, (BATCH, SIDE, SIDE, 1)), labels, dropout_key


@functools.partial(jax.jit, donate_argnums=(0, 1))
def train(variables: dict, state: optax.OptState, batch: tuple) -> tuple[dict, optax.OptState, jax.Array]:
    images, labels, key = batch

    def loss_of(weights: dict) -> tuple[jax.Array, dict]:
        logits, statistics = MODEL.apply(
            variables | {"params": weights}, images, True, rngs={"dropout": key}, mutable="batch_stats"
        )
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), statistics

    (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(variables["params"])
    updates, state = RULE.update(gradients, state, variables["params"])
    return statistics | {"params": optax.apply_updates(variables["params"], updates)}, state, loss


def main() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # Or XLA:GPU would round to TF32.
    images, labels, _ = draw_batch(STEPS)
    variables = MODEL.init(jax.random.key(0), images, False)
    state = RULE.init(variables["params"])
    losses = []
    for step in range(STEPS):
        variables, state, loss = train(variables, state, draw_batch(step))
        losses.append(float(loss))

    accuracy = float(jnp.mean(MODEL.apply(variables, images, False).argmax(axis=1) == labels))
    backend = jax.devices()[0].client.platform_version
    print(json.dumps({"backend": backend, "losses": losses, "accuracy": accuracy}))


if __name__ == "__main__":
    main()
