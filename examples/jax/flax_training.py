"""Trains a small convolutional classifier with Flax and Optax, and prints its results as JSON.

JAX_PLATFORMS=fusee python flax_training.py
"""

import json

import jax
import jax.numpy as jnp
import optax
from flax import nnx

CLASSES, SIDE, BATCH, STEPS = 4, 8, 16, 20


class Classifier(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.convolution = nnx.Conv(1, 8, (3, 3), use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(8, momentum=0.8, rngs=rngs)
        self.hidden = nnx.Linear(8 * (SIDE // 2) ** 2, 32, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)
        self.output = nnx.Linear(32, CLASSES, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = nnx.max_pool(nnx.relu(self.norm(self.convolution(images))), (2, 2), (2, 2))
        return self.output(self.dropout(nnx.gelu(self.hidden(x.reshape(len(x), -1)))))


@jax.jit
def draw_batch(step: int) -> tuple[jax.Array, jax.Array]:
    """Noisy copies of one pattern for each class."""
    patterns = jax.random.normal(jax.random.key(0), (CLASSES, SIDE, SIDE, 1))
    label_key, noise_key = jax.random.split(jax.random.fold_in(jax.random.key(1), step))
    labels = jax.random.randint(label_key, (BATCH,), 0, CLASSES)
    return patterns[labels] + jax.random.normal(noise_key, (BATCH, SIDE, SIDE, 1)), labels


@nnx.jit
def train(model: Classifier, optimizer: nnx.Optimizer, images: jax.Array, labels: jax.Array) -> jax.Array:
    def loss_of(model: Classifier) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


def main() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # Or XLA:GPU would round to TF32.
    model = Classifier(nnx.Rngs(0))
    rule = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(optax.cosine_decay_schedule(1e-2, STEPS)))
    optimizer = nnx.Optimizer(model, rule, wrt=nnx.Param)
    losses = [float(train(model, optimizer, *draw_batch(step))) for step in range(STEPS)]

    model.eval()
    images, labels = draw_batch(STEPS)
    accuracy = float(jnp.mean(model(images).argmax(axis=1) == labels))
    backend = jax.devices()[0].client.platform_version
    print(json.dumps({"backend": backend, "losses": losses, "accuracy": accuracy}))


if __name__ == "__main__":
    main()
