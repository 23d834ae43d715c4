"""GPU kernels on the simulator: right results, with no more traffic, shuffles or barriers than they need."""

import json
import math

import pytest
from command import check, output_of

REDUCERS = """add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }
larger { a = f16[] parameter(0)  b = f16[] parameter(1)  ROOT most = f16[] maximum(a, b) }
"""
MULTIPROCESSORS = 132


@pytest.fixture
def simulate(tmp_path):
    """Checks a program, and returns the counts of one run."""

    def run(body, before=REDUCERS):
        path = tmp_path / "program.hlo"
        path.write_text(f"{before}ENTRY main {{\nzero = f32[] constant(0)\n{body}\n}}\n")
        check([path], "--target", "cuda-sim")
        return json.loads(output_of("bench", path, "--target", "cuda-sim", "--arch", "sm_90", "--json"))

    return run


def assert_lean(counts, *needs):
    """`needs` has the bytes that each kernel must read and write, in any order."""
    assert counts["blocks"] >= MULTIPROCESSORS
    assert counts["bank_conflicts"] == 0 and counts["atomics"] == 0
    moved = [kernel["global_bytes_read"] + kernel["global_bytes_written"] for kernel in counts["per_kernel"]]
    assert len(moved) == len(needs)
    for got, needed in zip(sorted(moved), sorted(needs), strict=True):
        assert got <= 1.1 * needed


@pytest.mark.parametrize("rows, length", [([6400, 4, 8], 32), ([9001], 64), ([20000], 16), ([2000], 512)])
def test_rows_that_fit_a_warp_need_only_shuffles(simulate, rows, length):
    counts = simulate(f"""x = f32{[*rows, length]} parameter(0)
        ROOT sums = f32{rows} reduce(x, zero), dimensions={{{len(rows)}}}, to_apply=add""")
    assert_lean(counts, math.prod(rows) * (length + 1) * 4)
    assert counts["barriers"] == 0 and counts["shared_bytes"] == 0
    assert counts["shuffles"] <= 5 * math.prod(rows)


def test_an_epilogue_adds_no_barrier(simulate):
    counts = simulate("""x = f32[8000,96] parameter(0)
        sums = f32[8000] reduce(x, zero), dimensions={1}, to_apply=add
        ROOT squashed = f32[8000] tanh(sums)""")
    assert (counts["kernels"], counts["barriers"], counts["shared_bytes"]) == (1, 0, 0)


@pytest.mark.parametrize("rows, columns", [(20001, 96), (30011, 64), (4096, 520)])
def test_tall_columns_leave_few_partial_sums(simulate, rows, columns):
    counts = simulate(f"""x = f32[{rows},{columns}] parameter(0)
        ROOT sums = f32[{columns}] reduce(x, zero), dimensions={{0}}, to_apply=add""")
    partials = counts["per_kernel"][0]["global_bytes_written"]
    assert partials <= rows * columns * 4 / 64
    assert_lean(counts, rows * columns * 4 + partials, partials + columns * 4)


def test_a_long_row_fills_the_device(simulate):
    counts = simulate("""x = f32[2,600000] parameter(0)
        ROOT sums = f32[2] reduce(x, zero), dimensions={1}, to_apply=add""")
    assert counts["per_kernel"][0]["blocks"] >= MULTIPROCESSORS


@pytest.mark.parametrize("rows, length", [(512, 2048), (3001, 200), (140, 9000)])
def test_sibling_reductions_share_one_kernel(simulate, rows, length):
    counts = simulate(f"""x = f32[{rows},{length}] parameter(0)
        lowest = f16[] constant(-inf)
        squares = f32[{rows},{length}] multiply(x, x)
        narrow = f16[{rows},{length}] convert(x)
        sums = f32[{rows}] reduce(squares, zero), dimensions={{1}}, to_apply=add
        peaks = f16[{rows}] reduce(narrow, lowest), dimensions={{1}}, to_apply=larger
        ROOT all = (f32[{rows}], f16[{rows}], f16[{rows},{length}]) tuple(sums, peaks, narrow)""")
    assert_lean(counts, rows * (length + 1) * 6)


