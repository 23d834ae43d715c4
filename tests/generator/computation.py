"""Computations under construction, and where their operands come from.

`fusee check` fills float parameters from [-0.9, 1.1) and integers from 0 to 7. Most inputs are turned into
small whole numbers, on which sums are exact in any order.
"""

import itertools
import math
import random

from .values import (
    COMPLEX,
    EXTENTS,
    FLOATS,
    INTEGERS,
    LONG_EXTENTS,
    MAX_RANK,
    SMALL_EXTENTS,
    TYPES,
    WIDE_FLOATS,
    Value,
    bits_of,
    integer_limits,
    listed,
    number_text,
    shape_text,
    tuple_text,
)

RULES: dict = {}
COMMON_TYPES = ["f32"] * 8 + ["s32"] * 3 + ["bf16"] * 2 + ["f64"] * 2 + ["f16", "pred", "c64"]
SPECIAL_FLOATS = [math.nan, math.inf, -math.inf, -0.0]
LARGE_SHARE = 0.15


def rule(weight):
    """Registers a function from a computation and a value to new values, or to None if it does not apply."""

    def register(function):
        RULES[function] = weight
        return function

    return register


class Program:
    """What all the computations of one module share."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.texts = []
        self.numbers = itertools.count()
        self.is_large = rng.random() < LARGE_SHARE
        self.elements = (
            int(50_000 * 20 ** rng.random() ** 2) if self.is_large else rng.choice([20, 300, 5000])
        )
        self.types = [
            rng.choice(COMMON_TYPES if rng.random() < 0.7 else TYPES) for _ in range(rng.randint(1, 3))
        ]
        self.whole_share = rng.choice([1, 1, 0.8, 0])
        self.special_share = rng.choice([0, 0, 0, 0.3])
        self.empty_share = rng.choice([0] * 7 + [0.15])
        # Stressing a few rules in each program makes runs of related ops, which fuse and simplify.
        self.weights = [weight * rng.choice([0.1, 1, 1, 4]) for weight in RULES.values()]


class Computation:
    def __init__(self, program, parent=None):
        self.program, self.parent, self.random = program, parent, program.random
        self.depth = parent.depth + 1 if parent else 0
        self.name = self.new_name("computation")
        self.lines, self.parameters, self.pool, self.used = [], [], [], set()
        self.captured = []  # The parent's values that are the last parameters.

    def new_name(self, stem):
        return f"{stem}.{next(self.program.numbers)}"

    def chance(self, probability):
        return self.random.random() < probability

    def subset(self, items, probability=0.5):
        return [item for item in items if self.chance(probability)]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def fits(self, sizes):
        return (
            len(sizes) <= MAX_RANK and math.prod(max(size, 1) for size in sizes) <= 2 * self.program.elements
        )

    # Instructions.

    def instruction(self, shape, opcode, operands, **attributes):
        """Operands are values or text. A list of integers is an attribute in braces."""
        name = self.new_name(opcode)
        names = [operand.name if isinstance(operand, Value) else str(operand) for operand in operands]
        self.used.update(names)
        text = "".join(
            f", {key}={listed(value) if isinstance(value, list | tuple | range) else value}"
            for key, value in attributes.items()
        )
        self.lines.append(f"{name} = {shape} {opcode}({', '.join(names)}){text}")
        return name

    def emit(self, type_, sizes, opcode, *operands, **attributes):
        name = self.instruction(shape_text(type_, sizes), opcode, operands, **attributes)
        return Value(name, type_, tuple(sizes))

    def emit_tuple(self, likes, opcode, *operands, **attributes):
        """The elements of an instruction whose result is a tuple shaped as `likes`."""
        name = self.instruction(tuple_text(likes), opcode, operands, **attributes)
        return [self.emit(v.type, v.sizes, "get-tuple-element", name, index=at) for at, v in enumerate(likes)]

    def emit_variadic(self, types, sizes, opcode, *operands, **attributes):
        if len(types) == 1:
            return [self.emit(types[0], sizes, opcode, *operands, **attributes)]
        return self.emit_tuple(
            [Value("", type_, tuple(sizes)) for type_ in types], opcode, *operands, **attributes
        )

    def pack(self, values):
        return self.instruction(tuple_text(values), "tuple", values)

    def apply(self, opcode, *operands, **attributes):
        """An elementwise op shaped as its last operand that is a value. Numbers become splats."""
        like = [operand for operand in operands if isinstance(operand, Value)][-1]
        values = [v if isinstance(v, Value) else self.splat(like.type, like.sizes, v) for v in operands]
        type_ = "pred" if opcode in ("compare", "is-finite") else like.type
        return self.emit(type_, like.sizes, opcode, *values, **attributes)

    def compare(self, direction, left, right, **attributes):
        return self.apply("compare", left, right, direction=direction, **attributes)

    def convert(self, x, type_):
        if x.type in COMPLEX and type_ not in COMPLEX:
            x = self.emit(COMPLEX[x.type], x.sizes, self.random.choice(["real", "imag"]), x)
        if type_ in COMPLEX and x.type not in COMPLEX:
            x = self.convert(x, COMPLEX[type_])
        if type_ == "f4e2m1fn" and x.type != type_:  # It has no NaN.
            x = self.without_nans(x)
        return x if x.type == type_ else self.emit(type_, x.sizes, "convert", x)

    def without_nans(self, x):
        return self.apply("select", self.compare("NE", x, x), 1, x) if x.type in FLOATS else x

    def broadcast(self, x, sizes, dimensions=()):
        if not sizes:
            return x
        return self.emit(x.type, sizes, "broadcast", x, dimensions=dimensions)

    def reshape(self, x, sizes):
        return self.emit(x.type, sizes, "reshape", x)

    def splat(self, type_, sizes, number):
        return self.broadcast(self.emit(type_, (), "constant", number_text(type_, number)), sizes)

    def constant(self, type_, sizes, draw):
        def nested(rest):
            return listed(nested(rest[1:]) for _ in range(rest[0])) if rest else number_text(type_, draw())

        return self.emit(type_, sizes, "constant", nested(sizes))

    def iota(self, type_, sizes, dimension):
        return self.emit(type_, sizes, "iota", iota_dimension=dimension)

    def parameter(self, type_, sizes):
        self.parameters.append(Value(self.new_name("parameter"), type_, tuple(sizes)))
        return self.parameters[-1]

    def finish(self, results, takes_tuple=False, gives_tuple=False, keyword=""):
        """Adds the computation to the module and returns its name."""
        body, self.lines = self.lines, []
        whole = takes_tuple and self.instruction(tuple_text(self.parameters), "parameter", [0])
        for at, value in enumerate(self.parameters):
            source = f"get-tuple-element({whole}), index={at}" if whole else f"parameter({at})"
            self.lines.append(f"{value.name} = {value.shape} {source}")
        self.lines += body
        root = self.pack(results) if gives_tuple or len(results) != 1 else results[0].name
        lines = "".join(f"  {'ROOT ' * line.startswith(root + ' ')}{line}\n" for line in self.lines)
        self.program.texts.append(f"{keyword}{self.name} {{\n{lines}}}\n")
        return self.name

    def scalar_function(self, types, body):
        """The name of a computation on scalars. `body` takes it and its parameters."""
        inner = Computation(self.program)
        results = body(inner, *[inner.parameter(type_, ()) for type_ in types])
        return inner.finish(results if isinstance(results, list) else [results])

    # Choosing shapes and operands.

    def some_type(self):
        return self.random.choice(self.program.types if self.chance(0.85) else TYPES)

    def some_extent(self, limit):
        if self.chance(self.program.empty_share):
            return 0
        return self.random.choice([extent for extent in EXTENTS + LONG_EXTENTS if extent <= max(limit, 1)])

    def some_sizes(self):
        is_large, room = self.program.is_large, self.program.elements
        rank = self.random.choice([0 + is_large, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8])
        sizes = []
        for left in range(rank, 0, -1):
            if left == 1 and (is_large or self.chance(0.3)):
                sizes.append(max(room, 1))
            else:
                sizes.append(
                    self.some_extent(min(room, max(SMALL_EXTENTS[-1] // left, 6 * room ** (1 / left))))
                )
            room //= max(sizes[-1], 1)
        return tuple(self.shuffled(sizes))

    def some_number(self, type_):
        if type_ in WIDE_FLOATS and self.chance(self.program.special_share / 3):
            return self.random.choice(SPECIAL_FLOATS)
        if type_ in INTEGERS and self.chance(0.1):
            return self.random.choice([*integer_limits(type_), self.random.randint(*integer_limits(type_))])
        if type_ in COMPLEX:
            return complex(self.random.randint(-2, 2), self.random.randint(-2, 2))
        if type_ in WIDE_FLOATS and self.chance(0.2):
            return self.random.choice(
                [0.5, -0.25, 1.5] if self.chance(self.program.whole_share) else [0.1, 1e-3]
            )
        return self.random.randint(-3, 4)

    def raw_input(self, type_, sizes):
        """A new parameter of the entry, passed down to this computation."""
        return (
            self.capture(self.parent.raw_input(type_, sizes)) if self.parent else self.parameter(type_, sizes)
        )

    def capture(self, outer):
        self.captured.append(outer)
        return self.parameter(outer.type, outer.sizes)

    def new_input(self, type_, sizes):
        if type_ in COMPLEX and self.chance(self.program.whole_share):
            return self.emit(type_, sizes, "complex", *[self.new_input(COMPLEX[type_], sizes) for _ in "ri"])
        if type_ in FLOATS and self.chance(self.program.whole_share):
            if type_ in WIDE_FLOATS and self.chance(0.5):
                x = self.apply("floor", self.apply("multiply", self.raw_input(type_, sizes), 2))
            else:
                integers = self.raw_input(self.random.choice(["s8", "s32"]), sizes)
                x = self.convert(self.apply("subtract", integers, 3), type_)
        else:
            x = self.raw_input(type_, sizes)
        if type_ in INTEGERS and bits_of(type_) >= 8 and self.chance(0.4):
            if self.chance(0.5):  # Spreads the values over the whole type.
                x = self.apply("multiply", x, self.random.randint(*integer_limits(type_)))
            x = self.apply("subtract", x, 3)
        if type_ in WIDE_FLOATS and self.chance(self.program.special_share):
            is_rare = self.compare("GT", self.raw_input("f32", sizes), self.random.choice([0.8, 1.09]))
            x = self.apply("select", is_rare, self.random.choice(SPECIAL_FLOATS), x)
        return x

    def adapted(self, x, sizes):
        """`x` moved into these sizes, or None."""
        if x.sizes == sizes:
            return x
        free, dimensions = list(range(len(sizes))), []
        for size in x.sizes:
            matches = [dimension for dimension in free if sizes[dimension] == size]
            if not matches:
                return self.reshape(x, sizes) if x.elements == math.prod(sizes) else None
            dimensions.append(self.random.choice(matches))
            free.remove(dimensions[-1])
        if dimensions != sorted(dimensions):
            order = sorted(range(x.rank), key=dimensions.__getitem__)
            x = self.emit(x.type, [x.sizes[at] for at in order], "transpose", x, dimensions=order)
        return self.broadcast(x, sizes, sorted(dimensions)) if free else x

    def operand(self, type_, sizes):
        """A value of this shape: an old one if possible, so that values have several users."""
        sizes = tuple(sizes)
        if self.chance(0.7):
            candidates = self.shuffled(self.pool)
            if self.chance(0.6):
                candidates.sort(key=lambda value: value.sizes != sizes)
            for candidate in candidates:
                if x := self.adapted(candidate, sizes):
                    return self.convert(x, type_)
        if self.chance(0.12):
            return self.splat(type_, sizes, self.some_number(type_))
        if self.chance(0.2) and 0 < math.prod(sizes) <= 64:
            return self.constant(type_, sizes, lambda: self.some_number(type_))
        if self.chance(0.1) and sizes:
            dimension = self.random.randrange(len(sizes))
            if sizes[dimension] <= 100 and type_ != "pred" and bits_of(type_) >= 16:
                return self.iota(type_, sizes, dimension)
            return self.convert(self.apply("remainder", self.iota("s32", sizes, dimension), 5), type_)
        if self.parent and self.chance(0.5):
            return self.capture(self.parent.operand(type_, sizes))
        if self.chance(0.25) and sizes:
            dimensions = self.subset(range(len(sizes)))
            return self.broadcast(self.new_input(type_, [sizes[at] for at in dimensions]), sizes, dimensions)
        self.pool.append(self.new_input(type_, sizes))
        return self.pool[-1]

    def scalar(self, type_):
        return self.operand(type_, ()) if self.chance(0.3) else self.splat(type_, (), self.some_number(type_))

    def grow(self, steps):
        while steps > 0:
            x = self.pool[-1] if self.chance(0.6) else self.random.choice(self.pool)
            if x.elements * 100 < self.program.elements and self.program.is_large and self.chance(0.7):
                x = max(self.shuffled(self.pool), key=lambda value: value.elements)
            made = self.random.choices(list(RULES), self.program.weights)[0](self, x)
            if made:
                self.pool += made if isinstance(made, list) else [made]
                steps -= 1

    def unused(self):
        return [value for value in self.pool if value.name not in self.used]


def generate(seed):
    """The text of a module. The same seed gives the same text."""
    program = Program(seed)
    entry = Computation(program)
    entry.pool.append(entry.new_input(program.types[0], entry.some_sizes()))
    entry.grow(program.random.choice([1, 2, 3, 5, 8] if program.is_large else [1, 2, 3, 5, 8, 12, 20]))
    results = entry.unused() + entry.subset(entry.pool, 0.1) or entry.pool[-1:]
    entry.finish(results, keyword="ENTRY ")
    donors = entry.subset(range(len(entry.parameters)), program.random.choice([0, 0.5, 1]))
    return (
        f"HloModule random_{seed}, buffer_donor={listed(f'({at}, {{}})' for at in donors)}\n\n"
        + "\n".join(program.texts)
    )
