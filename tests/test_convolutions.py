"""Convolutions on both targets: their phases, their layouts, and every remainder of their sizes."""

import math
import random
import re
import subprocess

import pytest
from command import FUSEE, check, output_of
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
    image: list[int] = []
    windows = []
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
    batch, inputs, outputs = (draw.choice([1, 2, 3, 5, 17] if rank < 3 else [1, 2, 3]) for _ in range(3))
    groups = draw.choice([{}, {}, {"groups": draw.choice([2, 9])}, {"batch_groups": draw.choice([2, 9])}])
    kind = draw.choice(["f32", "f32", "bf16", "s32"])
    return convolution("{}_{}->{}".format(*labels), batch, inputs, outputs, image, windows, kind, **groups)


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


def test_too_many_phases_keep_their_holes(tmp_path):
    windows = [Window(3, 1, 2, 2, base_dilation=1100), Window(40, 1, 70, 70, base_dilation=160, dilation=2)]
    check(write(tmp_path, [convolution("b0f_0io->b0f", 1, 2, 3, [3], [window]) for window in windows]))


@pytest.mark.parametrize("machine", ["native", "avx2", "wide", "cuda-sim"])
def test_every_remainder_of_the_sizes(tmp_path, machine):
    bodies = []
    for step in range(1, 18):  # Each size meets every remainder of 16, beside different ones of the others.
        width, inputs, outputs = 2 + step, 1 + step * 5 % 17, 16 + step * 7 % 17
        labels = [CHANNELS_LAST, CHANNELS_FIRST][step % 2]
        kind = "f16" if machine == "cuda-sim" else "f32"
        window = Window(3, 1 + step % 3 // 2, 1, 1, base_dilation=1 + step % 5 // 4)
        bodies.append(convolution(labels, 1, inputs, outputs, [2, width], [window] * 2, kind))
        if machine != "cuda-sim" or step % 4 == 0:
            bodies.append(convolution(labels, 1, 1, 1, [3, width], [window] * 2, kind, groups=outputs))
    target = "cuda-sim" if machine == "cuda-sim" else "cpu"
    check(write(tmp_path, bodies), "--target", target, FUSEE_CPU=machine)


def test_a_wide_kernel_goes_in_panels(tmp_path):
    (path,) = write(tmp_path, [convolution(CHANNELS_FIRST, 2, 5, 192, [5, 5], [Window(3, 1, 1, 1)] * 2)])
    assert "f32[12,5,3,3,16] " in output_of("compile", path, "--emit", "hlo", FUSEE_CPU="avx2")
    check([path], FUSEE_CPU="avx2")


def stored_images(kernels):
    """The sizes of the f32 arrays that are copied, with where they go."""
    found = re.findall(r"map f32\[([\d,]+)\] = (?:pad|slide|transpose|copy) -> (\w+)", kernels)
    return [(math.prod(map(int, sizes.split(","))), place) for sizes, place in found]


@pytest.mark.parametrize("labels", [CHANNELS_LAST, CHANNELS_FIRST])
@pytest.mark.parametrize("stride", [1, 3])
def test_an_input_is_packed_before_its_windows_are_taken(tmp_path, labels, stride):
    (path,) = write(tmp_path, [convolution(labels, 2, 16, 64, [30, 30], [Window(3, stride, 1, 1)] * 2)])
    images = [size for size, _ in stored_images(output_of("compile", path, "--emit", "kernels"))]
    assert 2 * 16 * (29 + 3 // stride) ** 2 in images
    assert "= slide" not in output_of("compile", path, "--emit", "kernels")
    check([path])


def test_tiles_along_a_window_pack_overlapping_bands(tmp_path):
    bodies = []
    for step in range(16):
        window = Window(3, 1 + step % 2, 1, step % 3 // 2 + 1, dilation=1 + step % 5 // 4)
        sizes = (1 + step % 2, 2, 16 + step, [64 + 4 * step, 9 + step])
        bodies.append(convolution([CHANNELS_LAST, CHANNELS_FIRST][step // 8], *sizes, [window] * 2))
    check(write(tmp_path, bodies), FUSEE_CPU="miniature")
    (path,) = write(tmp_path, [convolution(CHANNELS_LAST, 1, 32, 32, [512, 62], [Window(3, 1, 1, 1)] * 2)])
    [(size, place)] = stored_images(output_of("compile", path, "--emit", "kernels"))
    assert place == "tile" and 514 < size / (64 * 32) < 2 * 512


@pytest.mark.parametrize("labels", [CHANNELS_LAST, CHANNELS_FIRST])
def test_a_depthwise_filter_has_a_register_tile_only_on_a_cpu(tmp_path, labels):
    (path,) = write(tmp_path, [convolution(labels, 1, 1, 1, [45, 47], [Window(3, 1, 1, 1)] * 2, groups=33)])
    assert re.search(r"ordered 3 .*unrolled", output_of("compile", path, "--emit", "kernels"))
    assert "ordered" not in output_of("compile", path, "--emit", "kernels", "--target", "cuda-sim")
    check([path])


def chain(kind):
    """Channels-first, with a bias, a residual, a concatenate and pooling between its convolutions."""
    same = f"window={{size=3x3 pad=1_1x1_1}}, dim_labels={CHANNELS_FIRST}"
    image = f"{kind}[3,48,6,10]"
    return f"""HloModule chain
    max {{ a = {kind}[] parameter(0)  b = {kind}[] parameter(1)  ROOT c = {kind}[] maximum(a, b) }}
    ENTRY main {{
        x = {kind}[3,16,6,10] parameter(0)  bias = {kind}[48] parameter(1)
        u = {kind}[48,16,3,3] parameter(2)  v = {kind}[48,48,3,3] parameter(3)
        w = {kind}[32,96,3,3] parameter(4)
        first = {image} convolution(x, u), {same}
        biases = {image} broadcast(bias), dimensions={{1}}
        sum = {image} add(first, biases)  squashed = {image} tanh(sum)
        second = {image} convolution(squashed, v), {same}
        residual = {image} add(second, squashed)
        both = {kind}[3,96,6,10] concatenate(residual, first), dimensions={{1}}
        least = {kind}[] constant(-inf)
        pooled = {kind}[3,96,3,5] reduce-window(both, least), window={{size=1x1x2x2 stride=1x1x2x2}},
            to_apply=max
        ROOT third = {kind}[3,32,3,5] convolution(pooled, w), {same}
    }}"""


def transposed_images(hlo):
    return set(re.findall(r"\[(3,[\d,]+)\] transpose\(", hlo))


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_tensor_cores_run_a_chain_channels_last(tmp_path, kind):
    path = tmp_path / "chain.hlo"
    path.write_text(chain(kind))
    compile_to = ("compile", path, "--target", "cuda-sim", "--emit")
    assert transposed_images(output_of(*compile_to, "hlo")) == {"3,6,10,16", "3,32,3,5"}
    assert output_of(*compile_to, "kernels").count("on tensor cores") == 3
    assert "mma.sync" in output_of(*compile_to, "ptx")
    kept = output_of(*compile_to, "hlo", "--conv-layout", "keep")
    assert "transpose(" not in kept
    assert output_of(*compile_to, "hlo", FUSEE_CONV_LAYOUT="keep") == kept
    assert output_of(*compile_to, "hlo", "--conv-layout", "auto", FUSEE_CONV_LAYOUT="keep") != kept
    check([path], "--target", "cuda-sim")


def test_a_cpu_runs_a_chain_of_small_images_channels_last(tmp_path):
    path = tmp_path / "chain.hlo"
    path.write_text(chain("f32"))
    hlo = output_of("compile", path, "--emit", "hlo")
    assert {sizes for sizes in transposed_images(hlo) if sizes.startswith(("3,48,6", "3,96,3,5"))} == set()
    assert "f32[3,6,10,48] tanh(" in hlo
    assert "f32[3,48,6,10] tanh(" in output_of("compile", path, "--emit", "hlo", "--conv-layout", "keep")
    check([path])


def test_an_unknown_layout_is_refused():
    done = subprocess.run([FUSEE, "run", "x.hlo", "--conv-layout", "last"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "--conv-layout must be auto or keep, not 'last'" in done.stderr


@pytest.mark.parametrize("labels", [CHANNELS_LAST, CHANNELS_FIRST])
def test_a_large_kernel_fills_its_last_panel(tmp_path, labels):
    (path,) = write(tmp_path, [convolution(labels, 2, 256, 70, [5, 5], [Window(3, 1, 1, 1)] * 2)])
    assert any(
        sizes[0] * sizes[-1] >= 70 and 70 not in sizes
        for sizes in products(output_of("compile", path, "--emit", "hlo", FUSEE_CPU="avx2"))
    )
    check([path], FUSEE_CPU="avx2")
