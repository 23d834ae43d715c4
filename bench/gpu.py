#!/usr/bin/env python3
"""Checks fusee's CUDA target on a real GPU, then times it beside XLA:GPU and a device copy.

    make gpu-bundle                                          # on a machine that builds fusee
    tar -xf fusee-gpu.tar.gz && python3 fusee-gpu/gpu.py     # on one with a GPU and JAX

It prints one report last, and within its time budget whatever happens. The exit status is 0 only if all the
checks that were begun passed, and every workload was checked and timed.
"""

import argparse
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# JAX would otherwise take three quarters of the GPU's memory from fusee, and the driver would remember code.
os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", CUDA_CACHE_DISABLE="1")
os.environ["PYTHONPATH"] = str(HERE / "python")
sys.path.append(os.environ["PYTHONPATH"])

import jax  # noqa: E402
import numpy as np  # noqa: E402
from agreement import agree  # noqa: E402
from gpu_workloads import Workload, workloads  # noqa: E402
from runners import Fusee, JaxProgram, output_of, random_input  # noqa: E402

# The shares of the budget by which each phase must have begun its last item.
CHECK_SHARE, COMPILE_SHARE, COMPARE_SHARE, TIME_SHARE = 0.1, 0.4, 0.5, 0.6
CALL_SHARE = 0.25  # A check that takes longer is taken to hang.
QUEUED_RUNS = 20
WORKERS = min(12, len(os.sched_getaffinity(0)))
COMPARERS = min(6, WORKERS)  # Each takes 4 GB of the host's memory.
LOSS_TOLERANCE = 1e-2

HEADINGS = ["workload", "agrees", "fusee us", "XLA us", "vs XLA", "queued us", "XLA us", "vs XLA", "of copy"]
HEADINGS += ["compile ms", "XLA ms", "vs XLA"]

Task = tuple[str, Callable[[], None]]


@dataclass
class Row:
    workload: Workload
    programs: list[JaxProgram] = field(default_factory=list)  # fusee's, then XLA's, as are the times
    agrees: bool | None = None
    moved_bytes: int = 0
    waited_ms: list[float] = field(default_factory=list)
    queued_ms: list[float] = field(default_factory=list)

    def inputs(self) -> list[np.ndarray]:
        return [shared_input(index, shape) for index, shape in enumerate(self.programs[0].shapes)]

    def compile(self, devices: Sequence[Any]) -> None:
        self.programs = [JaxProgram(self.workload.text, device) for device in devices]

    def compare(self) -> None:
        actual, expected = (program.run(self.inputs()) for program in self.programs)
        self.moved_bytes = sum(array.nbytes for array in self.inputs() + expected)
        self.agrees = all(map(agree, expected, actual))
        if not self.agrees:
            raise RuntimeError("the results differ")

    def time(self) -> None:
        self.waited_ms = [program.time(self.inputs()) for program in self.programs]
        self.queued_ms = [program.time(self.inputs(), QUEUED_RUNS) for program in self.programs]

    def bytes_per_second(self) -> float:
        return self.moved_bytes / self.queued_ms[0] * 1e3

    def cells(self, copy: "Row") -> list[str]:
        cells = [self.workload.name, {True: "yes", False: "NO", None: "not run"}[self.agrees]]
        if not self.queued_ms:
            return cells + ["-"] * (len(HEADINGS) - len(cells))
        for ours, xla in (self.waited_ms, self.queued_ms):
            cells += [f"{ours * 1e3:.1f}", f"{xla * 1e3:.1f}", f"{xla / ours:.2f}"]
        has_floor = self.workload.is_memory_bound and copy.queued_ms
        cells.append(f"{self.bytes_per_second() / copy.bytes_per_second():.0%}" if has_floor else "-")
        ours, xla = (program.compile_ms for program in self.programs)
        return [*cells, f"{ours:.0f}", f"{xla:.0f}", f"{xla / ours:.1f}"]


@cache
def shared_input(index: int, shape: Any) -> np.ndarray:
    """Most workloads have the same large shape, which takes a second to fill."""
    return random_input(shape, np.random.default_rng(index))


