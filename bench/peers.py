#!/usr/bin/env python3
"""Times contractions on fusee, through JAX, beside PyTorch and the processor's multiply-add peak.

    peers.py [NAME...]

Needs torch and a C compiler. Each time is the best of several rounds' medians, as the peak is a best too.
A ratio is PyTorch's time over fusee's, so higher is better.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

os.environ["JAX_PLATFORMS"] = "fusee"

import jax
import jax.numpy as jnp
import numpy as np
import torch
from agreement import agree
from jax import lax

ROUNDS, ROUND_SECONDS, SETTLE_SECONDS = 5, 0.05, 0.03


class Case(NamedTuple):
    ours: Callable[..., jax.Array]
    theirs: Callable[..., Any]
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    products: int = 0  # Only where arithmetic is the limit.


def product(size: int, dtype: str = "float32", formula: str = "mk,kn") -> Case:
    functions = (partial(library.einsum, f"{formula}->mn") for library in (jnp, torch))
    return Case(next(functions), next(functions), [(size, size)] * 2, dtype, size**3)


def convolution(layout: str, batch: int, side: int, channels: int, groups: int = 1) -> Case:
    """3x3. PyTorch sees channels-last arrays as strided views, for which it has kernels of their own."""
    ours = partial(
        lax.conv_general_dilated,
        window_strides=(1, 1),
        padding="SAME",
        dimension_numbers=(layout, "OIHW" if layout == "NCHW" else "HWIO", layout),
        feature_group_count=groups,
    )
    theirs = partial(torch.nn.functional.conv2d, padding=1, groups=groups)
    products = batch * side**2 * channels**2 * 9 if groups == 1 else 0
    if layout == "NCHW":
        shapes = [(batch, channels, side, side), (channels, channels // groups, 3, 3)]
        return Case(ours, theirs, list(shapes), products=products)
    return Case(
        ours,
        lambda x, w: theirs(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)).permute(0, 2, 3, 1),
        [(batch, side, side, channels), (3, 3, channels // groups, channels)],
        products=products,
    )


def attention(is_causal: bool) -> Case:
    def theirs(*arrays: Any) -> Any:
        by_head = (array.transpose(1, 2) for array in arrays)
        return torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=is_causal).transpose(1, 2)

    return Case(partial(jax.nn.dot_product_attention, is_causal=is_causal), theirs, [(1, 1024, 8, 64)] * 3)


CASES = {
    "matmul_1024": product(1024),
    "matmul_2000": product(2000),
    "matmul_2048": product(2048),
    "matmul_2048_left_transposed": product(2048, formula="km,kn"),
    "matmul_2048_right_transposed": product(2048, formula="mk,nk"),
    "matmul_4096": product(4096),
    "matmul_1024_f64": product(1024, "float64"),
    "matmul_2048_f64": product(2048, "float64"),
    "matvec_bf16": Case(jnp.matmul, torch.matmul, [(1, 2048), (2048, 8192)], "bfloat16"),
    "small_batched_f64": Case(jnp.matmul, torch.matmul, [(8192, 6, 6)] * 2, "float64"),
    "conv3x3_nchw": convolution("NCHW", 4, 56, 64),
    "conv3x3_nchw_14": convolution("NCHW", 8, 14, 256),
    "conv3x3_nhwc": convolution("NHWC", 4, 56, 64),
    "conv3x3_nhwc_14": convolution("NHWC", 8, 14, 256),
    "conv3x3_nhwc_7": convolution("NHWC", 8, 7, 512),
    "depthwise_conv": convolution("NHWC", 4, 56, 144, groups=144),
    "attention_1024": attention(is_causal=True),
    "attention_1024_unmasked": attention(is_causal=False),
}


def measure_peak() -> float:
    """GFLOP/s in f32, with all processors at work."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), Path(folder, "peak")
        subprocess.run(
            ["cc", "-O2", "-march=native", "-ffp-contract=fast", source, "-o", program], check=True
        )
        runs = [
            subprocess.Popen(["taskset", "-c", str(processor), program], stdout=subprocess.PIPE)
            for processor in os.sched_getaffinity(0)
        ]
        return sum(float(run.communicate()[0]) for run in runs)


def seconds_for(call: Callable[[], Any]) -> float:
    time.sleep(SETTLE_SECONDS)  # The other side's threads stop spinning.
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case: Case) -> list[float]:
    """fusee's seconds, then PyTorch's."""
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape) for shape in case.shapes]
    ours = partial(jax.jit(case.ours), *(jnp.asarray(array, case.dtype) for array in inputs))
    theirs = partial(case.theirs, *(torch.tensor(array).to(getattr(torch, case.dtype)) for array in inputs))
    if not agree(theirs().double().numpy().astype(jnp.dtype(case.dtype)), np.asarray(ours())):
        sys.exit("the results differ")
    rounds = [(seconds_for(lambda: ours().block_until_ready()), seconds_for(theirs)) for _ in range(ROUNDS)]
    return [min(side) for side in zip(*rounds, strict=True)]


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    peak = measure_peak()
    print(f"peak {peak:.0f} GFLOP/s in f32\n{'ms':30}{'fusee':>9}{'PyTorch':>9}{'ratio':>7}  of peak")
    for name in sys.argv[1:] or CASES:
        case = CASES[name]
        ours, theirs = measure(case)
        share = 2e-9 * case.products / ours / peak * np.dtype(jnp.dtype(case.dtype)).itemsize / 4
        print(
            f"{name:30}{ours * 1e3:9.3f}{theirs * 1e3:9.3f}{theirs / ours:7.2f}",
            f"{share:8.0%}" if share else "",
        )


if __name__ == "__main__":
    main()
