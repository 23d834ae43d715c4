"""Whole models."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .common import (
    Case,
    causal_attention,
    conv,
    cross_entropy,
    integers,
    max_pool,
    normal,
    normalize,
    sgd_step,
    weight,
    workload,
)


def transformer_weights(layers: Any, width: Any, vocabulary: Any, dtype: Any = np.float32) -> Any:
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    blocks = [[weight(*shape, dtype=dtype) for shape in shapes] for _ in range(layers)]
    return normal(vocabulary, width, dtype=dtype, scale=0.05), blocks


def transformer(params: Any, tokens: Any, attend: Any) -> Any:
    embedding, blocks = params
    x = embedding[tokens]
    for layer, (qkv, out, up, down) in enumerate(blocks):
        q, k, v = jnp.split((normalize(x) @ qkv).reshape(*tokens.shape, -1, 64), 3, 2)
        x = x + attend(layer, q, k, v).reshape(x.shape) @ out
        x = x + jax.nn.gelu(normalize(x) @ up) @ down
    return normalize(x) @ embedding.T


def full_attention(_: Any, q: Any, k: Any, v: Any) -> Any:
    return causal_attention(q, k, v)


@workload("model")
def gpt_train_step() -> Case:
    def loss(params: Any, tokens: Any) -> Any:
        return cross_entropy(transformer(params, tokens[:, :-1], full_attention), tokens[:, 1:])

    return sgd_step(loss), [transformer_weights(4, 128, 2048), integers(2048, 4, 257)]


@workload("model")
def gpt_decode_bf16() -> Case:
    def f(params: Any, token: Any, keys: Any, values: Any) -> Any:
        def attend(layer: Any, q: Any, k: Any, v: Any) -> Any:
            k, v = keys[layer].at[:, -1:].set(k), values[layer].at[:, -1:].set(v)
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 8
            return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)

        return transformer(params, token, attend)

    def cache() -> Any:
        return [normal(1, 256, 8, 64, dtype=jnp.bfloat16) for _ in range(6)]

    return f, [transformer_weights(6, 512, 16000, jnp.bfloat16), integers(16000, 1, 1), cache(), cache()]


@workload("model")
def resnet_inference() -> Case:
    def f(stem: Any, blocks: Any, x: Any) -> Any:
        x = max_pool(jax.nn.relu(conv(x, stem, stride=2)))
        for first, second, skip, gain in blocks:
            stride = first.shape[3] // first.shape[2]
            y = conv(jax.nn.relu(conv(x, first, stride) * gain), second)
            x = jax.nn.relu(y * gain + (x if stride == 1 else conv(x, skip, stride)))
        return x.mean((1, 2))

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [
        [weight(3, 3, a, b), weight(3, 3, b, b), weight(1, 1, a, b), normal(b)] for a, b in pairwise(widths)
    ]
    return f, [weight(7, 7, 3, 64), blocks, normal(1, 224, 224, 3)]


@workload("model")
def cnn_train_step() -> Case:
    def loss(params: Any, x: Any, labels: Any) -> Any:
        for w in params[:2]:
            x = max_pool(jax.nn.relu(conv(x, w)))
        return cross_entropy(jax.nn.relu(x.reshape(len(x), -1) @ params[2]) @ params[3], labels)

    params = [weight(3, 3, 1, 32), weight(3, 3, 32, 64), weight(3136, 128), weight(128, 10)]
    return sgd_step(loss), [params, normal(32, 28, 28, 1), integers(10, 32)]


@workload("model")
def graph_net_train_step() -> Case:
    def loss(params: Any, x: Any, senders: Any, receivers: Any, labels: Any) -> Any:
        for w in params[:2]:
            x = jax.nn.relu(jax.ops.segment_sum(x[senders], receivers, len(x)) / 8 @ w + x)
        return cross_entropy(x @ params[2], labels)

    params = [weight(64, 64), weight(64, 64), weight(64, 7)]
    edges = [integers(10000, 80000), integers(10000, 80000)]
    return sgd_step(loss), [params, normal(10000, 64), *edges, integers(7, 10000)]
