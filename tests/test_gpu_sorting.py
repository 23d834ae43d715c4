"""Sorts and long scatters on the simulated GPU, against NumPy and the reference evaluator."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import FUSEE, check, output_of

SIMULATOR = ("--target", "cuda-sim")
NAMES = {"uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64", "int32": "s32", "int64": "s64"}
NAMES |= {"int8": "s8", "float16": "f16", "float32": "f32"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def shape_of(array):
    return f"{NAMES[array.dtype.name]}{list(array.shape)}"


def save(root, inputs, before=""):
    """Writes a program whose parameters are p0, p1..., and returns the command's arguments for it."""
    arguments = ["program.hlo", *SIMULATOR]
    lines = []
    for number, array in enumerate(inputs):
        np.save(f"in{number}.npy", array)
        arguments += ["--input", f"in{number}.npy"]
        lines.append(f"p{number} = {shape_of(array)} parameter({number})")
    Path("program.hlo").write_text("\n".join([before, "ENTRY main {", *lines, f"ROOT result = {root}", "}"]))
    return arguments


def run(arguments, result=0):
    output_of("run", *arguments, "--output", "out")
    return np.load(f"out/{result}.npy")


def argsort(keep, *operands, comparator=""):
    names = ", ".join(f"p{number}" for number in range(len(operands)))
    root = f"s32[{len(operands[0])},{keep}] argsort({names})" + (", to_apply=less" if comparator else "")
    return run(save(root, operands, comparator))


