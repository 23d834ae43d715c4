#!/usr/bin/env python3
"""Prints how compile time and peak memory grow from 10,000 instructions to 100,000.

scaling.py [--fusee COMMAND] [--target cpu] [SHAPE...]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

ARRAY = "f32[16,16]"
FUNCTIONS, OPERATORS = (
    ["tanh", "sine", "abs", "negate", "exponential"],
    ["add", "multiply", "subtract", "maximum"],
)


def step(name: str, source: str, draw: random.Random) -> Iterator[str]:
    """Four instructions, which differ from one call to the next so that few kernels are equal."""
    yield f"{name}k = f32[] constant({draw.random()})"
    yield f"{name}b = {ARRAY} broadcast({name}k), dimensions={{}}"
    yield f"{name}f = {ARRAY} {draw.choice(FUNCTIONS)}({source})"
    yield f"{name} = {ARRAY} {draw.choice(OPERATORS)}({name}f, {name}b)"


def chain(count: int, draw: random.Random) -> Iterator[str]:
    for at in range(count // 4):
        yield from step(f"v{at + 1}", f"v{at}", draw)


def wide(count: int, draw: random.Random) -> Iterator[str]:
    for at in range(count // 8):
        yield from step(f"u{at}", "v0", draw)
        yield from step(f"w{at}", f"u{at}", draw)
    yield f"all = tuple({', '.join(f'w{at}' for at in range(count // 8))})"


def gradient(count: int, draw: random.Random) -> Iterator[str]:
    """Layers, and then a way back through them that needs every one's values."""
    layers = count // 8
    product = "lhs_contracting_dims={1}, rhs_contracting_dims="
    for at in range(layers):
        yield f"p{at} = {ARRAY} dot(v{at}, v0), {product}{{0}}"
        yield from step(f"v{at + 1}", f"p{at}", draw)
    yield f"g{layers} = {ARRAY} negate(v{layers})"
    for at in reversed(range(layers)):
        yield f"s{at} = {ARRAY} multiply(g{at + 1}, v{at + 1}f)"
        yield f"t{at} = {ARRAY} subtract(s{at}, p{at})"
        yield f"g{at} = {ARRAY} dot(t{at}, v0), {product}{{1}}"


SHAPES: dict[str, Callable[[int, random.Random], Iterator[str]]] = {
    "chain": chain,
    "wide": wide,
    "gradient": gradient,
}


def measure(options: argparse.Namespace, shape: str, count: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        path, lines = Path(folder, "program.hlo"), "\n".join(SHAPES[shape](count, random.Random(0)))
        path.write_text(f"ENTRY main {{\nv0 = {ARRAY} parameter(0)\n{lines}\n}}\n")
        child = subprocess.Popen(
            [options.fusee, "bench", path, "--json", "--target", options.target], stdout=subprocess.PIPE
        )
        times = json.load(child.stdout)  # type: ignore[arg-type]
        return (times["parse_ms"] + times["compile_ms"]) / 1e3, os.wait4(child.pid, 0)[2].ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--fusee", default="build/fusee", metavar="COMMAND")
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    for shape in options.shapes:
        small, large = (measure(options, shape, count) for count in (10_000, 100_000))
        print(f"{shape:9}{small[0]:6.2f} to {large[0]:5.2f} s, {large[0] / small[0]:4.1f}x", end="; ")
        print(f"{small[1]:4.0f} to {large[1]:4.0f} MB, {large[1] / small[1]:4.1f}x", flush=True)


if __name__ == "__main__":
    main()