@pytest.mark.parametrize("rows, length", [(1024, 768), (2000, 200), (328, 1000)])
def test_a_transpose_stays_apart_from_a_reduction(simulate, rows, length):
    counts = simulate(f"""x = f32[{rows},{length}] parameter(0)
        flipped = f32[{length},{rows}] transpose(x), dimensions={{1,0}}
        sums = f32[{rows}] reduce(x, zero), dimensions={{1}}, to_apply=add
        ROOT both = (f32[{length},{rows}], f32[{rows}]) tuple(flipped, sums)""")
    assert_lean(counts, rows * length * 8, rows * (length + 1) * 4)


@pytest.mark.parametrize("batch, rows, length", [(512, 6, 384), (200, 3, 1000), (150, 20, 128)])
def test_a_nested_transpose_does_too(simulate, batch, rows, length):
    turned = f"f32[{batch},{length},{rows}]"
    counts = simulate(f"""x = f32[{batch},{rows},{length}] parameter(0)
        y = {turned} parameter(1)
        flipped = {turned} transpose(x), dimensions={{0,2,1}}
        scaled = {turned} multiply(flipped, y)
        sums = f32[{batch},{rows}] reduce(x, zero), dimensions={{2}}, to_apply=add
        ROOT both = ({turned}, f32[{batch},{rows}]) tuple(scaled, sums)""")
    assert_lean(counts, batch * rows * length * 12, batch * rows * (length + 1) * 4)


@pytest.mark.parametrize("type, size", [("s8", 1), ("bf16", 2), ("f32", 4), ("f64", 8)])
@pytest.mark.parametrize("rows, columns", [(1536, 1536), (96, 20000), (131072, 4)])
def test_transposes_of_every_width(simulate, type, size, rows, columns):
    counts = simulate(f"""x = {type}[{rows},{columns}] parameter(0)
        ROOT y = {type}[{columns},{rows}] transpose(x), dimensions={{1,0}}""")
    assert_lean(counts, 2 * rows * columns * size)


@pytest.mark.parametrize("rows, length", [(1000, 1000), (9001, 64), (300, 4096), (140, 32000)])
def test_a_norm_reads_its_input_once(simulate, rows, length):
    whole = f"f32[{rows},{length}]"
    counts = simulate(f"""x = {whole} parameter(0)
        total = f32[{rows}] reduce(x, zero), dimensions={{1}}, to_apply=add
        totals = {whole} broadcast(total), dimensions={{0}}
        centred = {whole} subtract(x, totals)
        square = {whole} multiply(centred, centred)
        spread = f32[{rows}] reduce(square, zero), dimensions={{1}}, to_apply=add
        scale = f32[{rows}] rsqrt(spread)
        scales = {whole} broadcast(scale), dimensions={{0}}
        ROOT result = {whole} multiply(centred, scales)""")
    assert_lean(counts, rows * length * 8)


def test_independent_small_kernels_share_a_launch(simulate):
    sizes = [100, 257, 3000, 17, 640]
    lines = [
        f"x{at} = f32[{size}] parameter({at})  y{at} = f32[{size}] tanh(x{at})"
        for at, size in enumerate(sizes)
    ]
    shapes, names = (
        ", ".join(f"f32[{size}]" for size in sizes),
        ", ".join(f"y{at}" for at in range(len(sizes))),
    )
    counts = simulate("\n".join([*lines, f"ROOT all = ({shapes}) tuple({names})"]))
    assert counts["kernels"] == 1 and counts["blocks"] > len(sizes)


def test_a_small_loop_stays_on_the_device(simulate):
    state = """state = (s32[], f32[40]) parameter(0)
        count = s32[] get-tuple-element(state), index=0
        x = f32[40] get-tuple-element(state), index=1"""
    computations = f"""test {{ {state}
        steps = s32[] constant(700)
        ROOT more = pred[] compare(count, steps), direction=LT }}
      step {{ {state}
        one = s32[] constant(1)
        after = s32[] add(count, one)
        turned = f32[40] reverse(x), dimensions={{0}}
        ROOT next = (s32[], f32[40]) tuple(after, turned) }}\n"""
    counts = simulate(
        """x = f32[40] parameter(0)
        count = s32[] constant(1)
        first = (s32[], f32[40]) tuple(count, x)
        ROOT last = (s32[], f32[40]) while(first), condition=test, body=step""",
        computations,
    )
    assert counts["kernels"] == 1 and counts["global_bytes_read"] < 1000