@pytest.mark.parametrize(
    ("dtype", "rows", "length", "keep"),
    [
        ("uint8", 300, 1, 1),
        ("uint8", 700, 3, 3),
        ("uint16", 37, 33, 33),
        ("uint32", 9, 100, 7),
        ("uint64", 3, 257, 257),
        ("uint8", 2, 4096, 4096),
        ("uint32", 2, 4097, 4097),
        ("uint64", 1, 9001, 9001),  # Five tiles: a run with no partner.
        ("uint64", 2, 7000, 2100),  # Merges that drop whole tiles.
        ("uint16", 1, 70001, 10),  # Positions that do not fit beside the key.
        ("uint32", 3, 5000, 1),
        ("uint64", 1, 20000, 250),  # Three rounds.
        ("uint16", 70000, 4, 2),  # Enough rows for one thread to take a whole one.
    ],
)
def test_keys_are_sorted_stably(random, dtype, rows, length, keep):
    most = np.iinfo(dtype).max
    choices = np.append(random.integers(0, most, length // 3, dtype), np.array([0, most], dtype))
    keys = random.choice(choices, (rows, length))
    np.testing.assert_array_equal(argsort(keep, keys), np.argsort(keys, kind="stable")[:, :keep])


BY_SUM = """less { a = s32[] parameter(0)  b = s32[] parameter(1)
    c = s8[] parameter(2)  d = s8[] parameter(3)
    wide_c = s32[] convert(c)  wide_d = s32[] convert(d)
    left = s32[] subtract(a, b)  right = s32[] subtract(wide_d, wide_c)
    ROOT less = pred[] compare(left, right), direction=LT }"""


@pytest.mark.parametrize(("rows", "length", "keep"), [(50, 11, 11), (2, 2500, 2500), (2, 3000, 5)])
def test_a_comparator_sorts_stably(random, rows, length, keep):
    first, second = (random.integers(-50, 50, (rows, length), dtype) for dtype in ("int32", "int8"))
    expected = np.argsort(first + second, kind="stable")[:, :keep]
    np.testing.assert_array_equal(argsort(keep, first, second, comparator=BY_SUM), expected)


def test_a_comparator_that_admits_ties_reverses_them(random):
    comparator = """less { a = s8[] parameter(0)  b = s8[] parameter(1)
        ROOT less = pred[] compare(a, b), direction=GE }"""
    keys = random.integers(0, 3, (1, 1500), "int8")
    expected = np.argsort(keys, kind="stable")[:, ::-1]
    np.testing.assert_array_equal(argsort(1500, keys, comparator=comparator), expected)


@pytest.mark.parametrize("keep", [3, 3333])
def test_an_inconsistent_comparator_gives_positions_in_range(random, keep):
    comparator = """less { a = u32[] parameter(0)  b = u32[] parameter(1)  mixed = u32[] multiply(a, b)
        ROOT less = pred[] compare(mixed, a), direction=LT }"""
    order = argsort(keep, random.integers(0, 2**32, (2, 3333), "uint32"), comparator=comparator)
    assert order.min() >= 0
    assert order.max() < 3333


ROWS = (
    "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
)
POINTS = (
    "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
)


def scatter(array, indices, updates, dimensions, combine):
    scalar = f"{NAMES[array.dtype.name]}[]"
    combiner = (
        f"combine {{ a = {scalar} parameter(0)  b = {scalar} parameter(1)  ROOT c = {scalar} {combine} }}"
    )
    root = f"{shape_of(array)} scatter(p0, p1, p2), {dimensions}, to_apply=combine"
    return save(root, [array, indices, updates], combiner)


def is_sorted_first():
    return "argsort(" in output_of("compile", "program.hlo", *SIMULATOR, "--emit", "hlo")


def skewed(random, bins, shape, dtype="int32"):
    """Half go to one bin, and a few are out of range."""
    return np.where(random.random(shape) < 0.5, 3, random.integers(-2, bins + 2, shape)).astype(dtype)


def test_a_histogram_is_spread_over_blocks_without_atomics(random):
    indices = skewed(random, 50, 40001)
    arguments = scatter(np.zeros(50, "int32"), indices, np.ones(40001, "int32"), POINTS, "add(a, b)")
    np.testing.assert_array_equal(run(arguments), np.bincount(indices + 2)[2:52])
    assert not is_sorted_first()
    report = json.loads(output_of("bench", *arguments, "--json"))
    assert report["atomics"] == 0
    assert report["blocks"] > 16


@pytest.mark.parametrize(("bins", "width", "sorts"), [(10, 3, False), (9000, 8, True)])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_float_sums_agree_and_repeat(random, bins, width, sorts, dtype):
    array, updates = (random.standard_normal((rows, width)).astype(dtype) for rows in (bins, 1500))
    array[::2] = -0.0
    arguments = scatter(array, skewed(random, bins, 1500), updates, ROWS, "add(a, b)")
    assert is_sorted_first() == sorts
    check(arguments[:1], *arguments[1:])
    assert run(arguments).tobytes() == run(arguments).tobytes()


def test_a_long_run_is_summed_in_several_levels(random):
    indices, updates = skewed(random, 40000, 17000), random.integers(-99, 99, 17000, "int32")
    arguments = scatter(np.zeros(40000, "int32"), indices, updates, POINTS, "add(a, b)")
    np.testing.assert_array_equal(run(arguments), np.bincount(indices + 2, updates, 40004)[2:-2])
    assert output_of("compile", "program.hlo", *SIMULATOR, "--emit", "hlo").count("run_dims") == 3


LAYOUTS = {
    "columns": ((5, 40), (300, 1), (4, 300), "{0}", "{1}", "{1}", "index_vector_dim=1"),
    "two components": ((20, 3, 30), (2, 15, 20), (15, 3, 20), "{1}", "{0,2}", "{2,0}", "index_vector_dim=0"),
    "overlapping windows": ((25, 25), (70, 2), (70, 3, 2), "{1,2}", "{}", "{0,1}", "index_vector_dim=1"),
    "a window that cannot move": ((25, 4), (400, 2), (400, 4), "{1}", "{0}", "{0,1}", "index_vector_dim=1"),
    "batches": (
        *((2, 30, 3), (3, 290, 2), (3, 290, 2), "{}", "{1}", "{1}"),
        "input_batching_dims={0,2}, scatter_indices_batching_dims={2,0}, index_vector_dim=3",
    ),
}


@pytest.mark.parametrize("combine", ["maximum(a, b)", "subtract(b, a)", "copy(b)"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_keeps_its_meaning(random, layout, combine):
    array, indices, updates, window, inserted, starts, rest = LAYOUTS[layout]
    dimensions = f"update_window_dims={window}, inserted_window_dims={inserted}, "
    dimensions += f"scatter_dims_to_operand_dims={starts}, {rest}"
    array, updates = (random.integers(-1000, 1000, shape, "int32") for shape in (array, updates))
    indices = random.integers(-1, 27, indices) * (random.random(indices) < 0.7)
    arguments = scatter(
        array, indices.astype("int8" if "b, a" in combine else "int64"), updates, dimensions, combine
    )
    assert is_sorted_first() == (combine != "maximum(a, b)")
    check(arguments[:1], *arguments[1:])


def test_a_run_dimension_must_be_the_one_that_counts_updates():
    rows = np.zeros((4, 2), "int32")
    scatter(rows, np.zeros(4, "int32"), rows, ROWS + ", run_dims={1}", "add(a, b)")
    done = subprocess.run([FUSEE, "check", "program.hlo"], capture_output=True, text=True)
    assert done.returncode
    assert "needs run_dims to be" in done.stderr
