"""Rules for ops whose indices are data: dynamic slices and updates, gather and scatter."""

import math

from .computation import rule
from .reductions import monoid, some_monoid
from .values import integer_limits, others, picked

INDEX_TYPES = ["s32"] * 6 + ["s64", "u32", "u64", "s8", "u8", "s16"]


def some_indices(c, type_, sizes, extent):
    """Mostly below the extent, but often past either end."""
    if c.chance(0.15):
        return c.operand(type_, sizes)
    if math.prod(sizes) == 1 and c.chance(0.4):
        return c.splat(
            type_, sizes, c.random.choice([c.random.randint(-1, extent + 1), *integer_limits(type_)])
        )
    if c.chance(0.3):
        return c.raw_input(type_, sizes)
    # Adding last would allow a fused multiply-add, and so two results.
    return c.convert(
        c.apply("multiply", c.apply("add", c.raw_input("f32", sizes), 0.8), (extent + 2) / 1.8), type_
    )


def some_window(c, sizes):
    def some_size(size):
        return size if c.chance(0.4) else min(size, 1) if c.chance(0.3) else min(size, c.some_extent(size))

    return [some_size(size) for size in sizes]


def some_starts(c, x):
    type_ = c.random.choice(INDEX_TYPES)
    return [c.splat(type_, (), 0) if c.chance(0.3) else some_indices(c, type_, (), size) for size in x.sizes]


@rule(3)
def dynamic_slice(c, x):
    sizes = some_window(c, x.sizes)
    return x.rank and c.emit(x.type, sizes, "dynamic-slice", x, *some_starts(c, x), dynamic_slice_sizes=sizes)


@rule(3)
def dynamic_update_slice(c, x):
    if not x.rank:
        return None
    sizes, starts = some_window(c, x.sizes), some_starts(c, x)
    update = c.operand(x.type, sizes)
    if c.chance(0.5):  # The update reads the array, perhaps elsewhere, which is a trap for working in place.
        read_at = starts if c.chance(0.5) else some_starts(c, x)
        old = c.emit(x.type, sizes, "dynamic-slice", x, *read_at, dynamic_slice_sizes=sizes)
        update = c.apply(some_monoid(c, x.type), old, update)
    return c.emit(x.type, x.sizes, "dynamic-update-slice", x, update, *starts)


class Slices:
    """The dimension numbers that gather and scatter share."""

    def __init__(self, c, x):
        dimensions = c.shuffled(range(x.rank))
        self.batch = sorted(c.subset(dimensions[1:], 0.15))
        self.start_map = dimensions[:1] + c.subset(
            [at for at in dimensions[1:] if at not in self.batch], 0.35
        )
        self.window = some_window(c, x.sizes)
        for at in self.batch + c.subset(self.start_map, 0.6):
            self.window[at] = 1
        self.collapsed = c.subset([at for at in others(x.rank, self.batch) if self.window[at] == 1], 0.7)
        window_sizes = picked(self.window, others(x.rank, self.batch + self.collapsed))

        room = c.program.elements // max(math.prod(window_sizes) * math.prod(picked(x.sizes, self.batch)), 1)
        axes = [(x.sizes[at], at) for at in self.batch]
        for _ in range(c.random.choice([0, 1, 1, 1, 2])):
            axes.append((max(room, 1) if c.chance(0.2) else c.some_extent(room), None))
            room //= max(axes[-1][0], 1)
        axes = c.shuffled(axes)
        self.grid = [size for size, _ in axes]
        has_vector = len(self.start_map) > 1 or c.chance(0.7)
        self.vector = c.random.randint(0, len(axes)) if has_vector and c.chance(0.3) else len(axes)
        axes[self.vector : self.vector] = [(len(self.start_map), None)] * has_vector
        self.index_sizes = [size for size, _ in axes]
        self.index_batch = [[source for _, source in axes].index(at) for at in self.batch]

        rank = len(self.grid) + len(window_sizes)
        self.window_dimensions = sorted(c.random.sample(range(rank), len(window_sizes)))
        if c.chance(0.5):
            self.window_dimensions = list(range(len(self.grid), rank))
        windows, grid = iter(window_sizes), iter(self.grid)
        self.sizes = [next(windows if at in self.window_dimensions else grid) for at in range(rank)]
        self.fits = c.fits(self.sizes) and c.fits(self.index_sizes)

    def random_indices(self, c, x):
        extents = picked(x.sizes, self.start_map)
        return some_indices(c, c.random.choice(INDEX_TYPES), self.index_sizes, c.random.choice(extents))

    def disjoint_indices(self, c):
        """Ascending starts of windows that do not overlap."""
        positions = c.reshape(c.iota("s32", [math.prod(self.grid)], 0), self.grid)
        pitch = max(self.window[self.start_map[0]], 1) + c.random.randint(0, 1)
        shift = c.broadcast(c.apply("subtract", c.raw_input("s32", ()), 3), self.grid)
        starts = c.apply("add", c.apply("multiply", positions, pitch), shift)
        return c.broadcast(starts, self.index_sizes, others(len(self.index_sizes), [self.vector]))


@rule(4)
def gather(c, x):
    if not x.rank or not x.elements or not (slices := Slices(c, x)).fits:
        return None
    is_sorted = c.chance(0.1)
    return c.emit(
        x.type,
        slices.sizes,
        "gather",
        x,
        slices.disjoint_indices(c) if is_sorted else slices.random_indices(c, x),
        offset_dims=slices.window_dimensions,
        collapsed_slice_dims=slices.collapsed,
        start_index_map=slices.start_map,
        operand_batching_dims=slices.batch,
        start_indices_batching_dims=slices.index_batch,
        index_vector_dim=slices.vector,
        slice_sizes=slices.window,
        indices_are_sorted=str(is_sorted).lower(),
    )


@rule(4)
def scatter(c, x):
    if not x.rank or not x.elements or not (slices := Slices(c, x)).fits:
        return None
    arrays = [x] + [c.operand(c.some_type(), x.sizes)] * c.chance(0.15)
    types = [array.type for array in arrays]
    is_disjoint = c.chance(0.4)
    # Where windows overlap, the order of updates is not defined and must not matter.
    if is_disjoint and c.chance(0.7):
        combiner = c.scalar_function(types * 2, lambda _, *parameters: list(parameters[len(types) :]))
    elif is_disjoint and types == [x.type] != ["pred"]:
        combiner = c.scalar_function(types * 2, lambda f, old, new: f.apply("subtract", new, old))
    else:
        combiner = monoid(c, types, [some_monoid(c, type_) for type_ in types])
    return c.emit_variadic(
        types,
        x.sizes,
        "scatter",
        *arrays,
        slices.disjoint_indices(c) if is_disjoint else slices.random_indices(c, x),
        *[c.operand(type_, slices.sizes) for type_ in types],
        update_window_dims=slices.window_dimensions,
        inserted_window_dims=slices.collapsed,
        scatter_dims_to_operand_dims=slices.start_map,
        input_batching_dims=slices.batch,
        scatter_indices_batching_dims=slices.index_batch,
        index_vector_dim=slices.vector,
        indices_are_sorted=str(is_disjoint and c.chance(0.5)).lower(),
        unique_indices=str(is_disjoint and c.chance(0.5)).lower(),
        to_apply=combiner,
    )
