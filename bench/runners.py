"""Runs HLO text through JAX and on the fusee command. The importer chooses JAX's platform first."""

import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ.update(JAX_ENABLE_X64="1", TF_CPP_MIN_LOG_LEVEL="3")

import jax
import jax.numpy as jnp
import numpy as np
from agreement import agree
from jaxlib import _hlo, _jax

TIMED_SECONDS = 0.3  # as in `fusee bench`


def random_input(shape: Any, rng: np.random.Generator) -> np.ndarray:
    dtype, dims = shape.numpy_dtype(), shape.dimensions()
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return np.asarray(rng.uniform(-1, 1, dims) + 1j * rng.uniform(-1, 1, dims)).astype(dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        return np.asarray(rng.uniform(-0.9, 1.1, dims)).astype(dtype)
    return np.asarray(rng.integers(0, 2 if dtype == np.bool_ else 8, dims)).astype(dtype)


def leaves(shape: Any) -> list[Any]:
    return [leaf for part in shape.tuple_shapes() for leaf in leaves(part)] if shape.is_tuple() else [shape]


def output_of(words: Sequence[str | Path], seconds: float) -> str:
    """Returns what a command prints, and raises if it fails or takes too long."""
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True, process_group=0) as process:
        watchdog = threading.Timer(seconds, os.killpg, (process.pid, signal.SIGKILL))  # It may have children.
        watchdog.start()
        output, errors = process.communicate()
        watchdog.cancel()
    if process.returncode:
        raise RuntimeError(f"exit {process.returncode}: {errors[-1000:].strip()}\n{output}".strip())
    return output


class JaxProgram:
    def __init__(self, text: str, device: Any) -> None:
        self.device = device
        proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
        parameters = _hlo.XlaComputation(proto).program_shape().parameter_shapes()
        self.shapes = [leaf for shape in parameters for leaf in leaves(shape)]
        module = _jax.mlir.hlo_to_stablehlo(proto)
        start = time.perf_counter()
        self.executable = device.client.compile_and_load(module, [device])
        self.compile_ms = (time.perf_counter() - start) * 1e3

    def random_inputs(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [random_input(shape, rng) for shape in self.shapes]

    def run(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return [
            np.asarray(r)
            for r in self.executable.execute(jax.device_put(inputs, self.device, may_alias=False))
        ]

    def time(self, inputs: list[np.ndarray], queued: int = 1) -> float:
        """The median milliseconds of a run, waiting for the device after every `queued` runs."""
        times: list[float] = []
        arguments: list[Any] = []
        deadline = time.perf_counter() + TIMED_SECONDS
        while len(times) < 3 or time.perf_counter() < deadline:
            if not times or any(a.is_deleted() for a in arguments):
                arguments = jax.block_until_ready(jax.device_put(inputs, self.device, may_alias=False))
            start = time.perf_counter()
            for _ in range(queued - 1):
                self.executable.execute(arguments)
            jax.block_until_ready(self.executable.execute(arguments))
            times.append((time.perf_counter() - start) * 1e3 / queued)
        return statistics.median(times)


@dataclass
class Fusee:
    command: str
    target: str

    def call(self, verb: str, *arguments: str | Path, seconds: float = 600) -> str:
        return output_of([self.command, verb, "--target", self.target, *arguments], seconds)

    def compare(
        self,
        path: Path,
        inputs: Sequence[np.ndarray],
        expected: Sequence[np.ndarray],
        timed: bool = False,
    ) -> str:
        """Raises unless fusee agrees with `expected`. If `timed`, returns bench's JSON for these inputs."""
        flags: list[str] = []
        with tempfile.TemporaryDirectory() as folder:
            for index, array in enumerate(inputs):
                is_foreign = array.dtype.isbuiltin == 2
                np.save(f"{folder}/in{index}.npy", array.view(f"V{array.itemsize}") if is_foreign else array)
                flags += ["--input", f"{folder}/in{index}.npy"]
            self.call("run", path, *flags, "--output", f"{folder}/out")
            for index, want in enumerate(expected):
                if not agree(want, np.load(f"{folder}/out/{index}.npy")):
                    raise RuntimeError(f"result {index} differs")
            return self.call("bench", path, *flags, "--json") if timed else ""
