"""Dots on a CPU: what is packed and where, under guard pages, and what fuses around them."""

import itertools
import re

import pytest
from command import check, output_of

REDUCERS = """add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
"""


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(body, name="program", before=""):
    with open(f"{name}.hlo", "w") as file:
        file.write(f"{REDUCERS}{before}ENTRY main {{\n{body}\n}}\n")
    return f"{name}.hlo"


def check_all(bodies, machine="native"):
    check([save(body, number) for number, body in enumerate(bodies)], FUSEE_CPU=machine)


def emit(body, form="kernels", machine="native"):
    return output_of("compile", save(body), "--emit", form, FUSEE_CPU=machine)


def shape(kind, letters, sizes):
    return f"{kind}[{','.join(str(sizes[letter]) for letter in letters)}]"


def dot(formula, sizes, kind="f32", operands="a, b"):
    """One instruction's right side. The result has the batch, then the rows, then the columns."""
    left, right, result = re.split(",|->", formula)
    shared = [letter for letter in left if letter in right]
    lists = [
        f"{side}_{role}_dims={{{','.join(str(own.index(x)) for x in shared if (x in result) == is_kept)}}}"
        for side, own in [("lhs", left), ("rhs", right)]
        for role, is_kept in [("batch", True), ("contracting", False)]
    ]
    return f"{shape(kind, result, sizes)} dot({operands}), {', '.join(lists)}"


def einsum(formula, kinds="f32 f32 f32", **sizes):
    (left, right, _), types = re.split(",|->", formula), kinds.split()
    return f"""a = {shape(types[0], left, sizes)} parameter(0)
        b = {shape(types[1], right, sizes)} parameter(1)
        c = {dot(formula, sizes, types[2])}"""


def copies(hlo):
    return set(re.findall(r"(\w+\[[\d,]+\]) copy\(", hlo))


def temporaries(kernels):
    return int(re.findall(r"temporaries: (\d+)", kernels)[0])


@pytest.mark.parametrize("machine", ["native", "avx2", "wide", "miniature"])
def test_both_operands_packed_for_every_remainder(machine):
    # Every remainder of the tallest tile's 12 rows and of 16 lanes, after each number of a tile's vectors.
    formulas = itertools.cycle(["mk,kn->mn", "km,kn->mn", "mk,nk->mn"])
    bodies = [
        einsum(next(formulas), "bf16 bf16 f32", m=36 + step % 12, k=16 + step * 5 % 16, n=64 + 17 * step % 64)
        for step in range(16)
    ]
    assert all(len(copies(emit(body, "hlo", machine))) == 2 for body in bodies[:3])
    check_all(bodies, machine)


@pytest.mark.parametrize("machine", ["native", "wide", "miniature"])
def test_thin_products_for_every_remainder(machine):
    formulas = itertools.cycle(["mk,kn->mn", "km,kn->mn", "mk,nk->mn", "km,nk->mn"])
    shapes = [(1 + step, 130 + step, 33 + 3 * step) for step in range(16)]
    bodies = [einsum(next(formulas), m=m, k=k, n=n) for m, k, n in shapes]
    next(formulas)
    check_all(bodies + [einsum(next(formulas), m=n, k=k, n=m) for m, k, n in shapes], machine)


def test_a_packed_left_operand_has_exactly_its_rows():
    # A ragged last tile is shorter or steps back, so it needs no padding to read.
    for m in range(48, 54):
        body = einsum("km,kn->mn", m=m, k=160, n=256)
        assert f"f32[{m},160]" in copies(emit(body, "hlo", "miniature"))
        check_all([body], "miniature")


def test_outer_summed_dimensions_lie_outside_the_inner_in_a_panel():
    body = einsum("imjk,kjni->mn", i=7, j=5, k=3, m=120, n=128)
    assert copies(emit(body, "hlo", "wide")) == {"f32[2,7,5,3,64]"}
    assert "in strips of" in emit(einsum("mijk,kjni->mn", i=7, j=5, k=3, m=50, n=128), machine="miniature")
    for machine in ["wide", "miniature"]:
        sizes = [{"i": 7, "j": 2 + at % 4, "k": 3 + at, "m": 45 + at, "n": 125 + at} for at in range(6)]
        check_all([einsum("imjk,kjni->mn", **own) for own in sizes], machine)


