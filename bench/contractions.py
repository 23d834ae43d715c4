#!/usr/bin/env python3
"""Times dots and convolutions of random shapes, types and layouts on fusee and on XLA:CPU, through JAX.

    contractions.py [--count 200] [--seed 0] [--check COMMAND] [--output FOLDER] [SEED...]

A ratio is XLA's time over fusee's, so higher is better. Results must agree with XLA's, and with --check
also with the reference evaluator.
"""

import argparse
import math
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

os.environ["JAX_PLATFORMS"] = "fusee,xla"
os.environ["OPENBLAS_NUM_THREADS"] = (
    "1"  # After comparing results, NumPy's threads would spin through the timing.
)

import jax
import jax.numpy as jnp
import numpy as np
from agreement import agree
from jax import lax
from runners import Fusee

TYPES = ["float32"] * 6 + ["bfloat16", "bfloat16", "float16", "float64", "float64", "complex64", "int8"]
FEWEST_PRODUCTS, MOST_PRODUCTS, MOST_ELEMENTS = 1 << 16, 1 << 29, 1 << 23
ROUNDS, ROUND_SECONDS, SETTLE_SECONDS = 3, 0.02, 0.005


class Case(NamedTuple):
    function: Callable[..., jax.Array]
    shapes: list[list[int]]
    terms: int
    description: str


def extent(draw: random.Random, most: int) -> int:
    """Half are round numbers, as in models."""
    size = math.exp(draw.uniform(0, math.log(most)))
    return (
        round(size) if draw.random() < 0.5 else min(draw.choice([2, 2, 3]) << int(math.log2(size)) >> 1, most)
    )


def shuffled(draw: random.Random, letters: str, chance: float) -> str:
    return "".join(draw.sample(letters, len(letters))) if draw.random() < chance else letters


def draw_dot(draw: random.Random) -> Case:
    batch, rows, columns = "ab"[: draw.choice([0, 0, 0, 1, 1, 2])], "mp"[: draw.choice([1, 1, 1, 2])], "n"
    summed = "klj"[: draw.choice([1, 1, 1, 1, 2, 3])]
    sizes = {letter: extent(draw, 4096) for letter in batch + rows + columns + summed}
    left, right = (batch + shuffled(draw, own, 0.6) for own in (rows + summed, summed + columns))
    left, right = shuffled(draw, left, 0.15), shuffled(draw, right, 0.15)
    formula = f"{left},{right}->{batch}{rows}{columns}"
    shapes = [[sizes[letter] for letter in side] for side in (left, right)]
    return Case(partial(jnp.einsum, formula), shapes, math.prod(sizes[letter] for letter in summed), formula)


def draw_convolution(draw: random.Random) -> Case:
    spatial = "XYZ"[: draw.choice([1, 2, 2, 2, 2, 3])]
    image, filters = draw.choice([(f"N{spatial}C", f"{spatial}IO"), (f"NC{spatial}", f"OI{spatial}")])
    groups = extent(draw, 256) if draw.random() < 0.25 else 1
    inputs, outputs = (1, 1) if groups > 8 else (extent(draw, 512), extent(draw, 512))
    side, taps = extent(draw, [4096, 256, 48][len(spatial) - 1]) + 3, draw.choice([1, 2, 3, 3, 3, 3, 4, 5, 7])
    steps = {"window_strides": 1, "lhs_dilation": 1, "rhs_dilation": 1}
    steps[draw.choice(["window_strides", *steps])] = draw.choice([1, 1, 2, 2, 3])
    padding = draw.choice([0, taps // 2, taps // 2])
    sizes = {"N": extent(draw, 64), "C": groups * inputs, "I": inputs, "O": groups * outputs}
    function = partial(
        lax.conv_general_dilated,
        padding=[(padding, padding)] * len(spatial),
        dimension_numbers=(image, filters, image),
        feature_group_count=groups,
        **{name: (step,) * len(spatial) for name, step in steps.items()},  # type: ignore[arg-type]
    )
    shapes = [[sizes.get(letter, side) for letter in image], [sizes.get(letter, taps) for letter in filters]]
    notes = [f"{name} {step}" for name, step in {**steps, "groups": groups}.items() if step > 1]
    return Case(
        function, shapes, inputs * taps ** len(spatial), ", ".join([image, f"padding {padding}", *notes])
    )


def draw_case(seed: int) -> tuple[Case, list[np.ndarray]]:
    draw = random.Random(seed)
    kind, dtype = draw.choice([draw_dot, draw_convolution]), jnp.dtype(draw.choice(TYPES))
    while True:
        case = kind(draw)
        if max(map(math.prod, case.shapes)) > MOST_ELEMENTS:
            continue
        results = jax.eval_shape(case.function, *(jax.ShapeDtypeStruct(s, dtype) for s in case.shapes)).size
        if FEWEST_PRODUCTS <= results * case.terms <= MOST_PRODUCTS and results <= MOST_ELEMENTS:
            break
    rng = np.random.default_rng(seed)
    if dtype == np.int8:
        case = case._replace(function=partial(case.function, preferred_element_type=jnp.int32))
        return case, [rng.integers(-128, 128, shape, np.int8) for shape in case.shapes]
    parts = [1, 1j] if dtype == np.complex64 else [1]
    return case, [np.asarray(sum(part * rng.uniform(-1, 1, s) for part in parts), dtype) for s in case.shapes]


def seconds_for(call: Callable[[], Any]) -> float:
    time.sleep(SETTLE_SECONDS)  # The other side's threads stop spinning.
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        call().block_until_ready()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(case: Case, inputs: list[np.ndarray]) -> list[float]:
    """fusee's seconds, then XLA's."""
    devices = [jax.devices(name)[0] for name in ("fusee", "xla")]
    if "fusee" not in devices[0].client.platform_version:
        sys.exit("JAX does not run on fusee")
    calls = [partial(jax.jit(case.function), *jax.device_put(inputs, device)) for device in devices]
    actual, expected = (np.asarray(call()) for call in calls)
    if not agree(expected, actual):
        raise RuntimeError("the results differ")
    rounds = [[seconds_for(call) for call in calls] for _ in range(ROUNDS)]
    return [statistics.median(side) for side in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", nargs="*", type=int, help="only these")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--check", metavar="COMMAND", help="fusee's command")
    parser.add_argument("--output", type=Path, help="keeps each program there as HLO")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    ratios, failed = {}, 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in options.seeds or range(options.seed, options.seed + options.count):
            case, inputs = draw_case(seed)
            title = f"{inputs[0].dtype} {case.shapes[0]} {case.shapes[1]} {case.description}"
            path = (options.output or Path(scratch)) / f"{seed}.hlo"
            path.write_text(jax.jit(case.function).lower(*inputs).as_text("hlo"))
            try:
                if options.check:
                    Fusee(options.check, "cpu").call("check", path)
                ours, xla = measure(case, inputs)
            except RuntimeError as error:
                print(f"{seed:5} FAILED {title}: {str(error)[:200]}", flush=True)
                failed += 1
                continue
            ratios[seed] = xla / ours
            print(f"{seed:5} {ours * 1e3:9.3f} ms {xla / ours:7.2f}  {title}", flush=True)
    values, worst = list(ratios.values()), min(ratios, key=ratios.__getitem__)
    print(
        f"run {statistics.geometric_mean(values):.2f} median {statistics.median(values):.2f} "
        f"worst {ratios[worst]:.2f} (seed {worst}) under 0.9: {sum(r < 0.9 for r in values)} failed {failed}"
    )
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