class Trial:
    def __init__(self, options: argparse.Namespace) -> None:
        self.start = time.monotonic()
        self.budget: float = options.seconds
        self.rehearsal: bool = options.rehearse
        self.fusee = Fusee(str(HERE / "bin/fusee"), "cuda-sim" if self.rehearsal else "cuda")
        self.platforms = ("fusee_cuda_sim", "cpu") if self.rehearsal else ("fusee_cuda", "cuda")
        self.programs = sorted(HERE.glob("programs/*.hlo"), key=lambda path: int(path.stem))
        self.programs = self.programs[: 20 if self.rehearsal else None]
        self.rows = [Row(each) for each in workloads(small=self.rehearsal)]
        self.passed: list[Path] = []
        self.findings: list[str] = []
        self.failures: list[str] = []
        self.device = "no device"

    def seconds_until(self, share: float) -> float:
        return self.start + share * self.budget - time.monotonic()

    def phase(self, name: str, tasks: Sequence[Task], share: float, workers: int) -> None:
        """Does the tasks that can begin in time, and notes each failure."""

        def attempt(task: Task) -> None:
            try:
                if self.seconds_until(share) > 0:
                    task[1]()
            except Exception as error:
                self.failures.append(f"{name} {task[0]}: {error}")

        print(f"{time.monotonic() - self.start:4.0f} s: {name}, {len(tasks)} items", flush=True)
        with ThreadPoolExecutor(workers) as pool:
            pool.map(attempt, tasks)

    def python(self, platform: str, *arguments: str | Path) -> str:
        return output_of(
            ["env", f"JAX_PLATFORMS={platform}", sys.executable, *arguments], CALL_SHARE * self.budget
        )

    def check_program(self, path: Path) -> None:
        self.fusee.call("check", path, seconds=CALL_SHARE * self.budget)
        self.passed.append(path)

    def check_cases(self) -> None:
        self.findings.append(
            f"jax_cases.py: {self.python(self.platforms[0], HERE / 'shared/jax_cases.py').strip()}"
        )

    def check_training(self) -> None:
        with ThreadPoolExecutor() as pool:
            outputs = pool.map(
                lambda name: self.python(name, HERE / "examples/flax_training.py"), self.platforms
            )
        ours, xla = map(json.loads, outputs)
        gap = np.abs(np.subtract(ours["losses"], xla["losses"])).max()
        if "fusee" not in ours["backend"] or not gap <= LOSS_TOLERANCE:
            raise RuntimeError(f"the losses on {ours['backend']} are up to {gap} from XLA's")
        self.findings.append(f"Flax: {len(xla['losses'])} losses within {gap:.1e} of XLA's")

    def compare_suite(self) -> None:
        words = ["--platform", self.platforms[0], "--baseline", self.platforms[1]]
        words += ["small_batched_f64"] if self.rehearsal else []
        self.findings.append(
            output_of([sys.executable, HERE / "shared/compare.py", *words], self.seconds_until(0.99))
        )

    def run(self) -> None:
        # Without a usable GPU this ends the trial, with the reason given once.
        self.fusee.call("run", self.programs[0])
        has_shared = (HERE / "shared").is_dir()
        checks: list[Task] = [("Flax", self.check_training)]
        checks += [("jax_cases.py", self.check_cases)] if has_shared else []
        checks += [(path.name, partial(self.check_program, path)) for path in self.programs]
        self.phase("check", checks, CHECK_SHARE, WORKERS)

        jax.config.update("jax_platforms", ",".join(self.platforms))
        devices = [jax.devices(name)[0] for name in self.platforms]
        if ["fusee" in device.client.platform_version for device in devices] != [True, False]:
            raise RuntimeError("JAX does not run fusee beside XLA")
        self.device = f"{devices[1].device_kind}, JAX {jax.__version__}"
        for device in devices:  # A compiler's first program pays for starting it.
            jax.numpy.sin(jax.device_put(1.0, device)).block_until_ready()
        # Whatever is timed, XLA's tuning of its products included, has the machine to itself.
        rows = self.rows
        self.phase(
            "compile", [(r.workload.name, partial(r.compile, devices)) for r in rows], COMPILE_SHARE, 1
        )
        self.phase(
            "compare", [(r.workload.name, r.compare) for r in rows if r.programs], COMPARE_SHARE, COMPARERS
        )
        self.phase("time", [(r.workload.name, r.time) for r in rows if r.agrees], TIME_SHARE, 1)
        self.phase("run", [("compare.py", self.compare_suite)] if has_shared else [], 1, 1)

    def report(self) -> int:
        """Prints the report, and returns the exit status."""
        print(f"\n{self.device}, {time.monotonic() - self.start:.0f} s, {len(self.failures)} failures")
        for failure in self.failures[:10]:
            print(" ", failure[-4000:])
        print(f"Random programs: {len(self.passed)} of {len(self.programs)} were reached and passed")
        print(*self.findings, sep="\n")
        copy = self.rows[0]
        if self.rehearsal:
            print("Rehearsal on the simulator and XLA:CPU: the times mean nothing")
        elif copy.queued_ms:
            print(f"Device copy: {copy.bytes_per_second() / 1e9:.0f} GB/s, read plus written")
        table = [HEADINGS, *(row.cells(copy) for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for name, *rest in table:
            print(name.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ", flush=True)
        return int(bool(self.failures) or not self.passed or not all(row.queued_ms for row in self.rows))

    def give_up(self) -> None:
        self.failures.append("the time budget ran out")
        os._exit(self.report())  # A call into XLA cannot be interrupted.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=450, help="the time budget (default: %(default)s)")
    parser.add_argument("--rehearse", action="store_true", help="small sizes, on cuda-sim and XLA:CPU")
    trial = Trial(parser.parse_args())
    watchdog = threading.Timer(trial.budget, trial.give_up)
    watchdog.start()
    try:
        trial.run()
    except Exception as error:
        trial.failures.append(f"{type(error).__name__}: {error}")
    finally:
        watchdog.cancel()
    sys.exit(trial.report())


if __name__ == "__main__":
    main()
