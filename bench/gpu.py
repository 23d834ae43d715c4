#!/usr/bin/env python3
"""Checks fusee's CUDA target on a real GPU, then times it beside XLA:GPU and a device copy.

    make gpu-bundle                                          # on a machine that builds fusee
    tar -xf fusee-gpu.tar.gz && python3 fusee-gpu/gpu.py     # on one with a GPU and JAX

It prints one table last, and within its time budget whatever happens. The exit status is 0 only if all the
checks that were begun passed, and every workload was checked and timed.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

# JAX would otherwise take three quarters of the GPU's memory from fusee.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
from gpu_workloads import Workload, workloads
from runners import Fusee, XlaProgram, random_input

HERE = Path(__file__).resolve().parent
# The shares of the budget by which each phase must have begun its last item.
RANDOM_SHARE, COMPILE_SHARE, COMPARE_SHARE, TIME_SHARE = 0.2, 0.45, 0.7, 0.97
CALL_SHARE = 0.15  # One call of fusee that takes longer is taken to hang.
QUEUED_RUNS = 20
WORKERS = min(8, len(os.sched_getaffinity(0)))
COMPARERS = min(4, WORKERS)  # Each takes 4 GB of the host's memory.

HEADINGS = ["workload", "agrees", "fusee us", "XLA us", "queued us", "vs XLA", "vs queued", "of copy"]
HEADINGS += ["compile ms", "XLA ms", "vs XLA"]


@dataclass
class Row:
    workload: Workload
    path: Path
    xla: XlaProgram | None = None
    agrees: bool | None = None
    moved_bytes: int = 0
    times: dict[str, float] = field(default_factory=dict)  # in milliseconds


@cache
def shared_input(index: int, shape: Any) -> np.ndarray:
    """Most workloads have the same large shape, which takes a second to fill."""
    return random_input(shape, np.random.default_rng(index))


def inputs_of(xla: XlaProgram) -> list[np.ndarray]:
    return [shared_input(index, shape) for index, shape in enumerate(xla.shapes)]


class Session:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.start = time.monotonic()
        self.budget: float = options.seconds
        self.rehearsal: bool = options.rehearse
        self.fusee = Fusee(options.fusee, "cuda-sim" if self.rehearsal else "cuda")
        self.programs = sorted(options.programs.glob("*.hlo"), key=lambda path: (len(path.name), path.name))
        self.programs = self.programs[: 20 if self.rehearsal else None]
        self.passed: list[Path] = []
        self.failures: list[str] = []
        self.device = "no device"
        self.trivial = folder / "trivial.hlo"
        self.trivial.write_text("ENTRY main { ROOT x = f32[] parameter(0) }")
        self.rows = [Row(each, folder / f"{each.name}.hlo") for each in workloads(small=self.rehearsal)]
        for row in self.rows:
            row.path.write_text(row.workload.text)

    def seconds_until(self, share: float) -> float:
        return self.start + share * self.budget - time.monotonic()

    def call_seconds(self) -> float:
        return min(CALL_SHARE * self.budget, self.seconds_until(0.995))

    def phase(self, work: Callable[[Any], None], items: Sequence[Any], share: float, workers: int) -> None:
        """Does the items that can begin in time, and notes each failure."""

        def attempt(item: Any) -> None:
            try:
                if self.seconds_until(share) > 0:
                    work(item)
            except Exception as error:
                name = item.workload.name if isinstance(item, Row) else item.name
                self.failures.append(f"{work.__name__} {name}: {error}")
                print(f"FAILED {self.failures[-1]}\n", end="", flush=True)  # One write, among threads.

        print(f"{time.monotonic() - self.start:4.0f} s: {work.__name__}, {len(items)} items", flush=True)
        with ThreadPoolExecutor(workers) as pool:
            pool.map(attempt, items)

    def check(self, path: Path) -> None:
        self.fusee.call("check", path, seconds=self.call_seconds())
        self.passed.append(path)

    def compile(self, row: Row) -> None:
        row.xla = XlaProgram(row.path)

    def compare(self, row: Row) -> None:
        assert row.xla
        inputs = inputs_of(row.xla)
        expected = row.xla.run(inputs)
        row.moved_bytes = sum(array.nbytes for array in inputs + expected)
        row.agrees = False
        self.fusee.compare(row.path, inputs, expected, seconds=self.call_seconds())
        row.agrees = True

    def time(self, row: Row) -> None:
        assert row.xla
        start = time.monotonic()
        ours = json.loads(self.fusee.call("bench", row.path, "--json", seconds=self.call_seconds()))
        if self.rehearsal:
            ours["run_ms"] = (time.monotonic() - start) * 1e3
        inputs = inputs_of(row.xla)
        row.times = ours | {"xla": row.xla.time(inputs), "queued": row.xla.time(inputs, QUEUED_RUNS)}

    def run(self) -> None:
        # Without a usable GPU this ends the session, with the reason given once.
        self.fusee.call("run", self.trivial, seconds=self.call_seconds())
        self.phase(self.check, self.programs, RANDOM_SHARE, WORKERS)
        jax.config.update("jax_platforms", "cpu" if self.rehearsal else "cuda")
        self.device = f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"
        jax.jit(jax.numpy.sin)(1.0).block_until_ready()  # XLA's first compile pays for starting it.
        # Whatever is timed, XLA's tuning of its products included, has the machine to itself.
        self.phase(self.compile, self.rows, COMPILE_SHARE, 1)
        self.phase(self.compare, [row for row in self.rows if row.xla], COMPARE_SHARE, COMPARERS)
        os.environ["CUDA_CACHE_DISABLE"] = "1"  # Or the driver would remember the code that it just compiled.
        self.phase(self.time, [row for row in self.rows if row.agrees], TIME_SHARE, 1)

    def cells(self, row: Row) -> list[str]:
        cells = [row.workload.name, {True: "yes", False: "NO", None: "not run"}[row.agrees]]
        if not row.times or not row.xla:
            return cells + ["-"] * (len(HEADINGS) - len(cells))
        run, xla, queued, compiling = (row.times[key] for key in ("run_ms", "xla", "queued", "compile_ms"))
        copy, share = self.rows[0], "-"
        if row.workload.is_memory_bound and copy.times:
            share = f"{row.moved_bytes / run / (copy.moved_bytes / copy.times['run_ms']):.0%}"
        cells += [f"{ms * 1e3:.1f}" for ms in (run, xla, queued)]
        cells += [f"{xla / run:.2f}", f"{queued / run:.2f}", share]
        return cells + [
            f"{compiling:.0f}",
            f"{row.xla.compile_ms:.0f}",
            f"{row.xla.compile_ms / compiling:.1f}",
        ]

    def report(self) -> int:
        """Prints the table, and returns the exit status."""
        print(f"\n{self.device}, {time.monotonic() - self.start:.0f} s, {len(self.failures)} failures")
        for failure in self.failures[:10]:
            print(" ", failure[:300])
        print(f"Random programs: {len(self.passed)} of {len(self.programs)} were reached and passed")
        if self.rehearsal:
            print("Rehearsal on the simulator and XLA:CPU: the times mean nothing")
        elif copy := self.rows[0].times:
            print(
                f"Device copy: {self.rows[0].moved_bytes / copy['run_ms'] / 1e6:.0f} GB/s, read plus written"
            )
        table = [HEADINGS, *map(self.cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *rest in table:
            print(name.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ", flush=True)
        return int(bool(self.failures) or not self.passed or not all(row.times for row in self.rows))

    def give_up(self) -> None:
        self.failures.append("the time budget ran out")
        os._exit(self.report())  # A call into XLA cannot be interrupted.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fusee", default=str(HERE / "bin/fusee"), help="the command")
    parser.add_argument("--programs", type=Path, default=HERE / "programs", help="a folder of HLO to check")
    parser.add_argument("--seconds", type=float, default=450, help="the time budget (default: %(default)s)")
    parser.add_argument("--rehearse", action="store_true", help="small sizes, on cuda-sim and XLA:CPU")
    with tempfile.TemporaryDirectory() as folder:
        session = Session(parser.parse_args(), Path(folder))
        watchdog = threading.Timer(session.budget, session.give_up)
        watchdog.start()
        try:
            session.run()
        except Exception as error:
            session.failures.append(f"{type(error).__name__}: {error}")
        finally:
            watchdog.cancel()
        sys.exit(session.report())


if __name__ == "__main__":
    main()
