"""Dots and convolutions on the simulator: right at ragged edges, on tensor cores where those apply."""

import json

import pytest
from command import check, output_of

SUMS = {"bf16": "f32", "f16": "f32", "s8": "s32"}


def run(tmp_path, body):
    """Checks a program, and returns its schedule and the counts of one run."""
    path = tmp_path / "program.hlo"
    path.write_text(f"ENTRY main {{\n{body}\n}}\n")
    check([path], "--target", "cuda-sim")
    schedule = output_of("compile", path, "--target", "cuda-sim", "--emit", "kernels")
    return schedule, json.loads(output_of("bench", path, "--target", "cuda-sim", "--json"))


def dot(kind, m, k, n, left=0, right=0, batch=1):
    result = f"{SUMS.get(kind, kind)}[{batch},{m},{n}]"
    return f"""a = {kind}{[batch, k, m] if left else [batch, m, k]} parameter(0)
        b = {kind}{[batch, n, k] if right else [batch, k, n]} parameter(1)
        c = {result} dot(a, b), lhs_batch_dims={{0}}, rhs_batch_dims={{0}},
            lhs_contracting_dims={{{2 - left}}}, rhs_contracting_dims={{{1 + right}}}
        ROOT result = {result} negate(c)"""


@pytest.mark.parametrize("left, right", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("kind", ["f32", "f64", "s32", "bf16", "f16", "s8"])
def test_either_operand_may_be_transposed(tmp_path, kind, left, right):
    for m, k, n in [(48, 144, 80), (21, 131, 37)]:  # In vectors, and not.
        schedule, counts = run(tmp_path, dot(kind, m, k, n, left, right))
        assert counts["kernels"] == 1
        assert "product" in schedule and ("tensor cores" in schedule) == (kind in SUMS)
        if m == 48 and kind not in SUMS:
            assert counts["bank_conflicts"] == 0


@pytest.mark.parametrize("kind", ["f32", "bf16"])
def test_large_tiles_are_reused_without_bank_conflicts(tmp_path, kind):
    m, k, n, batch = 120, 24, 128, 132
    schedule, counts = run(tmp_path, dot(kind, m, k, n, batch=batch))
    assert counts["blocks"] <= 2 * batch, schedule
    assert counts["bank_conflicts"] == 0
    assert counts["global_bytes_read"] < batch * m * k * n * 4 / 16


@pytest.mark.parametrize("kind", ["f32", "f16"])
@pytest.mark.parametrize(
    "labels, x, w, y",
    [
        ("b01f_01io->b01f", [2, 9, 7, 16], [3, 3, 16, 24], [2, 9, 7, 24]),
        ("bf01_oi01->bf01", [2, 5, 9, 7], [24, 5, 3, 3], [2, 24, 9, 7]),
    ],
)
def test_a_convolution_pads_as_it_loads(tmp_path, kind, labels, x, w, y):
    schedule, counts = run(
        tmp_path,
        f"""x = {kind}{x} parameter(0)  w = {kind}{w} parameter(1)
        ROOT y = {kind}{y} convolution(x, w), window={{size=3x3 pad=1_1x1_1}}, dim_labels={labels}""",
    )
    assert "= pad ->" not in schedule
    assert counts["kernels"] == (3 if kind == "f16" and labels.startswith("bf") else 1)  # Two transpose.
    assert ("tensor cores" in schedule) == (kind == "f16")
