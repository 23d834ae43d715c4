"""Element types, shapes, and how HLO spells them."""

import math
from dataclasses import dataclass

SIGNED = ["s8", "s16", "s32", "s64"]
UNSIGNED = ["u8", "u16", "u32", "u64"]
TINY_INTEGERS = ["s2", "s4", "u2", "u4"]
INTEGERS = SIGNED + UNSIGNED + TINY_INTEGERS
WIDE_FLOATS = ["f16", "bf16", "f32", "f64"]
TINY_FLOATS = [
    *["f4e2m1fn", "f8e3m4", "f8e4m3", "f8e4m3fn", "f8e4m3fnuz"],
    *["f8e4m3b11fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0fnu"],
]
FLOATS = WIDE_FLOATS + TINY_FLOATS
COMPLEX = {"c64": "f32", "c128": "f64"}
TYPES = ["pred", *INTEGERS, *FLOATS, *COMPLEX]

SMALL_EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8]
EXTENTS = [
    *SMALL_EXTENTS,
    9,
    12,
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    63,
    64,
    65,
    100,
    127,
    128,
    129,
    255,
    256,
    257,
]
LONG_EXTENTS = [500, 768, 1000, 1023, 1024, 1025, 4096, 4099]
MAX_RANK = 8


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    sizes: tuple

    @property
    def rank(self):
        return len(self.sizes)

    @property
    def elements(self):
        return math.prod(self.sizes)

    @property
    def shape(self):
        return shape_text(self.type, self.sizes)


def bits_of(type_):
    if type_ in ("pred", "bf16"):
        return 8 if type_ == "pred" else 16
    return int(type_[1:].split("e")[0])


def integer_limits(type_):
    count = 2 ** bits_of(type_)
    return (-count // 2, count // 2 - 1) if type_[0] == "s" else (0, count - 1)


def listed(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


def shape_text(type_, sizes):
    return f"{type_}[{','.join(map(str, sizes))}]"


def tuple_text(values):
    return "(" + ", ".join(value.shape for value in values) + ")"


def number_text(type_, number):
    """The number, or one near it that the type can hold."""
    if type_ == "pred":
        return "true" if number > 0 else "false"
    if type_ in INTEGERS:
        low, high = integer_limits(type_)
        return str(int(min(max(number, low), high)))
    if type_ in COMPLEX:
        return f"({number.real}, {number.imag})"
    if type_ == "f8e8m0fnu":
        return str(2.0 ** round(min(max(number, -3), 3)))
    if type_ in TINY_FLOATS:
        return str(float(round(min(max(number, -4), 4))))
    return str(number)


def replaced(sizes, dimension, size):
    return (*sizes[:dimension], size, *sizes[dimension + 1 :])


def others(rank, dimensions):
    return [dimension for dimension in range(rank) if dimension not in dimensions]


def picked(sizes, dimensions):
    return tuple(sizes[dimension] for dimension in dimensions)
