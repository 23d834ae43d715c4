"""Convolutions on both targets: their phases, their layouts, and every remainder of their sizes."""

import math
import random
import re

import pytest
from command import check, output_of
from generator.windows import Window, window_sizes, window_text

TARGETS = ["cpu", "cuda-sim"]
CHANNELS_LAST, CHANNELS_FIRST = "b01f_01io->b01f", "bf01_oi01->bf01"


def convolution(labels, batch, inputs, outputs, image, windows, kind="f32", groups=1, batch_groups=1):
    """A module of one convolution. The batch and the features are those of one group."""
    sides = [
        {"b": batch * batch_groups, "f": inputs * groups},
        {"i": inputs, "o": outputs * groups * batch_groups},
        {"b": batch, "f": outputs * groups * batch_groups},
    ]
    spatial = [image, [window.size for window in windows], window_sizes(windows, image)]
    x, w, y = (
        f"{kind}{[sizes[int(label)] if label.isdigit() else side[label] for label in order]}"
        for order, side, sizes in zip(re.split("_|->", labels), sides, spatial, strict=True)
    )
    return f"""x = {x} parameter(0)  w = {w} parameter(1)
        ROOT y = {y} convolution(x, w), window={window_text(windows)}, dim_labels={labels},
            feature_group_count={groups}, batch_group_count={batch_groups}"""


def write(folder, bodies):
    paths = [folder / f"{at}.hlo" for at in range(len(bodies))]
    for path, body in zip(paths, bodies, strict=True):
        path.write_text(f"HloModule m\nENTRY main {{\n{body}\n}}\n")
    return paths


def products(hlo):
    """The sizes of every product of broadcasts."""
    found = re.findall(r"\[([\d,]+)\] multiply\(", hlo)
    return [[int(size) for size in sizes.split(",")] for sizes in found]


def some_convolution(draw):
    rank = draw.choice([1, 1, 2, 2, 2, 3])
    image, windows = [], []
    while len(image) < rank:
        extent = draw.randint(1, [40, 12, 5][rank - 1])
        window = Window(
            size=draw.choice([1, 2, 3, 3, 4, 5, 8]),
            stride=draw.choice([1, 1, 1, 2, 3, 4]),
            low=draw.randint(-2, 6),
            high=draw.randint(-2, 6),
            base_dilation=draw.choice([1, 2, 2, 3, 4, 6]),
            dilation=draw.choice([1, 1, 1, 2, 3]),
            is_reversed=draw.random() < 0.3,
        )
        if window.positions(extent):
            image.append(extent)
            windows.append(window)
    digits = "012"[:rank]
    labels = ["".join(draw.sample(letters + digits, rank + 2)) for letters in ["bf", "io", "bf"]]
    sizes = [draw.choice([1, 2, 3, 5, 17] if rank < 3 else [1, 2, 3]) for _ in range(3)]
    groups = draw.choice([{}, {}, {"groups": draw.choice([2, 9])}, {"batch_groups": draw.choice([2, 9])}])
    kind = draw.choice(["f32", "f32", "bf16", "s32"])
    return convolution("{}_{}->{}".format(*labels), *sizes, image, windows, kind, **groups)


@pytest.mark.parametrize("target", TARGETS)
def test_any_window_in_any_layout(tmp_path, target):
    draw = random.Random(target)
    check(write(tmp_path, [some_convolution(draw) for _ in range(20)]), "--target", target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("size", "spacing", "low"), [(3, 2, 2), (4, 2, 2), (1, 2, 0), (5, 3, 1), (16, 16, 15)]
)
def test_a_dilated_input_multiplies_no_inserted_zero(tmp_path, target, size, spacing, low):
    window = Window(size=size, low=low, high=size + spacing - 2 - low, base_dilation=spacing)
    (path,) = write(tmp_path, [convolution(CHANNELS_LAST, 2, 3, 5, [7, 6], [window, window])])
    hlo = output_of("compile", path, "--emit", "hlo", "--target", target)
    assert sum(map(math.prod, products(hlo))) == 2 * 3 * 5 * 7 * 6 * size * size
    check([path], "--target", target)
