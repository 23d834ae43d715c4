"""Sweeps on the simulator: attention and its like, with the scores never stored."""

import json

import pytest
from command import check, output_of

REDUCERS = """
add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
"""
SMALL_GPU = ["--target", "cuda-sim", "--arch", "sm_87"]  # Small programs fill its 16 multiprocessors.
BATCHED = "lhs_batch_dims={0}, rhs_batch_dims={0}"


def dot(left, right, summed, kind):
    precision = ", algorithm=dot_tf32_tf32_f32" if kind == "f32" else ""
    dimensions = f"lhs_contracting_dims={{{summed[0]}}}, rhs_contracting_dims={{{summed[1]}}}"
    return f"dot({left}, {right}), {BATCHED}, {dimensions}{precision}"


def softmax(kind, heads, rows, keys, depth, is_causal=False, keys_first=False):
    """Defines the weights `p` and their keys' dimension, from parameters 0 and 1."""
    sizes, along = ([heads, keys, rows], 1) if keys_first else ([heads, rows, keys], 2)
    left, right = ("k", "q") if keys_first else ("q", "k")
    wide, kept = f"f32{sizes}", f"dimensions={{0,{3 - along}}}"
    text = f"""q = {kind}{[heads, rows, depth]} parameter(0)  k = {kind}{[heads, keys, depth]} parameter(1)
        zero = f32[] constant(0)  lowest = f32[] constant(-inf)
        scores = {wide} {dot(left, right, (2, 2), kind)}
        row = s32{sizes} iota(), iota_dimension={3 - along}  key = s32{sizes} iota(), iota_dimension={along}
        is_seen = compare(row, key), direction=GE
        hidden = {wide} broadcast(lowest), dimensions={{}}
        masked = select(is_seen, scores, hidden)
        peak = reduce({"masked" if is_causal else "scores"}, lowest), dimensions={{{along}}}, to_apply=max
        peaks = {wide} broadcast(peak), {kept}
        weights = exponential(subtract({"masked" if is_causal else "scores"}, peaks))
        total = reduce(weights, zero), dimensions={{{along}}}, to_apply=add
        totals = {wide} broadcast(total), {kept}
        shares = divide(weights, totals)
        p = {kind}{sizes} convert(shares)"""
    return text, along


def attention(kind, heads, rows, keys, depth, columns, values_last=False, **options):
    text, along = softmax(kind, heads, rows, keys, depth, **options)
    return f"""{text}
        v = {kind}{[heads, columns, keys] if values_last else [heads, keys, columns]} parameter(2)
        ROOT o = {kind}{[heads, rows, columns]} {dot("p", "v", (along, 1 + values_last), kind)}"""


def write(tmp_path, body):
    path = tmp_path / "program.hlo"
    path.write_text(f"{REDUCERS}ENTRY main {{\n{body}\n}}\n")
    return path


def plan_of(path, architecture="sm_87"):
    plan = output_of("compile", path, "--target", "cuda", "--arch", architecture, "--emit", "kernels")
    return plan.count("nest, sweep"), int(plan.split()[-2])


@pytest.mark.parametrize("kind", ["bf16", "f16", "f32"])
@pytest.mark.parametrize(
    "sizes, options",
    [
        ((8, 128, 128, 32, 32), {}),
        ((8, 131, 77, 24, 19), {"is_causal": True}),
        ((16, 70, 98, 40, 8), {"keys_first": True, "values_last": True}),
        ((16, 100, 70, 16, 72), {"values_last": True}),
    ],
)
def test_attention_is_two_sweeps(tmp_path, kind, sizes, options):
    path = write(tmp_path, attention(kind, *sizes, **options))
    assert plan_of(path)[0] == 2
    check([path], *SMALL_GPU)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_86", "sm_90"])
@pytest.mark.parametrize("kind", ["bf16", "f32"])
def test_long_attention_needs_little_memory(tmp_path, kind, architecture):
    path = write(tmp_path, attention(kind, 8, 8192, 8192, 64, 64, is_causal=True))
    sweeps, temporaries = plan_of(path, architecture)
    assert sweeps == 2 and temporaries < 20 << 20


def test_many_rows_share_their_panels(tmp_path):
    path = write(tmp_path, attention("bf16", 16, 250, 256, 64, 32))
    assert output_of("compile", path, *SMALL_GPU, "--emit", "kernels").count("256 rows") == 2
    check([path], *SMALL_GPU)


@pytest.mark.parametrize("kind", ["bf16", "f32"])
def test_the_gradient_stores_no_scores(tmp_path, kind):
    def gradient(heads, length):
        square, thin = [heads, length, length], [heads, length, 32]
        return f"""{softmax(kind, heads, length, length, 32)[0]}
            v = {kind}{thin} parameter(2)  do = {kind}{thin} parameter(3)
            dp = f32{square} {dot("do", "v", (2, 2), kind)}
            drift = reduce(multiply(dp, shares), zero), dimensions={{2}}, to_apply=add
            drifts = f32{square} broadcast(drift), dimensions={{0,1}}
            ds = {kind}{square} convert(multiply(shares, subtract(dp, drifts)))
            dq = f32{thin} {dot("ds", "k", (2, 1), kind)}
            dk = f32{thin} {dot("ds", "q", (1, 1), kind)}
            dv = f32{thin} {dot("p", "do", (1, 1), kind)}
            ROOT all = tuple(dq, dk, dv)"""

    assert plan_of(write(tmp_path, gradient(2, 8192)))[1] < 8 << 20
    path = write(tmp_path, gradient(16, 124))
    assert plan_of(path)[0] >= 4
    check([path], *SMALL_GPU)


def test_scores_that_are_wanted_are_stored(tmp_path):
    path = write(
        tmp_path, attention("bf16", 8, 128, 128, 32, 32).replace("ROOT", "") + "\nROOT both = tuple(o, p)"
    )
    assert plan_of(path)[0] == 0
    check([path], *SMALL_GPU)


def test_a_sweep_writes_little_and_meets_no_bank_twice(tmp_path):
    path = write(tmp_path, attention("bf16", 8, 128, 256, 64, 64))
    counts = json.loads(output_of("bench", path, *SMALL_GPU, "--json"))
    assert counts["bank_conflicts"] == 0 and counts["global_bytes_written"] < 8 * 128 * 256 * 2
