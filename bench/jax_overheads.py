"""Measures fusee's fixed costs under JAX beside stock XLA's: calls, small compiles, and resident memory.

    JAX_PLATFORMS=fusee python bench/jax_overheads.py [calls] [compiles] [memory]

Both run in one process and take turns, so that a busy machine slows them alike. Times are medians.
"""

import gc
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Devices = tuple[Any, Any]  # fusee's, then XLA's.

EAGER_OPS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "add": lambda x: jnp.add(x, x),
    "exp": jnp.exp,
    "where": lambda x: jnp.where(x > 0, x, 0),
    "astype": lambda x: x.astype(jnp.int32),
    "transpose": jnp.transpose,
    "slice": lambda x: x[1:, 2:],
    "concatenate": lambda x: jnp.concatenate([x, x]),
    "sum": partial(jnp.sum, axis=1),
    "argmax": partial(jnp.argmax, axis=1),
    "matmul": lambda x: jnp.inner(x, x),
}


def seconds(action: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def report(name: str, ours: list[float], theirs: list[float], scale: float) -> float:
    mine, stock = statistics.median(ours) * scale, statistics.median(theirs) * scale
    print(f"  {name:<24}{mine:8.2f}{stock:8.2f}{stock / mine:7.2f}x")
    return stock / mine


def tiny_calls(device: Any) -> dict[str, Callable[[], object]]:
    host = np.ones(4, np.float32)
    x = jax.device_put(host, device)
    many = [jax.device_put(host, device) for _ in range(50)]
    one, all_of = jax.jit(lambda x: x + 1), jax.jit(lambda xs: [x + 1 for x in xs])
    return {
        "call": lambda: one(x),
        "call and block": lambda: one(x).block_until_ready(),
        "call and np.asarray": lambda: np.asarray(one(x)),
        "50 in, 50 out": lambda: all_of(many),
        "device_put": lambda: jax.device_put(host, device),
    }


def measure_calls(devices: Devices) -> None:
    print(f"{'microseconds':<26}   fusee     XLA")
    ours, theirs = map(tiny_calls, devices)
    for name in ours:
        turns = [(seconds(ours[name], 200), seconds(theirs[name], 200)) for _ in range(50)]
        report(name, [turn[0] for turn in turns], [turn[1] for turn in turns], 1e6)


def measure_compiles(devices: Devices) -> None:
    """Times the back end's part of an op on a new shape, and the whole, with JAX's tracing and lowering."""
    compiling: list[float] = []

    def listen(event: str, duration_secs: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            compiling.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    print(f"{'milliseconds':<26}   fusee     XLA")
    ratios: dict[str, list[float]] = {"compile": [], "whole": []}
    for name, op in EAGER_OPS.items():
        times: dict[str, tuple[list[float], list[float]]] = {part: ([], []) for part in ratios}
        for size in range(15):
            for side, device in enumerate(devices):
                jax.clear_caches()  # Or the second would reuse the first's tracing.
                x = jax.device_put(np.ones((3 + 5 * size, 4 + 7 * size), np.float32), device)
                compiling.clear()
                times["whole"][side].append(seconds(lambda: op(x).block_until_ready()))  # noqa: B023
                times["compile"][side].append(sum(compiling))
        for part, (ours, theirs) in times.items():
            ratios[part].append(report(f"{name}, {part}", ours, theirs, 1e3))
    for part, values in ratios.items():
        print(f"  geometric mean, {part}: {statistics.geometric_mean(values):.2f}x")


def resident_megabytes() -> float:
    jax.clear_caches()
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure_memory(devices: Devices) -> None:
    """Five rounds of 20,000 calls and 400 compiles, after one that warms every cache."""
    print("resident megabytes after each round:", end="")
    for turn in range(6):
        seconds(tiny_calls(devices[0])["call"], 20_000)
        for size in range(400 * turn, 400 * (turn + 1)):
            jnp.exp(jax.device_put(np.ones(1 + size, np.float32), devices[0]))
            if size % 20 == 0:  # JAX keeps over a megabyte for each, which would fragment the heap.
                jax.clear_caches()
        print(f" {resident_megabytes():.1f}", end="", flush=True)
    print()


def main() -> None:
    devices = (jax.devices()[0], jax.devices("xla")[0])
    if "fusee" not in devices[0].client.platform_version:
        sys.exit("set JAX_PLATFORMS=fusee")
    parts = {"calls": measure_calls, "compiles": measure_compiles, "memory": measure_memory}
    for name in sys.argv[1:] or parts:
        parts[name](devices)


if __name__ == "__main__":
    main()
