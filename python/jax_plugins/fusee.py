"""What JAX calls as it starts. It does nothing unless `jax_platforms` names one of fusee's platforms."""

import jax


def initialize() -> None:
    if "fusee" in (jax.config.jax_platforms or ""):
        from fusee import platforms

        platforms.register()
