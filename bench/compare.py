#!/usr/bin/env python3
"""Times JAX workloads on fusee and on XLA, and checks that they agree.

    compare.py [--threads N] [--suite MODULE] [NAME_OR_GROUP...]

Each workload gets a new process on each side, and only one of those works at a time. A ratio is XLA's
figure over fusee's, so higher is better. The groups weigh the same in the mean of the run ratios.
"""

import argparse
import importlib
import multiprocessing
import os
import resource
import statistics
import sys
import time
from fnmatch import fnmatch
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin through the timing.

import jax
import numpy as np
from agreement import agree

ROUNDS, ROUND_SECONDS, SETTLE_SECONDS = 3, 0.05, 0.02
MOST_COMPARED = 1 << 22


class Figures(NamedTuple):
    run: float  # In ms, as is the next.
    compile: float
    megabytes: float  # The whole process's peak.


def serve(platform: str, options: argparse.Namespace, name: str, pipe: Connection) -> None:
    """Sends the first call's figures and results, and then a time for each request."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    jax.config.update("jax_platforms", platform)
    if platform.startswith("fusee") != ("fusee" in jax.devices()[0].client.platform_version):
        sys.exit(f"JAX does not run on {platform}")
    jax.jit(lambda x: jax.nn.softmax(x @ x).T)(np.ones((96, 96), np.float32)).block_until_ready()
    workload = importlib.import_module(options.suite).WORKLOADS[name]
    jax.config.update("jax_enable_x64", workload.x64)
    function, arguments = workload.build()
    arguments = jax.block_until_ready(jax.device_put(arguments))
    lowered = jax.jit(function).lower(*arguments)
    start = time.perf_counter()
    compiled = lowered.compile()
    middle = time.perf_counter()
    results = jax.block_until_ready(compiled(*arguments))
    first = (middle - start, time.perf_counter() - middle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    pipe.send(
        (first, [np.asarray(result).reshape(-1)[:MOST_COMPARED] for result in jax.tree.leaves(results)])
    )
    del results
    for _ in range(ROUNDS):
        pipe.recv()
        times: list[float] = []
        while len(times) < 2 or sum(times) < ROUND_SECONDS:
            start = time.perf_counter()
            jax.block_until_ready(compiled(*arguments))
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times))


def time_once(pipe: Connection) -> Any:
    time.sleep(SETTLE_SECONDS)  # The other side's threads stop spinning.
    pipe.send(None)
    return pipe.recv()


def measure(options: argparse.Namespace, name: str) -> list[Figures]:
    """XLA's, then fusee's."""
    context = multiprocessing.get_context("forkserver")
    pipes, firsts = [], []
    for platform in (options.baseline, options.platform):
        near, far = context.Pipe()
        context.Process(target=serve, args=(platform, options, name, far), daemon=True).start()
        far.close()
        pipes.append(near)
        firsts.append(near.recv())
    rounds = [[time_once(pipe) for pipe in pipes] for _ in range(ROUNDS)]
    if not all(agree(*pair) for pair in zip(firsts[0][1], firsts[1][1], strict=True)):
        raise RuntimeError("the results differ")
    figures = []
    for ((compiling, first_call, kilobytes), _), times in zip(firsts, zip(*rounds, strict=True), strict=True):
        run = statistics.median(times)
        put_off = max(0, first_call - 2 * run)  # Work left until the first call counts as compiling.
        figures.append(Figures(run * 1e3, (compiling + put_off) * 1e3, kilobytes / 1024))
    return figures


def summarise(ratios: dict[str, Figures], groups: dict[str, str]) -> None:
    mean = statistics.geometric_mean
    by_group = {
        group: mean(ratio.run for name, ratio in ratios.items() if groups[name] == group)
        for group in dict.fromkeys(groups[name] for name in ratios)
    }
    print(*(f"{group} {ratio:.2f}" for group, ratio in by_group.items()))
    print(
        f"run {mean(by_group.values()):.2f} median {statistics.median(r.run for r in ratios.values()):.2f}",
        end=" ",
    )
    print(f"compile {mean(ratio.compile for ratio in ratios.values()):.2f}", end=" ")
    print(f"memory {mean(ratio.megabytes for ratio in ratios.values()):.2f}")
    for field, title in enumerate(["run", "compile", "memory"]):
        ratio, name = min((ratio[field], name) for name, ratio in ratios.items())
        print(f"worst {title} {ratio:.2f} ({name})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", default=["*"], help="shell patterns for workloads or groups")
    parser.add_argument("--platform", default="fusee")
    parser.add_argument("--baseline", default="cpu")
    parser.add_argument("--threads", type=int, help="how many processors both sides get (default: all)")
    parser.add_argument("--suite", default="suite", help="a module with WORKLOADS")
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(["__main__", options.suite])
    groups = {name: each.group for name, each in importlib.import_module(options.suite).WORKLOADS.items()}
    names = [
        name for name in groups if any(fnmatch(name, word) or groups[name] == word for word in options.only)
    ]
    if not names:
        parser.error("no workload has such a name")
    print(
        f"{'':28}",
        *(f"{title:>11}{'fusee':>9}{'ratio':>7}" for title in ["XLA run ms", "compile ms", "peak MB"]),
    )
    ratios = {}
    for name in names:
        try:
            theirs, ours = measure(options, name)
        except (RuntimeError, EOFError) as error:
            print(f"{name:28} FAILED: {str(error) or 'a process ended early'}", flush=True)
            continue
        ratios[name] = Figures(*np.divide(theirs, ours))
        cells = zip(theirs, ours, ratios[name], [3, 1, 0], strict=True)
        print(
            f"{name:28}",
            *(f"{a:11.{digits}f}{b:9.{digits}f}{ratio:7.2f}" for a, b, ratio, digits in cells),
            flush=True,
        )
    if ratios:
        summarise(ratios, groups)
    print(f"failed {len(names) - len(ratios)}")
    sys.exit(len(ratios) < len(names))


if __name__ == "__main__":
    main()
