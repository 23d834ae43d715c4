"""Generated code: the kernels that programs become, every remainder of a tile, and the numerical promises."""

import itertools
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import ROOT, check, output_of

every_machine = pytest.mark.parametrize("machine", ["native", "avx2", "sse2", "miniature", "cuda-sim"])
ADD = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }\n"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, name="program"):
    path = Path(f"{name}.hlo")
    path.write_text(text)
    return path


def entry(body, before=ADD):
    return f"{before}ENTRY main {{\n{body}\n}}\n"


def kernels(text):
    return output_of("compile", save(text), "--emit", "kernels")


def target_of(machine):
    return "--target", "cuda-sim" if machine == "cuda-sim" else "cpu"


def run(text, *inputs, machine="native"):
    flags = []
    for number, array in enumerate(inputs):
        np.save(f"in{number}.npy", array.view("V2") if array.dtype == ml_dtypes.bfloat16 else array)
        flags += ["--input", f"in{number}.npy"]
    output_of("run", save(text), *flags, "--output", "out", *target_of(machine), FUSEE_CPU=machine)
    return [np.load(f"out/{number}.npy") for number in range(len(list(Path("out").iterdir())))]


def check_all(texts, machine):
    check([save(text, number) for number, text in enumerate(texts)], *target_of(machine), FUSEE_CPU=machine)


def loop(state, body, steps):
    """A while over (count, state, x), whose body makes `next` from `count`, `state` and `x`."""
    triple = f"(s32[], {state}, {state})"
    parts = f"""all = {triple} parameter(0)
        count = s32[] get-tuple-element(all), index=0
        state = {state} get-tuple-element(all), index=1
        x = {state} get-tuple-element(all), index=2"""
    computations = f"""test {{ {parts}
        steps = s32[] constant({steps})
        ROOT more = pred[] compare(count, steps), direction=LT }}
      step {{ {parts}
        zero = s32[] constant(0)
        one = s32[] constant(1)
        after = s32[] add(count, one)
        {body}
        ROOT result = {triple} tuple(after, next, x) }}\n"""
    main = f"""x = {state} parameter(0)
        zero = s32[] constant(0)
        first = {triple} tuple(zero, x, x)
        last = {triple} while(first), condition=test, body=step
        ROOT state = {state} get-tuple-element(last), index=1"""
    return entry(main, computations)


def test_softmax_is_one_kernel_that_stores_nothing():
    text = output_of("compile", ROOT / "examples/softmax.hlo", "--emit", "kernels")
    assert text.count("kernel:") == 1
    assert "temporaries: 0 bytes" in text


def test_a_product_has_a_register_tile_and_its_epilogue():
    text = kernels(
        entry("""a = f32[300,200] parameter(0)
        b = f32[200,512] parameter(1)
        product = f32[300,512] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        ROOT result = f32[300,512] tanh(product)""")
    )
    assert re.search(r"lanes, \d+ copies", text) and re.search(r" 300 \(stride \d+\), \d+ copies", text)
    assert "= reduce -> tile" in text


def test_a_small_loop_is_inline():
    assert "while: kernels inline" in kernels(loop("f64[2]", "next = f64[2] multiply(state, x)", 1000))


def test_a_loop_updates_a_row_in_place():
    body = """row = f32[1,100] dynamic-slice(state, count, zero), dynamic_slice_sizes={1,100}
        twice = f32[1,100] add(row, row)
        next = f32[500,100] dynamic-update-slice(state, twice, after, zero)"""
    text = loop("f32[500,100]", body, 9)
    inside = kernels(text).split("while")[1]
    assert "update f32[500,100]" in inside and "200000 bytes" not in inside
    x = np.random.default_rng(0).integers(0, 9, (500, 100)).astype(np.float32)
    [result] = run(text, x)
    assert np.array_equal(result, np.concatenate([x[0] * 2.0 ** np.arange(10)[:, None], x[10:]]))


