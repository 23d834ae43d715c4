"""Large dots on cuBLASLt, with stand-ins for that library and for the driver."""

import ml_dtypes
import numpy as np
import pytest
from command import FUSEE, output_of

DRIVER = f"{FUSEE.parent}/simulated-driver"
WITH_BLAS = {"LD_LIBRARY_PATH": f"{DRIVER}:{FUSEE.parent}/simulated-blas"}
TYPES = {"f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16, "f16": np.float16, "s8": np.int8}
TYPES["s32"] = np.int32
EXACT = ", operand_precision={highest,highest}"


def write_einsum(path, formula, sizes, kind, result_kind, precision=""):
    """Returns the operands' shapes."""
    left, right, result = formula.replace("->", ",").split(",")
    batch = [name for name in left if name in right and name in result]
    summed = [name for name in left if name not in result]
    natural = batch + [name for name in left + right if name not in batch + summed]

    def places(names, among):
        return "{" + ",".join(str(among.index(name)) for name in names) + "}"

    shapes = [[sizes[name] for name in names] for names in (left, right, natural)]
    path.write_text(f"""ENTRY main {{
        a = {kind}{shapes[0]} parameter(0)  b = {kind}{shapes[1]} parameter(1)
        c = {result_kind}{shapes[2]} dot(a, b), lhs_batch_dims={places(batch, left)},
            rhs_batch_dims={places(batch, right)}, lhs_contracting_dims={places(summed, left)},
            rhs_contracting_dims={places(summed, right)}{precision}
        ROOT d = transpose(c), dimensions={places(result, natural)} }}""")
    return shapes[:2]


def steps_of(path, *options, **environment):
    plan = output_of("compile", path, "--target", "cuda", "--emit", "kernels", *options, **environment)
    return [line.split(":")[0] for line in plan.splitlines()[:-1] if not line.startswith(" ")]


@pytest.mark.parametrize(
    "formula, sizes, kind, result_kind, kernels",
    [
        ("mk,kn->mn", dict(m=256, n=512, k=1024), "f32", "f32", 0),
        ("km,nk->mn", dict(m=256, n=512, k=1024), "f64", "f64", 0),
        ("km,kn->nm", dict(m=256, n=512, k=1024), "f32", "f32", 0),
        ("bmij,bnij->bnm", dict(b=2, m=144, n=256, i=8, j=256), "f32", "f32", 0),
        ("mk,kn->mn", dict(m=128, n=129, k=8200), "f32", "f32", 2),
        ("mk,nk->mn", dict(m=512, n=1024, k=2048), "bf16", "f32", 0),
        ("mk,kn->mn", dict(m=512, n=1024, k=2048), "f16", "f16", 0),
        ("mk,kn->mn", dict(m=4096, n=512, k=1024), "s8", "s32", 1),
    ],
)
def test_large_dots_give_exact_sums(tmp_path, formula, sizes, kind, result_kind, kernels):
    path = tmp_path / "dot.hlo"
    shapes = write_einsum(path, formula, sizes, kind, result_kind, EXACT)
    steps = steps_of(path, **WITH_BLAS)
    assert steps.count("dot on cuBLASLt") == 1 and len(steps) == 1 + kernels
    rng = np.random.default_rng(0)
    operands = [rng.integers(-3, 4, shape, np.int8) for shape in shapes]
    operands[0] *= rng.integers(0, 50, shapes[0], np.int8) == 0
    flags = []
    for at, operand in enumerate(operands):
        np.save(tmp_path / f"{at}.npy", operand.astype(TYPES[kind]))
        flags += ["--input", tmp_path / f"{at}.npy"]
    output_of("run", path, "--target", "cuda", *flags, "--output", tmp_path / "out", **WITH_BLAS)
    expected = np.einsum(formula, *(operand.astype(np.float32) for operand in operands), optimize=True)
    assert np.array_equal(np.load(tmp_path / "out/0.npy"), expected)


def test_other_dots_are_generated(tmp_path):
    path = tmp_path / "dot.hlo"
    for sizes in [dict(m=256, n=256, k=256), dict(m=16, n=16384, k=16384), dict(m=8192, n=8192, k=64)]:
        write_einsum(path, "mk,kn->mn", sizes, "bf16", "bf16")
        assert set(steps_of(path, **WITH_BLAS)) == {"kernel"}


def test_a_named_architecture_uses_no_library(tmp_path):
    path = tmp_path / "dot.hlo"
    write_einsum(path, "mk,kn->mn", dict(m=4096, n=4096, k=4096), "bf16", "bf16")
    assert steps_of(path, **WITH_BLAS) == ["dot on cuBLASLt"]
    assert steps_of(path, "--arch", "sm_90", **WITH_BLAS) == ["kernel"]
