"""Rules for ops that move elements by a fixed pattern."""

import math

from .computation import RULES, rule
from .values import picked, replaced


def factors_of(c, size):
    """A random way to write the size as a product."""
    factors = []
    while size > 1 and c.chance(0.6):
        divisors = [d for d in range(2, min(size, 300)) if size % d == 0]
        if not divisors:
            break
        factors.append(c.random.choice(divisors))
        size //= factors[-1]
    return c.shuffled([*factors, size])


@rule(6)
def reshape(c, x):
    sizes: list[int] = []
    at = 0
    while at < x.rank:  # Merges runs of dimensions, and splits them anew.
        end = at + c.random.choice([1, 1, 1, 2, 2, x.rank])
        size = math.prod(x.sizes[at:end])
        sizes += factors_of(c, size) if c.chance(0.5) else [] if size == 1 else [size]
        at = end
    if c.chance(0.2):
        sizes.insert(c.random.randint(0, len(sizes)), 1)
    return c.fits(sizes) and tuple(sizes) != x.sizes and c.reshape(x, sizes)


@rule(6)
def transpose(c, x):
    order = c.shuffled(range(x.rank))
    return x.rank > 1 and c.emit(x.type, picked(x.sizes, order), "transpose", x, dimensions=order)


@rule(12)
def through_a_shuffled_view(c, x):
    """Any rule, on an operand whose dimensions are each several runs of memory."""
    factors = [factor for size in x.sizes for factor in factors_of(c, size)]
    if len(factors) <= x.rank or not c.fits(factors):
        return None
    order = c.shuffled(range(len(factors)))
    source = c.operand(x.type, picked(factors, order))
    view = c.emit(x.type, factors, "transpose", source, dimensions=[order.index(at) for at in sorted(order)])
    return c.random.choices(list(RULES), c.program.weights)[0](c, c.reshape(view, x.sizes))


@rule(4)
def broadcast(c, x):
    sizes, is_old = list(x.sizes), [True] * x.rank
    for _ in range(c.random.choice([1, 1, 2, 3])):
        at = c.random.randint(0, len(sizes))
        sizes.insert(at, c.some_extent(2 * c.program.elements // max(math.prod(sizes), 1)))
        is_old.insert(at, False)
    return c.fits(sizes) and c.broadcast(x, sizes, [at for at, old in enumerate(is_old) if old])


@rule(2)
def reverse(c, x):
    return x.rank and c.emit(x.type, x.sizes, "reverse", x, dimensions=c.subset(range(x.rank), 0.6))


def sliced(c, x, bounds):
    """`bounds` has a range for each dimension."""
    text = ", ".join(f"[{bound.start}:{bound.stop}:{bound.step}]" for bound in bounds)
    return c.emit(x.type, [len(bound) for bound in bounds], "slice", x, slice=f"{{{text}}}")


def sliced_along(c, x, dimension, bound):
    return sliced(c, x, replaced([range(size) for size in x.sizes], dimension, bound))


@rule(5)
def slice_(c, x):
    def some_bound(size):
        if c.chance(0.4) or not size:
            return range(size)
        start = c.random.randrange(size) if c.chance(0.3) else c.random.randrange(min(size, 3))
        least = start + (not c.chance(c.program.empty_share))
        stop = c.random.randint(least, size) if c.chance(0.3) else max(least, size - c.random.randint(0, 2))
        return range(start, stop, c.random.choice([1, 1, 1, 1, 2, 2, 3, 7]))

    return x.rank and sliced(c, x, [some_bound(size) for size in x.sizes])


def padded(c, x, paddings):
    """`paddings` has a low, a high and an interior amount for each dimension."""
    sizes = [
        low + high + size + max(size - 1, 0) * gap
        for size, (low, high, gap) in zip(x.sizes, paddings, strict=True)
    ]
    if not x.rank or min(sizes) < (0 if c.program.empty_share else 1) or not c.fits(sizes):
        return None
    text = "x".join("_".join(map(str, padding)) for padding in paddings)
    return c.emit(x.type, sizes, "pad", x, c.scalar(x.type), padding=text)


@rule(5)
def pad(c, x):
    amounts, gaps = [0, 0, 1, 1, 2, 3, 16, 17, -1, -2], [0, 0, 0, 0, 1, 2]
    changes = c.subset(range(x.rank), 1.5 / max(x.rank, 2))
    paddings = [
        [c.random.choice(some) * (at in changes) for some in (amounts, amounts, gaps)] for at in range(x.rank)
    ]
    return padded(c, x, paddings)


def concatenated(c, pieces, dimension):
    sizes = replaced(pieces[0].sizes, dimension, sum(piece.sizes[dimension] for piece in pieces))
    return c.fits(sizes) and c.emit(pieces[0].type, sizes, "concatenate", *pieces, dimensions=[dimension])


@rule(4)
def concatenate(c, x):
    if not x.rank:
        return None
    dimension, pieces = c.random.randrange(x.rank), [x]
    count = c.random.choice([0, 1, 1, 1, 2, 3, 12])
    if not c.fits(replaced(x.sizes, dimension, x.sizes[dimension] + count)):
        return None
    for _ in range(count):
        size = (
            x.sizes[dimension]
            if count < 3 and c.chance(0.4)
            else c.some_extent(x.sizes[dimension] // count + 2)
        )
        pieces.append(c.operand(x.type, replaced(x.sizes, dimension, size)))
    return concatenated(c, c.shuffled(pieces), dimension)


def rolled(c, x, dimension, cut):
    bounds = range(cut, x.sizes[dimension]), range(cut)
    return concatenated(c, [sliced_along(c, x, dimension, bound) for bound in bounds], dimension)


@rule(2)
def neighbours(c, x):
    """A roll, a difference of neighbours, or interleaved halves."""
    dimensions = [at for at, size in enumerate(x.sizes) if size > 1]
    if not dimensions:
        return None
    dimension = c.random.choice(dimensions)
    size, combine = x.sizes[dimension], "xor" if x.type == "pred" else "subtract"
    cut = c.random.choice([1, size // 2, size - 1])
    if c.chance(0.4):
        return rolled(c, x, dimension, cut)
    bounds = (
        (range(size - cut), range(cut, size)) if c.chance(0.6) else (range(0, size - 1, 2), range(1, size, 2))
    )
    return c.apply(combine, *[sliced_along(c, x, dimension, bound) for bound in bounds])


@rule(0.5)
def copy(c, x):
    return c.apply("copy", x)
