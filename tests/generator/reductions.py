"""Rules for reduce, reduce-window and select-and-scatter.

Every reducer is associative, and all but argmax among NaNs are commutative.
"""

import math

from .computation import rule
from .movement import rolled
from .values import COMPLEX, INTEGERS, SIGNED, TINY_FLOATS, WIDE_FLOATS, others, picked
from .windows import Window, some_window, window_sizes, window_text

IDENTITIES = {"add": 0, "multiply": 1, "maximum": -math.inf, "minimum": math.inf, "or": 0, "xor": 0}
WORK_PER_ELEMENT = 5


def some_monoid(c, type_):
    if type_ == "pred":
        return c.random.choice(["and", "or", "xor"])
    if type_ in COMPLEX:
        return "add"
    if type_ in TINY_FLOATS:  # Their sums overflow at once.
        return c.random.choice(["maximum", "minimum"])
    extra = ["multiply", "and", "or", "xor"] if type_ in INTEGERS else []
    return c.random.choice(["add"] * 5 + ["maximum", "maximum", "minimum", *extra])


def monoid(c, types, opcodes):
    def body(f, *parameters):
        return [
            f.apply(opcode, *f.shuffled(parameters[at :: len(types)])) for at, opcode in enumerate(opcodes)
        ]

    return c.scalar_function(types * 2, body)


def identity(c, type_, opcode):
    if opcode == "and":
        return c.apply("not", c.splat(type_, (), 0))
    return c.splat(type_, (), IDENTITIES[opcode])


def some_initial(c, type_, opcode):
    return c.scalar(type_) if c.chance(0.3) else identity(c, type_, opcode)


def some_axes(c, x):
    if not x.rank or c.chance(0.3):
        return c.subset(range(x.rank))
    return c.random.choice(
        [[x.rank - 1], [x.rank - 1], [0], [c.random.randrange(x.rank)], list(range(x.rank))]
    )


def reduce_with(c, arrays, initials, axes, reducer):
    sizes = picked(arrays[0].sizes, others(arrays[0].rank, axes))
    types = [array.type for array in arrays]
    return c.emit_variadic(types, sizes, "reduce", *arrays, *initials, dimensions=axes, to_apply=reducer)


def reduced(c, x, opcode, axes, initial=None):
    return reduce_with(c, [x], [initial or identity(c, x.type, opcode)], axes, monoid(c, [x.type], [opcode]))[
        0
    ]


def reduced_and_spread(c, x, opcode, axes):
    result, kept = reduced(c, x, opcode, axes), others(x.rank, axes)
    c.pool += [result] * c.chance(0.3)
    if c.chance(0.3):  # As keepdims does.
        result = c.reshape(
            c.reshape(result, [1 if at in axes else x.sizes[at] for at in range(x.rank)]), result.sizes
        )
    return c.broadcast(result, x.sizes, kept)


@rule(9)
def reduce(c, x):
    opcode = some_monoid(c, x.type)
    return reduced(c, x, opcode, c.shuffled(some_axes(c, x)), some_initial(c, x.type, opcode))


@rule(0.6)
def float_product(c, x):
    axes = some_axes(c, x)
    if x.type not in WIDE_FLOATS and x.type not in COMPLEX:
        return None
    if math.prod(picked(x.sizes, axes)) > 8:  # Keeps it from overflowing.
        if x.type in COMPLEX:
            return None
        x = c.apply("select", c.compare("LT", x, 0), -1, c.splat(x.type, x.sizes, 1))
    return reduced(c, x, "multiply", axes, some_initial(c, x.type, "multiply"))


@rule(3)
def sibling_reductions(c, x):
    axes, siblings = some_axes(c, x), []
    for _ in range(c.random.randint(2, 3)):
        y = c.random.choice([c.convert(x, c.some_type()), x, c.operand(x.type, x.sizes)])
        y = c.apply("multiply", y, y) if y.type != "pred" and c.chance(0.3) else y
        siblings.append(reduced(c, y, some_monoid(c, y.type), axes if c.chance(0.75) else some_axes(c, x)))
    return siblings


@rule(4)
def reduce_then_broadcast(c, x):
    spread = reduced_and_spread(c, x, some_monoid(c, x.type), some_axes(c, x))
    return c.apply(some_monoid(c, x.type), c.operand(x.type, x.sizes) if c.chance(0.3) else x, spread)


@rule(3)
def reduce_beside_a_roll(c, x):
    """The roll cuts the loops of a kernel that has tile-local values."""
    axes = some_axes(c, x)
    kept = [at for at in others(x.rank, axes) if x.sizes[at] > 1]
    if not kept:
        return None
    dimension = c.random.choice(kept)
    moved = rolled(c, c.operand(x.type, x.sizes), dimension, c.random.choice([1, x.sizes[dimension] - 1]))
    opcode = some_monoid(c, x.type)
    return moved and c.apply(opcode, moved, reduced_and_spread(c, x, opcode, axes))


@rule(2)
def softmax(c, x):
    if x.type not in WIDE_FLOATS:
        return None
    axes = some_axes(c, x)
    shifted = c.apply("subtract", x, reduced_and_spread(c, x, "maximum", axes))
    powers = c.apply("exponential", shifted)
    total = reduced_and_spread(c, powers, "add", axes)
    return (
        c.apply("divide", powers, total)
        if c.chance(0.7)
        else c.apply("subtract", shifted, c.apply("log", total))
    )


