"""fusee, an optimising tensor compiler. Run a JAX program on it with JAX_PLATFORMS=fusee.

This folder is also an installation prefix: it holds the library and the command.
"""

from importlib import resources
from typing import Any

LIBRARY = str(resources.files(__name__) / "lib" / "libfusee.so.0")
COMMAND = str(resources.files(__name__) / "bin" / "fusee")


def is_fusee(client: Any) -> bool:
    """Whether a JAX client, such as `jax.devices()[0].client`, is one of fusee's."""
    return "fusee" in client.platform_version
