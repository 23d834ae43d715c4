"""Rules for dots and convolutions."""

import math

from .computation import rule
from .values import TINY_FLOATS, TINY_INTEGERS, others, picked
from .windows import some_window, window_sizes, window_text

WIDER = {"bf16": "f32", "f16": "f32", "f32": "f64", "s8": "s32", "u8": "u32", "s16": "s32", "s32": "s64"}
WORK_PER_ELEMENT = 100


def contraction_types(c, x):
    """The operand in a type that can be multiplied, and the type of the result."""
    if x.type == "pred" or x.type in TINY_INTEGERS:
        x = c.convert(x, "s8")
    if x.type in TINY_FLOATS:
        return x, c.random.choice(["f32", "bf16"])
    return x, WIDER.get(x.type, x.type) if c.chance(0.3) else x.type


def some_precision(c, *algorithms):
    choices = [{"operand_precision": "{highest,default}"}, *({"algorithm": name} for name in algorithms)]
    return c.random.choice(choices) if c.chance(0.3) else {}


def is_affordable(c, x, multiplications):
    # The reference is far slower on complex numbers and on NaNs.
    is_slow = x.type[0] == "c" or c.program.special_share
    return multiplications <= max(c.program.elements, 5000) * (4 if is_slow else WORK_PER_ELEMENT)


@rule(7)
def dot(c, x):
    dimensions = c.shuffled(range(x.rank)) if c.chance(0.6) else list(range(x.rank))[::-1]
    count = min(x.rank, c.random.choice([0, 1, 1, 1, 1, 1, 2, 2, 3]))
    contracting, batch = dimensions[:count], c.subset(dimensions[count:][::-1], 0.25)
    kept = picked(x.sizes, batch + others(x.rank, batch + contracting))
    room = c.program.elements // max(math.prod(kept), math.prod(picked(x.sizes, batch + contracting)), 1)
    axes = [(x.sizes[at], at) for at in batch + contracting]
    for _ in range(c.random.choice([0, 1, 1, 1, 1, 2])):
        axes.append((c.some_extent(2 * room), None))
        room //= max(axes[-1][0], 1)
    axes = c.shuffled(axes) if c.chance(0.6) else axes
    sources, free = [source for _, source in axes], [size for size, source in axes if source is None]
    if not c.fits([*kept, *free]) or not is_affordable(c, x, x.elements * math.prod(free)):
        return None
    x, type_ = contraction_types(c, x)
    y = c.operand(x.type, [size for size, _ in axes])
    sides = [
        (x, batch, contracting),
        (y, [sources.index(at) for at in batch], [sources.index(at) for at in contracting]),
    ]
    sides = c.shuffled(sides)
    sizes = picked(x.sizes, batch)
    attributes: dict[str, list[int]] = {}
    for side, (value, its_batch, its_contracting) in zip(["lhs", "rhs"], sides, strict=True):
        sizes += picked(value.sizes, others(value.rank, its_batch + its_contracting))
        attributes |= {f"{side}_batch_dims": its_batch, f"{side}_contracting_dims": its_contracting}
    precision = some_precision(c, "dot_tf32_tf32_f32", "dot_bf16_bf16_f32", "dot_f32_f32_f32")
    return c.emit(type_, sizes, "dot", sides[0][0], sides[1][0], **attributes, **precision)


def some_divisor(c, number):
    return c.random.choice([d for d in range(1, min(number, 300) + 1) if number % d == 0] or [1])


@rule(4)
def convolution(c, x):
    if not 2 <= x.rank <= 5:
        return None
    spatial = [str(at) for at in range(x.rank - 2)]

    def some_labels(first, second):
        usual = [[first, *spatial, second], [first, second, *spatial], [*spatial, second, first]]
        return c.random.choice(usual) if c.chance(0.7) else c.shuffled(usual[0])

    labels = [some_labels("b", "f"), some_labels("o", "i"), some_labels("b", "f")]
    extents = dict(zip(labels[0], x.sizes, strict=True))
    windows = [some_window(c, extents[label]) for label in spatial]
    for window in windows:
        window.is_reversed = c.chance(0.15)
    feature_groups = batch_groups = 1
    if c.chance(0.35) and extents["f"]:
        feature_groups = extents["f"] if c.chance(0.5) else some_divisor(c, extents["f"])
    elif c.chance(0.2):
        batch_groups = some_divisor(c, extents["b"])
    groups = feature_groups * batch_groups
    output = dict(zip(spatial, window_sizes(windows, picked(extents, spatial)), strict=True))
    output["b"] = extents["b"] // batch_groups
    output["f"] = groups * max(
        c.some_extent(min(65, 2 * c.program.elements // max(groups * math.prod(output.values()), 1))), 1
    )
    kernel = {label: window.size for label, window in zip(spatial, windows, strict=True)}
    kernel |= {"o": output["f"], "i": extents["f"] // feature_groups}
    sizes, kernel_sizes = picked(output, labels[2]), picked(kernel, labels[1])
    # Gathering a window costs the reference as much as many multiplications.
    work = math.prod(sizes) * math.prod(kernel_sizes) // output["f"] * (1 + 8 * groups / output["f"])
    if (
        not c.fits(sizes)
        or math.prod(kernel_sizes) > max(c.program.elements, 5000)
        or not is_affordable(c, x, work)
    ):
        return None
    x, type_ = contraction_types(c, x)
    return c.emit(
        type_,
        sizes,
        "convolution",
        x,
        c.operand(x.type, kernel_sizes),
        window=window_text(windows),
        dim_labels="{}_{}->{}".format(*map("".join, labels)),
        feature_group_count=feature_groups,
        batch_group_count=batch_groups,
        **some_precision(c),
    )
