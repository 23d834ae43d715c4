"""fusee, an optimising tensor compiler. Run a JAX program on it with JAX_PLATFORMS=fusee.

This folder is also an installation prefix: it holds the library and the command.
"""

from pathlib import Path

LIBRARY = Path(__file__).parent / "lib" / "libfusee.so.0"
COMMAND = Path(__file__).parent / "bin" / "fusee"
