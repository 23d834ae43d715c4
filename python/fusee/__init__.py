"""fusee, an optimising tensor compiler. Run a JAX program on it with JAX_PLATFORMS=fusee.

This folder is also an installation prefix: it holds the library and the command.
"""

from pathlib import Path
from typing import Any

LIBRARY = Path(__file__).parent / "lib" / "libfusee.so.0"
COMMAND = Path(__file__).parent / "bin" / "fusee"


def is_fusee(client: Any) -> bool:
    """Whether a JAX client, such as `jax.devices()[0].client`, is one of fusee's."""
    return "fusee" in client.platform_version