@pytest.mark.parametrize("steps", [700, 701])
def test_a_large_state_is_swapped_and_ends_in_the_right_place(steps):
    body = """turned = s32[90,90] transpose(state), dimensions={1,0}
        next = s32[90,90] add(turned, x)"""
    text = loop("s32[90,90]", body, steps)
    assert "swap: 32400 bytes" in kernels(text)
    wanted = x = np.arange(8100, dtype=np.int32).reshape(90, 90)
    for _ in range(steps):
        wanted = wanted.T + x
    assert np.array_equal(run(text, x)[0], wanted)


def test_temporaries_share_memory():
    lines = ["v0 = f32[512,512] parameter(0)"]
    lines += [
        f"v{at + 1} = f32[512,512] dot(v{at}, v{at}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        for at in range(12)
    ]
    [temporaries] = re.findall(r"temporaries: (\d+)", kernels(entry("\n".join(lines))))
    assert int(temporaries) <= 3 << 20


@every_machine
def test_products_with_every_remainder(machine):
    sizes = [(m, 13 + m % 5, 64 + 5 * m) for m in range(24, 37)] + [(m, 97, 70 - m) for m in range(1, 8)]
    check_all(
        [
            entry(f"""a = f32[{(m, k)[left]},{(k, m)[left]}] parameter(0)
            b = f32[{(k, n)[right]},{(n, k)[right]}] parameter(1)
            ROOT c = f32[{m},{n}] dot(a, b),
                lhs_contracting_dims={{{1 - left}}}, rhs_contracting_dims={{{right}}}""")
            for (m, k, n), (left, right) in zip(
                sizes * 2, itertools.cycle([(0, 0), (0, 1), (1, 0)]), strict=False
            )
        ],
        machine,
    )


@every_machine
def test_transposes_of_every_width_and_remainder(machine):
    shapes = [(2, 500), (500, 3), (5, 333), (401, 8), (17, 130), (70, 67), (129, 31)]
    check_all(
        [
            entry(
                f"x = {type}[{m},{n}] parameter(0) ROOT y = {type}[{n},{m}] transpose(x), dimensions={{1,0}}"
            )
            for type in ("pred", "s8", "bf16", "f32", "f64")
            for m, n in shapes
        ],
        machine,
    )


def test_column_sums_in_strips():
    texts = [
        entry(f"""x = f32[{rows},{columns}] parameter(0)
        initial = f32[] parameter(1)
        ROOT sums = f32[{columns}] reduce(x, initial), dimensions={{0}}, to_apply=add""")
        for rows, columns in [(33, 5000), (100, 9001), (127, 4097)]
    ]
    assert "in strips" in output_of("compile", save(texts[1]), "--emit", "kernels", FUSEE_CPU="miniature")
    check_all(texts, "miniature")


@pytest.mark.parametrize(
    "shape, axes", [((1 << 22,), "0"), ((9, 1 << 19), "1"), ((1 << 18, 19), "0"), ((9, 400, 2, 500), "1,3")]
)
@pytest.mark.parametrize("machine", ["native", "cuda-sim"])
def test_long_sums_do_not_drift(shape, axes, machine):
    kept = [size for axis, size in enumerate(shape) if str(axis) not in axes]
    [sums] = run(
        entry(f"""x = f32{list(shape)} parameter(0)
        zero = f32[] constant(0)
        ROOT sums = f32{kept} reduce(x, zero), dimensions={{{axes}}}, to_apply=add"""),
        np.full(shape, 0.1, np.float32),
        machine=machine,
    )
    exact = float(np.float32(0.1)) * np.prod(shape) / np.prod(kept)
    assert np.abs(sums / exact - 1).max() < 5e-6


def test_a_value_computed_twice_has_one_result():
    # If only one copy of the product were fused into the subtraction, the exponent would be huge.
    text = (ROOT / "examples/softmax.hlo").read_text()
    text = re.sub(
        r"(\w+) = f32\[256,1000\] parameter\(0\)",
        r"raw = f32[256,1000] parameter(0) \1 = f32[256,1000] multiply(raw, raw)",
        text,
    )
    assert "raw" in text
    [result] = run(text, np.random.default_rng(0).uniform(1e6, 1e7, (256, 1000)).astype(np.float32))
    assert np.allclose(result.sum(1), 1)


