"""Calls Python from a running program, for `pure_callback`, `io_callback` and `jax.debug`.

The C side of this is FfiCallback in src/ffi/calls.h.
"""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

KINDS = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}


class FfiCallbackArray(ctypes.Structure):
    _fields_ = [
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_int64),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    ]


@functools.cache
def _dtype(name: bytes) -> np.dtype:
    """From HLO's spelling: "f8e5m2" is float8_e5m2, which JAX has made known to NumPy."""
    if name == b"pred":
        return np.dtype(bool)
    kind, bits, variant = re.split(r"(\d+)", name.decode(), maxsplit=1)
    return np.dtype(KINDS[kind] + bits + (variant and "_" + variant))


def _read(array: FfiCallbackArray) -> np.ndarray | None:
    """A copy, since the callable may keep it and the program reuses the memory."""
    if array.type == b"token":
        return None
    copy = np.empty(array.sizes[: array.rank], _dtype(array.type))
    ctypes.memmove(copy.ctypes.data, array.data, copy.nbytes)  # string_at would cut the length to 32 bits.
    return copy


def _write(array: FfiCallbackArray, value: Any) -> None:
    if array.type == b"token":
        return
    # JAX has checked both the type and the shape, but a mistake here would overwrite memory.
    dense = np.ascontiguousarray(value, _dtype(array.type)).reshape(array.sizes[: array.rank])
    ctypes.memmove(array.data, dense.ctypes.data, dense.nbytes)


@ctypes.CFUNCTYPE(
    None,
    ctypes.py_object,
    ctypes.c_int,
    ctypes.c_int,
    ctypes.POINTER(FfiCallbackArray),
    ctypes.c_void_p,
    ctypes.c_size_t,
)
def trampoline(function: Callable, operands: int, results: int, arrays: Any, message: int, room: int) -> None:
    """Leaves the message empty if all went well."""
    text = b""
    try:
        values = function(*map(_read, arrays[:operands]))
        for array, value in zip(arrays[operands : operands + results], values, strict=True):
            _write(array, value)
    except BaseException as error:  # Nothing may unwind through the program.
        text = f"CpuCallback error calling callback: {type(error).__name__}: {error}".encode(errors="replace")
        text = text[: room - 1].decode(errors="ignore").encode()
    ctypes.memmove(message, text, len(text) + 1)
