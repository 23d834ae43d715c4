"""Rules for stable sorts and topk. Every comparator is a strict weak order on its operands."""

import math

from .computation import rule
from .movement import sliced_along
from .values import COMPLEX, FLOATS, INTEGERS, SIGNED, WIDE_FLOATS

MAX_SORTED_ELEMENTS = 120_000


def jax_key(f, x):
    """Makes zeros equal, and NaNs equal and last."""
    if x.type not in WIDE_FLOATS:
        return x
    return f.apply("select", f.compare("NE", x, x), math.nan, f.apply("select", f.compare("EQ", x, 0), 0, x))


def ordered(f, direction, left, right):
    return f.compare(direction, left, right, **({"type": "TOTALORDER"} if left.type in WIDE_FLOATS else {}))


def jax_comparator(key_count):
    def body(f, *parameters):
        keys = [jax_key(f, parameter) for parameter in parameters[: 2 * key_count]]
        verdict = None
        for at in reversed(range(key_count)):
            pair = keys[2 * at : 2 * at + 2]
            less = ordered(f, "LT", *pair)
            verdict = (
                f.apply("or", less, f.apply("and", ordered(f, "EQ", *pair), verdict)) if verdict else less
            )
        return verdict

    return body


def other_comparator(c, type_):
    """For a first operand with no NaNs."""
    direction = c.random.choice(["LT", "GT"])
    bodies = [
        lambda f, a, b, *_: f.compare(direction, a, b),
        lambda f, a, b, *_: f.compare(direction, b, a),
        lambda f, a, b, *_: ordered(f, direction, a, b),
        lambda f, a, b, *_: f.apply("not", f.compare("GE", a, b)),
    ]
    if type_ in WIDE_FLOATS + SIGNED:
        bodies.append(lambda f, a, b, *_: f.compare(direction, f.apply("abs", a), f.apply("abs", b)))
    if type_ in INTEGERS:
        bodies.append(lambda f, a, b, *_: f.compare(direction, f.apply("and", a, 1), f.apply("and", b, 1)))
        bodies.append(lambda f, a, b, *_: f.apply("and", f.compare("LT", a, 1), f.compare("GE", b, 1)))
    return c.random.choice(bodies)


@rule(3)
def sort(c, x):
    if not x.rank or x.type in COMPLEX or x.elements > MAX_SORTED_ELEMENTS:
        return None
    dimension = c.random.randrange(x.rank) if c.chance(0.5) else x.rank - 1
    arrays = [x] + [c.operand(c.some_type(), x.sizes)] * c.chance(0.35)
    arrays += [c.iota("s32", x.sizes, dimension)] * c.chance(0.5)
    keyed = [array.type in WIDE_FLOATS or array.type in INTEGERS for array in arrays]
    if keyed[0] and c.chance(0.6):
        comparator = jax_comparator(2 if keyed[1:2] == [True] and c.chance(0.4) else 1)
    else:
        arrays[0], comparator = c.without_nans(x), other_comparator(c, x.type)
    types = [array.type for array in arrays]
    function = c.scalar_function([type_ for type_ in types for _ in range(2)], comparator)
    results = c.emit_variadic(
        types, x.sizes, "sort", *arrays, dimensions=[dimension], is_stable="true", to_apply=function
    )
    if c.chance(0.25):
        first = range(min(x.sizes[dimension], c.random.randint(1, 10)))
        results = [sliced_along(c, result, dimension, first) for result in results]
    return c.subset(results, 0.8) or results[-1:]


@rule(1.2)
def top_k(c, x):
    if not x.rank or x.type not in WIDE_FLOATS + INTEGERS or x.elements > MAX_SORTED_ELEMENTS:
        return None
    count = min(x.sizes[-1], c.some_extent(x.sizes[-1]))
    # A computed NaN may have either sign, and so come first or last.
    x = jax_key(c, x) if x.type in FLOATS and c.program.special_share else x
    largest = str(c.chance(0.7)).lower()
    return c.emit_variadic([x.type, "s32"], (*x.sizes[:-1], count), "topk", x, k=count, largest=largest)
