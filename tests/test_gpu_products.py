"""Dots and convolutions on the simulator: right at ragged edges, on tensor cores where those apply."""

import json

import numpy as np
import pytest
from command import check, output_of

TF32 = ", algorithm=dot_tf32_tf32_f32"
SUMS = {"bf16": "f32", "f16": "f32", "s8": "s32"}


def run(tmp_path, body):
    """Checks a program, and returns its schedule and the counts of one run."""
    path = tmp_path / "program.hlo"
    path.write_text(f"ENTRY main {{\n{body}\n}}\n")
    check([path], "--target", "cuda-sim")
    schedule = output_of("compile", path, "--target", "cuda-sim", "--emit", "kernels")
    return schedule, json.loads(output_of("bench", path, "--target", "cuda-sim", "--json"))


def dot(kind, m, k, n, left=0, right=0, batch=1, precision=""):
    result = f"{SUMS.get(kind, kind)}[{batch},{m},{n}]"
    return f"""a = {kind}{[batch, k, m] if left else [batch, m, k]} parameter(0)
        b = {kind}{[batch, n, k] if right else [batch, k, n]} parameter(1)
        c = {result} dot(a, b), lhs_batch_dims={{0}}, rhs_batch_dims={{0}},
            lhs_contracting_dims={{{2 - left}}}, rhs_contracting_dims={{{1 + right}}}{precision}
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


@pytest.mark.parametrize("left, right", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_tf32_takes_either_operand_transposed(tmp_path, left, right):
    for m, k, n in [(48, 144, 80), (21, 131, 37)]:
        schedule, counts = run(tmp_path, dot("f32", m, k, n, left, right, precision=TF32))
        assert "tensor cores" in schedule
        assert m != 48 or counts["bank_conflicts"] == 0


@pytest.mark.parametrize(
    "sizes, precision, target, kept_bits",
    [
        ((256, 256, 256), "", "cuda-sim", 10),
        ((256, 256, 256), ", operand_precision={high,default}", "cuda-sim", 10),
        ((256, 256, 256), ", operand_precision={default,highest}", "cuda-sim", 23),
        ((256, 256, 256), ", algorithm=dot_f32_f32_f32", "cuda-sim", 23),
        ((256, 256, 256), ", algorithm=dot_bf16_bf16_f32_x3", "cuda-sim", 23),
        ((256, 256, 256), "", "cpu", 23),
        ((32, 32, 32), "", "cuda-sim", 23),
        ((32, 32, 32), TF32, "cuda-sim", 10),
        ((2, 2, 2), TF32, "cuda-sim", 10),
        ((32, 32, 32), ", algorithm=dot_bf16_bf16_f32", "cuda-sim", 7),
        ((32, 32, 32), ", algorithm=dot_bf16_bf16_f32", "cpu", 23),
    ],
)
def test_factors_are_rounded_only_as_the_precision_allows(tmp_path, sizes, precision, target, kept_bits):
    m, k, n = sizes
    (tmp_path / "dot.hlo").write_text(f"ENTRY main {{ {dot('f32', m, k, n, precision=precision)} }}")
    np.save(tmp_path / "a.npy", np.full((1, m, k), 1 + 2**-7 + 2**-10 + 2**-23, np.float32))
    np.save(tmp_path / "b.npy", np.eye(k, n, dtype=np.float32)[None])
    inputs = [word for name in "ab" for word in ("--input", tmp_path / f"{name}.npy")]
    output_of("run", tmp_path / "dot.hlo", "--target", target, *inputs, "--output", tmp_path / "out")
    [result] = (tmp_path / "out").iterdir()
    assert np.all(np.load(result) == -1 - sum(2.0**-bit for bit in (7, 10, 23) if bit <= kept_bits))


def test_a_long_matrix_vector_product_stays_exact(tmp_path):
    (tmp_path / "dot.hlo").write_text(f"ENTRY main {{ {dot('f32', 8, 4096, 4096)} }}")
    assert "tf32" not in output_of("compile", tmp_path / "dot.hlo", "--target", "cuda-sim", "--emit", "hlo")


@pytest.mark.parametrize(
    "left, right, result", [("bf16", "s8", "f32"), ("f8e4m3fn", "f8e5m2", "f32"), ("s8", "s4", "s32")]
)
def test_narrow_factors_of_two_types_meet_on_tensor_cores(tmp_path, left, right, result):
    schedule, _ = run(
        tmp_path,
        f"""a = {left}[32,80] parameter(0)  b = {right}[80,64] parameter(1)
        x = {result}[32,80] convert(a)  y = {result}[80,64] convert(b)
        ROOT c = {result}[32,64] dot(x, y), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}""",
    )
    assert "tensor cores" in schedule
