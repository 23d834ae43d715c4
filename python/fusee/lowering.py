"""Chooses how JAX spells its primitives for fusee.

A platform named "cpu" gets rules that were written around the weaknesses of XLA:CPU. Where the rule for all
other platforms gives the same results and suits fusee better, this takes that one. The tables are shared
with stock XLA, so the choice is made for each program, by the backend that it is lowered for.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from jax._src.interpreters import mlir

from fusee import is_fusee

GENERAL = {
    "dot_general",  # Takes the algorithms that only a GPU has.
    "threefry2x32",  # Unrolled, it fuses with what uses the bits.
    "select_and_scatter_add",  # Needs no padded copy.
    "lgamma",  # These two would be calls into jaxlib, which fuse with nothing.
    "digamma",
    "random_gamma_grad",  # On vectors, not element by element.
}


def prefer_general_rules() -> None:
    rules = mlir._platform_specific_lowerings["cpu"]
    for primitive, entry in list(rules.items()):
        if primitive.name in GENERAL:
            rule = functools.partial(_lower, mlir._lowerings[primitive].rule, entry.rule)
            rules[primitive] = dataclasses.replace(entry, rule=rule)


def _lower(ours: Callable, stock: Callable, context: Any, /, *operands: Any, **parameters: Any) -> Any:
    backend = context.module_context.backend  # None for jax.export, whose result may run anywhere.
    rule = ours if backend is not None and is_fusee(backend) else stock
    return rule(context, *operands, **parameters)
