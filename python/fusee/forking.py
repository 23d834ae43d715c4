"""Keeps a forked child working. fusee's own threads start again by themselves, but jaxlib's do not.

Before version 0.11, jaxlib compiles on a pool of threads that belongs to the client, so the child gets new
clients. The inherited ones still run what they have compiled, and JAX moves their uncommitted arrays over.
"""

import ctypes
import os
from typing import Any

from jax._src import compiler, xla_bridge
from jax._src.lib import version

_stranded: list[Any] = []  # Clients that cannot compile in this process.


def watch_forks() -> None:
    os.register_at_fork(after_in_child=_in_child)


def _in_child() -> None:
    inherited = list(xla_bridge._backends.values())
    for client in inherited:  # Destroying one would wait for threads that are gone.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))
    if version >= (0, 11):
        return
    if not _stranded:
        _refuse_stranded_clients()
    _stranded.extend(inherited)
    xla_bridge._backends = {}  # Without its lock, which a thread that is gone may hold.
    xla_bridge.get_backend.cache_clear()
    xla_bridge.local_devices.cache_clear()


def _refuse_stranded_clients() -> None:
    stock = compiler.compile_or_get_cached

    def compile_unless_stranded(backend: Any, *arguments: Any, **keywords: Any) -> Any:
        if backend in _stranded:
            raise NotImplementedError(
                "compiling for a device from before a fork is not supported before JAX 0.11: "
                "ask jax.devices() again, and device_put committed arrays there"
            )
        return stock(backend, *arguments, **keywords)

    compiler.compile_or_get_cached = compile_unless_stranded  # type: ignore[assignment]