@rule(2)
def normalise(c, x):
    if x.type not in WIDE_FLOATS:
        return None
    axes, y = some_axes(c, x), c.convert(x, "f64" if x.type == "f64" else "f32")
    count = max(math.prod(picked(x.sizes, axes)), 1)
    if c.chance(0.6):
        y = c.apply("subtract", y, c.apply("divide", reduced_and_spread(c, y, "add", axes), count))
    variance = c.apply("divide", reduced_and_spread(c, c.apply("multiply", y, y), "add", axes), count)
    return c.convert(c.apply("multiply", y, c.apply("rsqrt", c.apply("add", variance, 0.01))), x.type)


@rule(1.5)
def variadic_reduce(c, x):
    arrays = [x] + [c.operand(c.some_type(), x.sizes) for _ in range(c.random.randint(1, 2))]
    types = [array.type for array in arrays]
    opcodes = [some_monoid(c, type_) for type_ in types]
    initials = [some_initial(c, type_, opcode) for type_, opcode in zip(types, opcodes, strict=True)]
    return reduce_with(c, arrays, initials, some_axes(c, x), monoid(c, types, opcodes))


def argmax_reducer(c, types, direction):
    """As JAX spells it."""

    def body(f, value, index, other_value, other_index):
        keeps = f.apply("or", f.compare(direction, value, other_value), f.compare("NE", value, value))
        wins_tie = f.apply("and", f.compare("EQ", value, other_value), f.compare("LT", index, other_index))
        keeps_index = f.apply("or", keeps, wins_tie)
        return [
            f.apply("select", keeps, value, other_value),
            f.apply("select", keeps_index, index, other_index),
        ]

    return c.scalar_function(types * 2, body)


@rule(2.5)
def argmax(c, x):
    if not x.rank or x.type in COMPLEX or x.type in TINY_FLOATS:
        return None
    axis, index_type = c.random.randrange(x.rank), c.random.choice(["s32", "s32", "s64"])
    direction, opcode = c.random.choice([("GT", "maximum"), ("LT", "minimum")])
    arrays = [x, c.iota(index_type, x.sizes, axis)]
    initials = [identity(c, x.type, opcode), c.splat(index_type, (), 0)]
    value, index = reduce_with(
        c, arrays, initials, [axis], argmax_reducer(c, [x.type, index_type], direction)
    )
    return index if c.chance(0.5) else [value, index]


@rule(1.2)
def unusual_reducer(c, x):
    bodies = []
    if x.type in INTEGERS:
        bodies.append(lambda f, a, b: f.apply("add", f.apply("add", a, b), 1))
        bodies.append(lambda f, a, b: f.apply("add", f.apply("multiply", a, b), f.apply("add", a, b)))
        bodies.append(lambda f, a, b: f.apply("select", f.compare("GE", a, b), a, b))
    if x.type in WIDE_FLOATS + SIGNED:
        bodies.append(lambda f, a, b: f.apply("maximum", f.apply("abs", a), f.apply("abs", b)))
    if x.type == "pred":
        bodies.append(lambda f, a, b: f.compare("EQ", a, b))
    if not bodies:
        return None
    reducer = c.scalar_function([x.type] * 2, c.random.choice(bodies))
    return reduce_with(c, [x], [c.splat(x.type, (), c.random.randint(0, 2))], some_axes(c, x), reducer)


def reduce_windows(c, arrays, windows):
    types, sizes = [array.type for array in arrays], window_sizes(windows, arrays[0].sizes)
    if not c.fits(sizes):
        return None
    opcodes = [some_monoid(c, type_) for type_ in types]
    # HLO does not say how often padding applies the initial value.
    choose = identity if any(window.reads_padding() for window in windows) else some_initial
    initials = [choose(c, type_, opcode) for type_, opcode in zip(types, opcodes, strict=True)]
    attributes = {"window": window_text(windows), "to_apply": monoid(c, types, opcodes)}
    return c.emit_variadic(types, sizes, "reduce-window", *arrays, *initials, **attributes)


def some_windows(c, x, is_plain=False):
    windows = [Window() for _ in x.sizes]
    for at in c.random.sample(range(x.rank), min(x.rank, c.random.choice([1, 2, 2, 3]))):
        windows[at] = some_window(c, x.sizes[at], is_plain)
    work = math.prod(window_sizes(windows, x.sizes)) * math.prod(window.size for window in windows)
    return work <= WORK_PER_ELEMENT * max(c.program.elements, 20_000) and windows


@rule(3)
def pooling(c, x):
    windows = some_windows(c, x)
    return windows and reduce_windows(c, [x] + [c.operand(c.some_type(), x.sizes)] * c.chance(0.15), windows)


@rule(4)
def cumulative(c, x):
    if not x.rank or not x.elements:
        return None
    axis, windows = c.random.randrange(x.rank), [Window() for _ in x.sizes]
    size = x.sizes[axis]
    windows[axis] = Window(size, low=size - 1) if c.chance(0.7) else Window(size, high=size - 1)
    return reduce_windows(c, [x], windows)


@rule(1.5)
def select_and_scatter(c, x):
    if (
        x.type not in WIDE_FLOATS + SIGNED
        or not x.elements
        or not (windows := some_windows(c, x, is_plain=True))
    ):
        return None
    direction = c.random.choice(["GE", "GE", "LE", "GT"])
    opcode = "add" if c.chance(0.8) else "maximum"
    return c.emit(
        x.type,
        x.sizes,
        "select-and-scatter",
        c.without_nans(x),
        c.operand(x.type, window_sizes(windows, x.sizes)),
        some_initial(c, x.type, opcode),
        window=window_text(windows),
        select=c.scalar_function([x.type] * 2, lambda f, a, b: f.compare(direction, a, b)),
        scatter=monoid(c, [x.type], [opcode]),
    )