@pytest.mark.parametrize(("machine", "lanes", "width"), [("wide", 16, 4), ("sse2", 4, 2)])
def test_the_register_tile_follows_the_registers(machine, lanes, width):
    product = emit(einsum("mk,kn->mn", m=600, k=512, n=512), machine=machine).split("nest")[-1]
    assert f"{lanes} lanes, {width} copies" in product and "), 6 copies" in product


@pytest.mark.parametrize(
    ("formula", "sizes"),
    [
        ("mk,kn->mn", {"m": 1, "k": 512, "n": 512}),
        ("mk,nk->mn", {"m": 8, "k": 512, "n": 512}),
        ("km,kn->mn", {"m": 100, "k": 100, "n": 64}),
        ("amk,akn->amn", {"a": 512, "m": 6, "k": 6, "n": 6}),
    ],
)
def test_nothing_is_packed_where_it_would_not_pay(formula, sizes):
    assert not copies(emit(einsum(formula, **sizes), "hlo"))


def test_only_the_small_operand_is_reordered():
    for kind, parts in [("f32", 1), ("c64", 2)]:  # Pairs stay together.
        body = einsum("mkl,nlk->mn", f"{kind} {kind} {kind}", m=3, k=33, l=17, n=40)
        assert (
            copies(hlo := emit(body, "hlo")) == {f"f32[3,17,{33 * parts}]"} and hlo.count(" copy(") == parts
        )
        check_all([body])


