"""Seeded random HLO programs whose results are defined.

A program grows by rules, each of which takes a value and adds a few instructions that use it. Importing a
module registers its rules.
"""

from . import (
    algorithms,
    contractions,
    control,
    elementwise,
    indexing,
    movement,
    networks,
    reductions,
    sorting,
    traps,
)
from .computation import generate

__all__ = [
    "algorithms",
    "contractions",
    "control",
    "elementwise",
    "generate",
    "indexing",
    "movement",
    "networks",
    "reductions",
    "sorting",
    "traps",
]
