"""Tells the library what serves each custom call. The C side of this is src/ffi/calls.h.

Handlers come from jaxlib's own registry, which holds LAPACK's and every `jax.ffi` target. jaxlib does not
give back a handler's instantiate stage, nor the types of states, so those are noted as they are registered.
"""

import ctypes
from typing import Any

from jax._src.lib import _jax, lapack, xla_client

from fusee import callbacks

CALLBACK_TARGETS = {"xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback"}

_instantiators: dict[str, Any] = {}
_types: list[dict[str, Any]] = []

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class FfiHandlers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("instantiate", "execute", "callback")]


def watch_registrations() -> None:
    """jaxlib queues registrations until the first stock client starts, so a call before that sees all."""
    xla_client.register_custom_type_handler("cpu", _register_type)
    xla_client.register_custom_call_handler("cpu", _register_target)


def client_options() -> dict[str, int | None]:
    return {"find_handlers": _address(_find_handlers), "find_type": _address(_find_type)}


def _register_type(name: str, registration: dict[str, Any]) -> None:
    _jax.register_custom_type(name, registration)
    _types.append(registration)


def _register_target(name: str, target: Any, *rest: Any) -> None:
    _jax.register_custom_call_target(name, target, *rest)
    if isinstance(target, dict) and "instantiate" in target:
        _instantiators[name] = target["instantiate"]


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


def _content(capsule: Any) -> int:
    return 0 if capsule is None else _capsule_pointer(capsule, _capsule_name(capsule))


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.POINTER(FfiHandlers))
def _find_handlers(target: bytes, found: Any) -> None:
    name = target.decode(errors="replace")
    if name in CALLBACK_TARGETS:
        found.contents.callback = _address(callbacks.trampoline)
        return
    stages = _jax.custom_call_targets("Host").get(name)
    if not isinstance(stages, dict):  # Unknown, or of the untyped kind that came before the FFI.
        return
    if name in lapack._lapack.registrations():  # Lowering binds LAPACK, but a loaded program is not lowered.
        lapack._lapack.initialize()
    found.contents.instantiate = _content(_instantiators.get(name))
    found.contents.execute = _content(stages.get("execute"))


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)
def _find_type(type_id: int) -> int:
    for registration in _types:
        if ctypes.c_int64.from_address(_content(registration["type_id"])).value == type_id:
            return _content(registration.get("type_info"))
    return 0