@pytest.mark.parametrize("k", [2048, 2053])
def test_a_long_sum_goes_in_parts(k):
    body = einsum("km,kn->mn", m=25, k=k, n=40)
    assert "f32[4,25,512,40] multiply(" in emit(body, "hlo")
    check_all([body, einsum("aikm,ainkb->amnb", a=2, i=3, k=k // 2, m=24, n=5, b=5)])


def test_a_constant_is_packed_while_compiling():
    rows = ",".join(f"{{{','.join(str((7 * n + k * k) % 11) for k in range(20))}}}" for n in range(128))
    body = f"""a = f32[30,20] parameter(0)  b = f32[128,20] constant({{{rows}}})
        c = {dot("mk,nk->mn", {"m": 30, "n": 128})}"""
    hlo = emit(body, "hlo", "wide")
    assert not copies(hlo) and "f32[2,20,64] constant(" in hlo
    check_all([body], "wide")


def test_an_invariant_operand_is_packed_before_the_loop():
    state = "(s32[], f32[200,128], f32[128,128])"
    unpack = f"""all = {state} parameter(0)  count = s32[] get-tuple-element(all), index=0"""
    before = f"""test {{ {unpack}  steps = s32[] constant(3)
            ROOT more = pred[] compare(count, steps), direction=LT }}
        step {{ {unpack}  one = s32[] constant(1)  after = s32[] add(count, one)
            a = f32[200,128] get-tuple-element(all), index=1  b = f32[128,128] get-tuple-element(all), index=2
            c = {dot("mk,nk->mn", {"m": 200, "n": 128})}
            ROOT next = {state} tuple(after, c, b) }}\n"""
    body = f"""a = f32[200,128] parameter(0)  b = f32[128,128] parameter(1)  zero = s32[] constant(0)
        first = {state} tuple(zero, a, b)  last = {state} while(first), condition=test, body=step
        c = f32[200,128] get-tuple-element(last), index=1"""
    outside, inside = output_of("compile", save(body, before=before), "--emit", "kernels").split("while")
    assert "= transpose" in outside and "= transpose" not in inside


@pytest.mark.parametrize("machine", ["native", "avxvnni", "avx2", "sse2"])
def test_narrow_integers_go_in_words(machine):
    pairs = itertools.cycle(["s8 s8", "s8 u8", "u8 s8", "u8 u8", "s16 s8", "s4 s8", "s16 s16"])
    formulas = itertools.cycle(["mk,kn->mn", "mk,nk->mn", "km,kn->mn"])
    bodies = [
        einsum(next(formulas), f"{next(pairs)} s32", m=5 + 4 * at, k=21 + at, n=35 - at) for at in range(7)
    ]
    assert all(re.search("dot-(bytes|halves)", emit(body, "hlo", machine)) for body in bodies)
    extremes = f"""a = s8[30,64] parameter(0)  least = s8[] constant(-128)
        x = s8[40,64] parameter(1)  b = s8[40,64] not(x)
        lows = s8[30,64] broadcast(least), dimensions={{}}  d = s8[30,64] or(a, lows)
        c = {dot("mk,nk->mn", {"m": 30, "n": 40}, "s32", "d, b")}"""
    check_all([*bodies, extremes], machine)


@pytest.mark.parametrize("kind", ["s8", "s4"])
@pytest.mark.parametrize("rows", [1, 8, 40])
def test_weights_are_dequantised_as_they_are_loaded(kind, rows):
    def body(k, n):
        return f"""a = f32[{rows},{k}] parameter(0)  w = {kind}[{k},{n}] parameter(1)
            s = f32[{n}] parameter(2)
            wide = f32[{k},{n}] convert(w)  scales = f32[{k},{n}] broadcast(s), dimensions={{1}}
            b = f32[{k},{n}] multiply(wide, scales)
            c = {dot("mk,kn->mn", {"m": rows, "n": n})}"""

    kernels = emit(body(2048, 4096))
    assert temporaries(kernels) < 1 << 20
    assert rows > 8 or "= multiply" not in kernels
    check_all([body(131, 77)], "miniature")


@pytest.mark.parametrize("columns", [8, 64, 1024])
def test_a_costly_factor_is_computed_once(columns):
    kernels = emit(f"""x = f32[512,256] parameter(0)  b = f32[256,{columns}] parameter(1)
        squashed = f32[512,256] tanh(x)  a = f32[512,256] multiply(x, squashed)
        c = {dot("mk,kn->mn", {"m": 512, "n": columns})}""")
    assert "map f32[512,256] = multiply" in kernels


def test_a_transposed_result_swaps_the_operands():
    body = f"{einsum('mk,kn->mn', m=40, k=33, n=50)}  d = f32[50,40] transpose(c), dimensions={{1,0}}"
    assert "f32[50,40] = reduce -> memory" in emit(body)
    check_all([body])


def attention(sizes, scores, is_transposed=False, is_causal=False, divides_last=False, inputs="h{}d"):
    """`scores` is the order in which the first dot gives queries and keys."""
    q, k = inputs.format("q"), inputs.format("k")
    first = (
        dot(f"{q},{k}->hqk", sizes, operands="q, k")
        if scores == "hqk"
        else dot(f"{k},{q}->hkq", sizes, operands="k, q")
    )
    lines = [
        f"{name} = {shape('f32', own, sizes)} parameter({at})"
        for at, (name, own) in enumerate(zip("qkv", [q, k, k], strict=True))
    ]
    lines.append(f"s = {first}  zero = f32[] constant(0)  least = f32[] constant(-inf)")
    order, name = "hqk" if is_transposed else scores, "s"
    full, rows, keys = shape("f32", order, sizes), shape("f32", "hq", sizes), order.index("k")
    if is_transposed:
        lines.append(f"{(name := 't')} = {full} transpose(s), dimensions={{0,2,1}}")
    if is_causal:
        lines.append(f"""i = {shape("s32", order, sizes)} iota(), iota_dimension={3 - keys}
            j = {shape("s32", order, sizes)} iota(), iota_dimension={keys}
            seen = {shape("pred", order, sizes)} compare(i, j), direction=GE
            hidden = {full} broadcast(least), dimensions={{}}
            masked = {full} select(seen, {name}, hidden)""")
        name = "masked"
    lines.append(f"""top = {rows} reduce({name}, least), dimensions={{{keys}}}, to_apply=max
        tops = {full} broadcast(top), dimensions={{0,{3 - keys}}}
        lowered = {full} subtract({name}, tops)  e = {full} exponential(lowered)
        sum = {rows} reduce(e, zero), dimensions={{{keys}}}, to_apply=add""")
    if divides_last:
        result = shape("f32", "hqd", sizes)
        lines.append(f"""mixed = {dot(f"{order},{k}->hqd", sizes, operands="e, v")}
            sums = {result} broadcast(sum), dimensions={{0,1}}  result = {result} divide(mixed, sums)""")
    else:
        lines.append(f"""sums = {full} broadcast(sum), dimensions={{0,{3 - keys}}}  p = {full} divide(e, sums)
            result = {dot(f"{k},{order}->hdq", sizes, operands="v, p")}
            turned = {shape("f32", "hqd", sizes)} transpose(result), dimensions={{0,2,1}}""")
    return "\n".join(lines)


@pytest.mark.parametrize(
    "spelling",
    [
        {"scores": "hqk"},
        {"scores": "hqk", "is_causal": True, "inputs": "{}hd"},
        {"scores": "hqk", "divides_last": True},
        {"scores": "hkq", "is_transposed": True},
        {"scores": "hkq", "is_causal": True},
        {"scores": "hkq", "divides_last": True, "inputs": "hd{}"},
    ],
)
def test_attention_never_stores_its_scores(spelling):
    for machine in ["wide", "avx2"]:
        kernels = emit(attention({"h": 8, "q": 8192, "k": 8192, "d": 64}, **spelling), machine=machine)
        local_bytes = max(map(int, re.findall(r"(\d+) local bytes", kernels)))
        assert temporaries(kernels) + 4 * local_bytes < 64 << 20  # On four threads.
    check_all([attention({"h": 2, "q": 37, "k": 45, "d": 24}, **spelling)], "miniature")


def test_grouped_queries_never_store_their_scores():
    def body(n):
        sizes = {"h": 2, "g": 4, "q": n, "k": n, "d": 64}
        full, rows = shape("f32", "ghqk", sizes), shape("f32", "ghq", sizes)
        return f"""q = f32[{n},2,4,64] parameter(0)  k = f32[{n},2,64] parameter(1)
            v = f32[{n},2,64] parameter(2)
            s = {dot("qhgd,khd->hqgk", sizes, operands="q, k")}
            t = {full} transpose(s), dimensions={{2,0,1,3}}  e = {full} exponential(t)
            zero = f32[] constant(0)
            sum = {rows} reduce(e, zero), dimensions={{3}}, to_apply=add
            sums = {full} broadcast(sum), dimensions={{0,1,2}}  p = {full} divide(e, sums)
            result = {dot("ghqk,khd->hgqd", sizes, operands="p, v")}"""

    assert temporaries(emit(body(8192))) < 48 << 20
    check_all([body(27)], "miniature")


@pytest.mark.parametrize("formula", ["mk,kn->mn", "km,kn->mn", "mk,nk->mn", "akml,aknl->amn", "kam,nak->amn"])
def test_a_thin_complex_product_reads_pairs_as_they_lie(formula):
    bodies = [einsum(formula, "c64 c64 c64", a=2, k=37, l=3, m=m, n=n) for m, n in [(1, 45), (45, 3)]]
    assert all(emit(body, "hlo").count(" multiply(") == 2 for body in bodies)
    check_all([*bodies, einsum(formula, "c128 c128 c128", a=2, k=5, l=1, m=2, n=1)])


@pytest.mark.parametrize("formula", ["mk,kn->mn", "km,nk->mn", "amk,apkn->ampn"])
def test_a_large_shared_operand_fills_its_last_panel(formula):
    bodies = [einsum(formula, a=2, p=2, m=1100, k=530, n=n) for n in (257, 270)]
    assert all(re.search(r"f32\[[\d,]*5,530,64\] copy", emit(body, "hlo", "wide")) for body in bodies)
    check_all([einsum(formula, a=2, p=2, m=580, k=128, n=n) for n in (257, 270)], "miniature")


def test_a_padded_constant_is_still_packed_while_compiling():
    values = str([[(row * 7 + column) % 5 for column in range(257)] for row in range(128)])
    body = einsum("mk,kn->mn", m=260, k=128, n=257).replace(
        "parameter(1)", f"constant({values.translate({91: 123, 93: 125})})"
    )
    assert not copies(hlo := emit(body, "hlo", "miniature")) and " pad(" not in hlo
    check_all([body], "miniature")


def test_the_reference_allows_fused_complex_products():
    # The rounded products cancel exactly, so only what fusing keeps of them is left.
    body = """three = c128[] constant((3, 0))  x = c128[4,3,7] broadcast(three), dimensions={}
        y = f64[4,3,12] fft(x), fft_type=IRFFT, fft_length={12}"""
    check_all([body])
