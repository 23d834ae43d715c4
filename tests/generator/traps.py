"""Rules for patterns that compilers are known to get wrong, and that chance alone seldom builds."""

from .computation import rule
from .contractions import dot
from .indexing import some_starts, some_window
from .movement import padded, sliced, sliced_along
from .reductions import monoid, reduce_windows, reduced, softmax, some_axes, some_monoid
from .values import WIDE_FLOATS, bits_of, replaced
from .windows import Window

WEIGHT = 0.5


def some_long_axis(c, x, least=2):
    axes = [at for at, size in enumerate(x.sizes) if size >= least]
    return c.random.choice(axes) if axes and x.elements else None


def updated_at(c, x, update, axis, start):
    starts = [c.splat("s32", (), start * (at == axis)) for at in range(x.rank)]
    return c.emit(x.type, x.sizes, "dynamic-update-slice", x, update, *starts)


# Working in place.


@rule(WEIGHT)
def delay_line(c, x):
    """An array shifted into itself, behind a reshape."""
    if (axis := some_long_axis(c, x)) is None or not c.fits((1, *x.sizes)):
        return None
    size, shift = x.sizes[axis], c.random.randint(1, min(x.sizes[axis] - 1, 3))
    x = c.apply(some_monoid(c, x.type), x, c.some_number(x.type))
    source, start = c.random.choice([(range(size - shift), shift), (range(shift, size), 0)])
    return c.reshape(updated_at(c, x, sliced_along(c, x, axis, source), axis, start), (1, *x.sizes))


@rule(WEIGHT)
def mirrored_update(c, x):
    """A row replaced by its mirror image, beside an element of it that is read first."""
    if (axis := some_long_axis(c, x)) is None:
        return None
    at = c.random.randrange(x.sizes[axis])
    row = sliced_along(c, x, axis, range(at, at + 1))
    mirrored = c.emit(x.type, row.sizes, "reverse", row, dimensions=range(x.rank))
    updated = updated_at(c, x, mirrored, axis, at)
    return [
        sliced(c, row, [range(1)] * x.rank),
        c.emit(x.type, x.sizes, "reverse", updated, dimensions=[axis]),
    ]


# Slices, pads and indices.


@rule(WEIGHT)
def nested_dynamic_slices(c, x):
    """Each clamps its starts against its own operand."""
    for _ in range(c.random.randint(2, 3) if x.rank else 0):
        sizes = some_window(c, x.sizes)
        x = c.emit(x.type, sizes, "dynamic-slice", x, *some_starts(c, x), dynamic_slice_sizes=sizes)
    return x.rank and x


@rule(WEIGHT)
def pooling_after_cropping(c, x):
    """What a negative pad removed must not return as the window's padding."""
    if (axis := some_long_axis(c, x, 5)) is None:
        return None
    gaps = [(0, 0, c.random.choice([0, 2]) * (size == 1)) for size in x.sizes]
    cropped = padded(c, x, replaced(gaps, axis, (-c.random.randint(0, 2), -c.random.randint(1, 2), 0)))
    window = Window(3, low=c.random.randint(1, 2), high=c.random.randint(1, 2))
    return cropped and reduce_windows(c, [cropped], replaced([Window()] * x.rank, axis, window))


@rule(WEIGHT)
def unsigned_start_with_top_bit(c, x):
    type_ = "u16" if c.program.elements > 40_000 else "u8"
    half = 2 ** (bits_of(type_) - 1)
    table = c.operand(x.type, [half + c.random.randint(9, 200)])
    start = c.splat(type_, (), half + c.random.randint(0, 9))
    if c.chance(0.5):
        return c.emit(x.type, [3], "dynamic-slice", table, start, dynamic_slice_sizes=[3])
    return c.emit(x.type, table.sizes, "dynamic-update-slice", table, c.operand(x.type, [3]), start)


def scattered_points(c, x, points, updates):
    return c.emit(
        x.type,
        x.sizes,
        "scatter",
        x,
        points,
        updates,
        update_window_dims=[],
        inserted_window_dims=range(x.rank),
        scatter_dims_to_operand_dims=range(x.rank),
        index_vector_dim=1,
        to_apply=monoid(c, [x.type], [some_monoid(c, x.type)]),
    )


def gathered(c, x, indices, axes, at=0):
    """Indexes `axes` by the rows of `indices`, which become dimension `at` of the result."""
    sizes = [size for axis, size in enumerate(x.sizes) if axis not in axes]
    sizes.insert(at, indices.sizes[0])
    return c.emit(
        x.type,
        sizes,
        "gather",
        x,
        indices,
        offset_dims=[axis for axis in range(len(sizes)) if axis != at],
        collapsed_slice_dims=axes,
        start_index_map=axes,
        index_vector_dim=1,
        slice_sizes=[1 if axis in axes else size for axis, size in enumerate(x.sizes)],
    )