def test_a_concatenate_reads_only_the_operand_that_it_needs(simulate):
    lines = [f"x{at} = f32[400,64] parameter({at})" for at in range(12)]
    joined = (
        f"ROOT all = f32[400,768] concatenate({', '.join(f'x{at}' for at in range(12))}), dimensions={{1}}"
    )
    assert_lean(simulate("\n".join([*lines, joined])), 2 * 400 * 768 * 4)


def test_every_conversion_at_the_widest_lanes(tmp_path):
    types, paths = "pred s8 u8 s16 u16 s32 s64 u64 f16 bf16 f32 f64".split(), []
    for narrow in ("s8", "u16", "bf16"):
        lines = [f"x = {narrow}[280000] parameter(0)", f"s0 = {narrow}[280000] parameter(1)"]
        for at, wide in enumerate(types):
            lines += [
                f"a{at} = {wide}[280000] convert(x)  b{at} = {wide}[280000] maximum(a{at}, a{at})",
                f"c{at} = {wide}[280000] multiply(a{at}, b{at})  d{at} = {narrow}[280000] convert(c{at})",
                f"s{at + 1} = {narrow}[280000] maximum(s{at}, d{at})",
            ]
        paths.append(tmp_path / f"{narrow}.hlo")
        paths[-1].write_text("ENTRY main {\n" + "\n".join(lines) + "\n}")
    check(paths, "--target", "cuda-sim")


def test_a_norms_gradient_reads_its_inputs_once(simulate):
    whole, size = "f32[2048,768]", 2048 * 768 * 4
    counts = simulate(f"""x = {whole} parameter(0)
        upstream = {whole} parameter(1)
        squares = {whole} multiply(x, x)
        spread = f32[2048] reduce(squares, zero), dimensions={{1}}, to_apply=add
        scale = f32[2048] rsqrt(spread)
        scales = {whole} broadcast(scale), dimensions={{0}}
        normal = {whole} multiply(x, scales)
        products = {whole} multiply(normal, upstream)
        by_gain = f32[768] reduce(products, zero), dimensions={{0}}, to_apply=add
        pull = f32[2048] reduce(products, zero), dimensions={{1}}, to_apply=add
        pulls = {whole} broadcast(pull), dimensions={{0}}
        along = {whole} multiply(normal, pulls)
        by_x = {whole} subtract(upstream, along)
        ROOT both = ({whole}, f32[768]) tuple(by_x, by_gain)""")
    assert counts["global_bytes_read"] <= 1.1 * 2 * size


@pytest.mark.parametrize(
    "kind, start, direction, bound, step, trips",
    [
        ("s32", 0, "LT", 151, 1, 151),
        ("s32", -7, "LE", 500, 3, 170),
        ("s64", 199, "GE", 0, -1, 200),
        ("u8", 200, "GT", 20, 255, 180),
        ("s32", 4, "NE", 344, 2, 170),
        ("u8", 200, "NE", 10, 1, None),  # It wraps round, so its condition has to run.
    ],
)
def test_a_counted_loop_runs_no_condition(simulate, kind, start, direction, bound, step, trips):
    shape = f"({kind}[], f32[3000])"
    state = f"""state = {shape} parameter(0)
        count = {kind}[] get-tuple-element(state), index=0
        x = f32[3000] get-tuple-element(state), index=1"""
    computations = f"""test {{ {state}
        bound = {kind}[] constant({bound})
        ROOT more = pred[] compare(count, bound), direction={direction} }}
      step {{ {state}
        step = {kind}[] constant({step})
        after = {kind}[] add(count, step)
        head = f32[1] slice(x), slice={{[0:1]}}
        tail = f32[2999] slice(x), slice={{[1:3000]}}
        rolled = f32[3000] concatenate(tail, head), dimensions={{0}}
        ROOT next = {shape} tuple(after, rolled) }}\n"""
    counts = simulate(
        f"""x = f32[3000] parameter(0)
        count = {kind}[] constant({start})
        first = {shape} tuple(count, x)
        ROOT last = {shape} while(first), condition=test, body=step""",
        computations,
    )
    assert counts["kernels"] == (trips or 2 * 66 + 1)
