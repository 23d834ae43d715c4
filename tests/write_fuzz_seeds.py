"""Writes the first inputs for `make fuzz`, in a folder for each reader."""

import io
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from generator import generate
from jax import lax
from jax.interpreters.mlir import make_ir_context
from jaxlib import _hlo, _jax

TESTS = Path(__file__).parent
LONGEST = 4000

FUNCTIONS = [
    lambda x: jnp.fft.irfft(jnp.fft.rfft(x)),
    lambda x: jax.scipy.special.erfc(jnp.arcsinh(x)),
    lambda x: lax.top_k(x, 2),
    jnp.linalg.cholesky,
    lambda x: lax.rng_bit_generator(x[0].astype(np.uint32), (3, 2)),
    lambda x: lax.optimization_barrier(x) * np.arange(4, dtype=np.float32),
    lambda x: lax.scan(lambda total, row: (total + row, total), x[0], x),
    lambda x: x.astype(jnp.float8_e4m3fn).astype(jnp.complex64) + 1j,
]


def programs():
    """Pairs of a reader and its input."""
    texts = [text for text in map(generate, range(1200)) if len(text) < LONGEST]
    for text in texts + [path.read_text() for path in sorted(TESTS.glob("*/*.hlo"))]:
        yield "hlo", text.encode()
    modules = [
        jax.jit(function).lower(np.ones((4, 4), np.float32)).as_text(debug_info=True)
        for function in FUNCTIONS
    ]
    context = make_ir_context()
    for text in texts:
        try:
            proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
            portable = _jax.mlir.serialize_portable_artifact(_jax.mlir.hlo_to_stablehlo(proto), "1.10.0")
            modules.append(str(_jax.mlir.deserialize_portable_artifact(portable, context)))
        except jax.errors.JaxRuntimeError:
            continue  # It has an op or a type that XLA lacks.
    for module in modules:
        yield "mlir", module.encode()
        yield "bytecode", _jax.mlir.serialize_portable_artifact(module, "1.10.0")


def arrays():
    for rank, kind in enumerate(["<f4", "?", "V2", ">c16"]):
        for version in (1, 2, 3):
            stream = io.BytesIO()
            array = np.zeros((2, 3, 4)[:rank], kind, order="F" if version == 2 else "C")
            np.lib.format.write_array(stream, array, (version, 0))
            yield "npy", stream.getvalue()


def main():
    folder = Path(sys.argv[1])
    for number, (reader, data) in enumerate([*programs(), *arrays(), ("executable", b"\0\xff\0\1\1")]):
        (folder / reader).mkdir(parents=True, exist_ok=True)
        (folder / reader / str(number)).write_bytes(data)
    shutil.copy(TESTS / "data/mixed.mlir", folder / "mlir")
    shutil.copy(TESTS / "data/mixed.mlirbc", folder / "bytecode")


if __name__ == "__main__":
    main()