@every_machine
def test_bf16_rounds_to_even_and_keeps_subnormals_and_nans(machine):
    high = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    x = (high | np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)).view(np.float32)
    narrow, squares = run(
        entry("""x = f32[65536,6] parameter(0)
        narrow = bf16[65536,6] convert(x)
        squares = bf16[65536,6] multiply(narrow, narrow)
        ROOT both = (bf16[65536,6], bf16[65536,6]) tuple(narrow, squares)"""),
        x,
        machine=machine,
    )
    with np.errstate(all="ignore"):
        wanted = x.astype(ml_dtypes.bfloat16)
        for got, want in [(narrow, wanted), (squares, wanted * wanted)]:
            got = got.view(ml_dtypes.bfloat16)
            assert np.array_equal(got.astype(np.float32), want.astype(np.float32), equal_nan=True)


@every_machine
def test_integer_edges_are_defined(machine):
    low, high = -(1 << 31), (1 << 31) - 1
    left, right = np.array([[7, low, low, -7, high, 1], [0, -1, 0, 2, 32, -1]], np.int32).repeat(5, 1)
    floats = np.array([np.nan, np.inf, -3e9, 2147483520, -1.9, 2**31], np.float32).repeat(5)
    results = run(
        entry("""a = s32[30] parameter(0)  b = s32[30] parameter(1)  x = f32[30] parameter(2)
        quotient = s32[30] divide(a, b)
        rest = s32[30] remainder(a, b)
        shifted = s32[30] shift-left(a, b)
        whole = s32[30] convert(x)
        ROOT all = (s32[30], s32[30], s32[30], s32[30]) tuple(quotient, rest, shifted, whole)"""),
        left,
        right,
        floats,
        machine=machine,
    )
    assert [list(result[::5]) for result in results] == [
        [-1, low, -1, -3, high // 32, -1],
        [7, 0, low, -1, 31, 0],
        [7, 0, low, -28, 0, 0],
        [0, high, low, 2147483520, -1, high],
    ]


@every_machine
@pytest.mark.parametrize("type, bits", [("f32", np.uint32), ("f64", np.uint64)])
def test_math_functions_over_all_bit_patterns(machine, type, bits):
    # Mixing ordinary and huge arguments in one vector takes the rare branches.
    rng = np.random.default_rng(0)
    wild = rng.integers(0, np.iinfo(bits).max, (2, 3001), bits).view(f"f{bits().nbytes}")
    x, y = np.where(rng.random(wild.shape) < 0.2, wild, rng.normal(0, 9, wild.shape).astype(wild.dtype))
    np.save("x.npy", x)
    np.save("y.npy", y)
    unary = "exponential exponential-minus-one log log-plus-one logistic tanh sine cosine tan erf cbrt rsqrt"
    calls = [f"{name}(x)" for name in unary.split()] + ["power(x, y)", "atan2(x, y)", "remainder(x, y)"]
    start = f"x = {type}[3001] parameter(0) y = {type}[3001] parameter(1)"
    paths = [save(entry(f"{start} ROOT z = {type}[3001] {call}"), at) for at, call in enumerate(calls)]
    check(paths, "--input", "x.npy", "--input", "y.npy", *target_of(machine), FUSEE_CPU=machine)


def test_a_long_chain_and_a_wide_concatenate():
    chain = ["v0 = s32[40] parameter(0)"]
    chain += [
        f"v{at + 1} = s32[40] {('add', 'xor')[at % 2]}(v{at}, v{at // 2 if at < 9 else 0})"
        for at in range(5000)
    ]
    pieces = [
        f"p{at} = s32[{at % 5 + 1}] slice(x), slice={{[{at % 31}:{at % 31 + at % 5 + 1}]}}"
        for at in range(400)
    ]
    joined = f"all = s32[1200] concatenate({', '.join(f'p{at}' for at in range(400))}), dimensions={{0}}"
    check_all(
        [entry("\n".join(chain)), entry("\n".join(["x = s32[40] parameter(0)", *pieces, joined]))], "native"
    )


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_padded_window_applies_its_initial_value_once(target):
    text = entry("""x = f32[3] constant({1, 2, 4})
        ten = f32[] constant(10)
        ROOT sums = f32[4] reduce-window(x, ten), window={size=2 pad=1_1}, to_apply=add""")
    assert "{11, 13, 16, 14}" in output_of("run", save(text), "--target", target)


def test_a_batched_scatter_tests_each_start_where_only_zero_fits():
    starts = np.arange(40, dtype=np.int32)[:, None] % 3 - 1
    [result] = run(
        entry("""x = f32[40,1] parameter(0)  starts = s32[40,1] parameter(1)  updates = f32[40] parameter(2)
        ROOT y = f32[40,1] scatter(x, starts, updates), update_window_dims={}, inserted_window_dims={1},
            scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0},
            index_vector_dim=1, to_apply=add"""),
        np.ones((40, 1), np.float32),
        starts,
        np.full(40, 2, np.float32),
    )
    assert np.array_equal(result, 1 + 2 * (starts == 0))


@every_machine
def test_terms_keep_their_order_where_a_view_splits_their_axis(machine):
    reducers = """add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT sum = s32[] add(a, b) }
        hash { a = s32[] parameter(0)  b = s32[] parameter(1)  factor = s32[] constant(31)
            scaled = s32[] multiply(a, factor)  ROOT sum = s32[] add(scaled, b) }
        """
    texts = []
    for outer, inner, columns in [(8, 4, 19), (64, 2, 1), (5, 7, 33), (16, 16, 16)]:
        rows = outer * inner
        view = f"""x = s32[{columns},{inner},{outer}] parameter(0)  zero = s32[] constant(0)
            turned = s32[{outer},{inner},{columns}] transpose(x), dimensions={{2,1,0}}
            flat = s32[{rows},{columns}] reshape(turned)
            ROOT y = """
        scan = f"reduce-window(flat, zero), window={{size={rows}x1 pad={rows - 1}_0x0_0}}, to_apply=add"
        fold = "reduce(flat, zero), dimensions={0}, to_apply=hash"
        texts.append(entry(f"{view}s32[{rows},{columns}] {scan}", reducers))
        texts.append(entry(f"{view}s32[{columns}] {fold}", reducers))
    check_all(texts, machine)


@every_machine
def test_only_its_own_tile_reads_for_a_piece_of_one_turn(machine):
    rolled = """x = f32[20003,16] parameter(0)  z = f32[20003,16] parameter(1)  zero = f32[] constant(0)
        sums = f32[20003] reduce(x, zero), dimensions={1}, to_apply=add
        spread = f32[20003,16] broadcast(sums), dimensions={0}
        last = f32[1,16] slice(z), slice={[20002:20003],[0:16]}
        others = f32[20002,16] slice(z), slice={[0:20002],[0:16]}
        joined = f32[20003,16] concatenate(last, others), dimensions={0}
        ROOT y = f32[20003,16] add(spread, joined)"""
    packed = """w = s32[3,4] parameter(0)  x = s32[768,4,11] parameter(1)  one = s32[] constant(1)
        padded = s32[768,4,20] pad(x, one), padding=0_0_0x0_0_0x-1_0_1
        flat = s32[8,8,4,240] reshape(padded)
        product = s32[3,8,8,240] dot(w, flat), lhs_contracting_dims={1}, rhs_contracting_dims={2}
        ROOT y = s32[240,8,3,8] transpose(product), dimensions={3,2,0,1}"""
    check_all([entry(rolled), entry(packed)], machine)


@every_machine
def test_results_that_differ_only_in_unread_operands_are_all_written(machine):
    lines = ["x = f32[1] parameter(0)  shared = f32[5000] parameter(1)"]
    for at in range(2):  # Only a start of 0 fits, so the starts are never read.
        lines.append(f"""starts{at} = s32[5000,1] parameter({at + 2})
            picked{at} = f32[5000] gather(x, starts{at}), offset_dims={{}}, collapsed_slice_dims={{0}},
                start_index_map={{0}}, index_vector_dim=1, slice_sizes={{1}}
            y{at} = f32[5000] add(picked{at}, shared)""")
    check_all([entry("\n".join([*lines, "ROOT both = (f32[5000], f32[5000]) tuple(y0, y1)"]))], machine)


def test_a_gather_keeps_starts_that_are_all_one_constant():
    table = np.arange(35, dtype=np.float32).reshape(5, 7)
    [result] = run(
        entry("""x = f32[5,7] parameter(0)  two = s32[] constant(2)
        starts = s32[9,2] broadcast(two), dimensions={}
        ROOT y = f32[9] gather(x, starts), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={0,1},
            index_vector_dim=1, slice_sizes={1,1}"""),
        table,
    )
    assert np.array_equal(result, np.full(9, table[2, 2]))


@every_machine
def test_lanes_that_a_constant_mask_clears_are_still_stored(machine):
    # On one thread the kernel is optimised along with the loop, into a form that LLVM 19 gets wrong.
    counting = """test { n = s32[] parameter(0)  limit = s32[] constant(99)
            ROOT more = pred[] compare(n, limit), direction=LT }
        step { n = s32[] parameter(0)  one = s32[] constant(1)  ROOT next = s32[] add(n, one) }
        """
    texts = [
        f"""n = s32[] parameter(0)  count = s32[] while(n), condition=test, body=step
        yes = pred[] constant(true)  no = pred[] constant(false)
        x = pred[{rows},2,2] broadcast(yes), dimensions={{}}
        y = pred[{rows + 1},10,2] pad(x, no), padding=1_0x4_4x0_0
        ROOT both = (s32[], pred[{rows + 1},10,2]) tuple(count, y)"""
        for rows in (8, 50, 1000, 10000)
    ]
    paths = [save(entry(text, counting), number) for number, text in enumerate(texts)]
    check(paths, "--threads", 1, *target_of(machine), FUSEE_CPU=machine)


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_math_functions_pass_the_check_on_every_half(tmp_path, kind):
    functions = (
        "tanh exponential exponential-minus-one log log-plus-one logistic sine cosine tan erf cbrt rsqrt"
    )
    path = tmp_path / "halves.hlo"
    path.write_text(
        entry(f"""bits = u16[65536] iota(), iota_dimension=0
        x = {kind}[65536] bitcast-convert(bits)
        ROOT all = tuple({", ".join(f"{name}(x)" for name in functions.split())})""")
    )
    check([path])


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_a_scalar_select_reads_only_its_element(kind):
    # So little work is compiled at LLVM's level 0, whose blends would read past the array.
    body = (
        f"x = {kind}[2] parameter(0)  y = {kind}[2] parameter(1)  ROOT z = select(pred[2] convert(x), y, x)"
    )
    check([save(entry(body))])


def test_a_scatter_of_single_elements_gets_its_indices_from_vectors():
    text = entry("""x = f32[5000,1] parameter(0)  weights = f32[5000] parameter(1)  bins = f32[9] parameter(2)
        places = s32[5000,1] convert(exponential(x))
        ROOT counts = f32[9] scatter(bins, places, weights), update_window_dims={}, inserted_window_dims={0},
            scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add""")
    assert "map s32[5000,1] = convert" in kernels(text)
    check([save(text)])


@every_machine
def test_a_mirrored_image_for_every_remainder(machine):
    bodies = [
        f"""x = {kind}[2,{width},{channels}] parameter(0)  y = reverse(x), dimensions={{1}}
        ROOT z = transpose(y), dimensions={{2,0,1}}"""
        for kind, channels in [("u8", 3), ("f32", 2)]
        for width in (5, 16, 37, 70)
    ]
    check([save(entry(body), at) for at, body in enumerate(bodies)], *target_of(machine), FUSEE_CPU=machine)