@rule(WEIGHT)
def points_past_one_edge(c, x):
    """An index that leaves one axis must not spill into the next."""
    if x.rank < 2 or not x.elements:
        return None
    numbers = []
    for _ in range(count := c.random.randint(2, 9)):
        point, axis = [c.random.randrange(size) for size in x.sizes], c.random.randrange(x.rank)
        beyond = c.random.choice([point[axis], -1, x.sizes[axis], x.sizes[axis] + 2, 2**31 - 1])
        numbers += replaced(point, axis, beyond)
    points = c.constant("s32", (count, x.rank), iter(numbers).__next__)
    if c.chance(0.7):  # Hides them from the compiler: inputs are not negative.
        points = c.apply("add", points, c.apply("minimum", c.raw_input("s32", points.sizes), 0))
    return [
        gathered(c, x, points, range(x.rank)),
        scattered_points(c, x, points, c.operand(x.type, [count])),
    ]


@rule(WEIGHT)
def scatter_into_few_bins(c, x):
    bins = c.apply("remainder", c.raw_input("s32", (x.elements, 1)), 3)
    return scattered_points(c, c.operand(x.type, [4]), bins, c.reshape(x, [x.elements]))


@rule(WEIGHT)
def gather_of_constants(c, x):
    """Folding it must keep the order of the elements."""
    sizes = [c.random.randint(2, 5) for _ in range(c.random.randint(2, 3))]
    table, axis = c.constant(x.type, sizes, lambda: c.some_number(x.type)), c.random.randrange(len(sizes))
    picks = c.constant("s32", (c.random.randint(2, 5), 1), lambda: c.random.randrange(sizes[axis]))
    return gathered(c, table, picks, [axis], axis)


# Reductions and dots.


@rule(WEIGHT)
def product_sum_of_high_rank(c, x):
    sizes = c.shuffled([1, *c.random.choices([2, 2, 3, 4], k=c.random.randint(5, 7))])
    product = c.apply("multiply", *[c.operand("f32", sizes) for _ in range(2)])
    return reduced(c, product, "add", [c.random.randrange(len(sizes))])


@rule(WEIGHT)
def scale_over_product_and_bias(c, x):
    if x.type not in WIDE_FLOATS or not (y := dot(c, x)) or not y.rank:
        return None
    bias = c.broadcast(c.operand(y.type, y.sizes[-1:]), y.sizes, [y.rank - 1])
    return c.apply("add", c.apply("multiply", 0.125, c.apply("add", y, bias)), c.operand(y.type, y.sizes))


@rule(WEIGHT)
def extremes_with_one_nan(c, x):
    """The NaN lies in the first lane, the tail or anywhere. The rest may all be -0.0."""
    if x.type not in WIDE_FLOATS or not x.rank or not x.elements:
        return None
    spot = c.random.choice([0, x.elements - 1, c.random.randrange(x.elements)])
    is_spot = c.compare("EQ", c.reshape(c.iota("s32", [x.elements], 0), x.sizes), spot)
    rest = c.apply("multiply", c.apply("abs", x), -0.0) if c.chance(0.2) else x
    marked, axes = c.apply("select", is_spot, float("nan"), rest), some_axes(c, x)
    return [reduced(c, marked, opcode, axes) for opcode in ("maximum", "minimum")]


@rule(WEIGHT)
def long_sum_of_equal_terms(c, x):
    """Their rounding errors all point one way, so one running total drifts."""
    axis, length = c.random.randrange(2), c.program.elements
    raw = c.raw_input("f32", replaced((2, 2), axis, length))
    return reduced(c, c.apply("minimum", c.apply("add", raw, 2), 0.1), "add", [axis])


# Rounding.


@rule(WEIGHT)
def softmax_of_large_scaled_logits(c, x):
    """Gives NaN if the scaling is fused into the subtraction but not into the maximum."""
    logits = c.apply("multiply", c.raw_input("f32", x.sizes), 2.0**37)
    return softmax(c, c.apply("multiply", logits, 0.3))


@rule(WEIGHT)
def rounding_error_of_a_sum(c, x):
    """It is zero in algebra only."""
    type_ = x.type if x.type in WIDE_FLOATS else "f32"
    large, small = c.apply("floor", c.raw_input(type_, x.sizes)), c.raw_input(type_, x.sizes)
    large = c.apply("select", c.compare("LT", large, 0), -4096, c.splat(type_, x.sizes, 512))
    return c.apply("subtract", small, c.apply("subtract", c.apply("add", large, small), large))


@rule(WEIGHT)
def reduced_precision_at_ties(c, x):
    mantissa = c.random.choice([2, 7, 10])
    halves = c.apply("multiply", c.convert(c.raw_input("s32", x.sizes), "f32"), 2.0 ** -(mantissa + 1))
    return c.apply("reduce-precision", c.apply("add", halves, 1), exponent_bits=8, mantissa_bits=mantissa)


@rule(WEIGHT)
def function_near_zero(c, x):
    """On both sides of zero, where the plain formula cancels."""
    raw = c.raw_input(c.random.choice(["f64", "f64", "f32"]), x.sizes)
    scaled = c.apply("multiply", raw, c.random.choice([1, 1, 2.0**-10, 2.0**-30]))
    return c.apply(c.random.choice(["log-plus-one", "log-plus-one", "exponential-minus-one", "tanh"]), scaled)
