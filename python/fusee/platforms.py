"""Puts fusee's platforms into JAX's table of backends.

Every client of fusee calls itself "cpu", since jaxlib ties callbacks, DLPack and the compile cache to that
name. The one for the processor also takes the key "cpu", unless the user asked for that too, and stock
XLA:CPU moves to the key "xla". JAX logs what a plugin's `initialize` raises and goes on, so all that can fail
happens in the factories, whose errors reach the user.
"""

import functools
import os
import re

import jax
from jax._src import distributed, xla_bridge
from jax._src.lib import xla_client

from fusee import LIBRARY, dlpack, forking, handlers, lowering

TARGETS = {"fusee": "cpu", "fusee_cuda": "cuda", "fusee_cuda_sim": "cuda-sim"}


def register() -> None:
    """Registers the platforms that `jax_platforms` names, and rewrites it in terms of their keys."""
    named = [name.strip() for name in jax.config.jax_platforms.split(",")]
    ours = [name for name in named if name in TARGETS]
    if not ours:
        return
    # Callbacks need a "cpu" backend, so a GPU platform brings one along.
    keys = {"xla": "cpu"} if "cpu" in named else {"fusee": "cpu"}
    started = named if "cpu" in named else [*named, "fusee", "xla"]

    factories = xla_bridge._backend_factories
    factories[keys.get("xla", "xla")] = factories["cpu"]
    for name in TARGETS.keys() & started:
        factory = functools.partial(_make_client, TARGETS[name])
        xla_bridge.register_backend_factory(keys.get(name, name), factory, fail_quietly=False)

    # jax.devices takes each name that the user may know a platform by.
    aliases = xla_bridge._alias_to_platforms
    aliases.update({name: [key] for name, key in keys.items()})
    if "gpu" not in named:
        aliases["gpu"] += [name for name in ours if name != "fusee"]
    jax.config.update("jax_platforms", ",".join(dict.fromkeys(keys.get(name, name) for name in started)))
    handlers.watch_registrations()


def _make_client(target: str) -> xla_client.Client:
    _refuse_several_devices(target)
    _load_plugin()
    return xla_client.make_c_api_client("fusee", {"target": target, **handlers.client_options()})


def _refuse_several_devices(target: str) -> None:
    counts = {"jax.distributed": distributed.global_state.num_processes}
    if target == "cpu":
        flag = "--xla_force_host_platform_device_count"
        forced = re.findall(rf"{flag}=(\d+)", os.environ.get("XLA_FLAGS", ""))
        if jax.config.jax_num_cpu_devices >= 0:
            counts["jax_num_cpu_devices"] = jax.config.jax_num_cpu_devices
        elif forced:
            counts[f"{flag} in XLA_FLAGS"] = int(forced[-1])
    for setting, count in counts.items():
        if count > 1:
            raise NotImplementedError(
                f"fusee does not support several devices, and {setting} asks for {count}"
            )


@functools.cache
def _load_plugin() -> None:
    xla_client.load_pjrt_plugin_dynamically("fusee", LIBRARY)
    xla_client.initialize_pjrt_plugin("fusee")
    lowering.prefer_general_rules()
    dlpack.allow_copies()
    forking.watch_forks()
