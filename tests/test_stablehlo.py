"""Runs StableHLO through the command: what JAX exports against XLA's results, in old versions too."""

import itertools
import subprocess
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import FUSEE
from jax import lax
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def numbers(*sizes, dtype=np.float32):
    real, imaginary = np.random.default_rng(sizes).normal(size=(2, *sizes))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def export(function, arguments, platform="cpu"):
    return jax.export.export(jax.jit(function, keep_unused=True), platforms=[platform])(*arguments)


def as_bytecode(text, version):
    with mlir.make_ir_context():
        return stablehlo.serialize_portable_artifact(ir.Module.parse(text), version)


def start(folder, program, arguments=(), target="reference"):
    (folder / "program").write_bytes(program if isinstance(program, bytes) else program.encode())
    command: list = [FUSEE, "run", folder / "program", "--output", folder, "--target", target]
    for at, argument in enumerate(arguments):
        np.save(folder / f"input{at}.npy", argument)
        command += ["--input", folder / f"input{at}.npy"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def expect_results(folder, program, arguments, expected, target="reference", tolerance=1e-5):
    done = start(folder, program, arguments, target)
    assert done.returncode == 0, done.stderr
    for at, wanted in enumerate(jax.tree.leaves(expected)):
        found, wanted = np.load(folder / f"{at}.npy"), np.asarray(wanted)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=f"result {at}")
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=f"result {at}")


def movement(x):
    order = jnp.argsort(x[0], descending=True)
    return (
        lax.pad(x, 1.5 * x[0, 0], [(1, -1, 0), (0, 2, 1)])[::2, 1:9:3].T,
        jnp.concatenate([x[::-1], jnp.arange(6, dtype=x.dtype)[None]]).reshape(3, -1),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, order[:2], (2, 3)), order[2:4]),
        x[:, order].at[order[:2] % 4].add(x[:2]),
        lax.sort((x, -x), dimension=0),
        lax.reduce_precision(jnp.clip(x, -0.5, 0.5), 5, 3),
        [compare(x, x[0, 1]) for compare in (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)],
    )


def windows(x, kernel):
    def pool(y):
        return lax.reduce_window(y, -np.inf, lax.max, (1, 2, 3, 1), (1, 2, 1, 1), "SAME")

    layouts = ("NHWC", "HWIO", "CNWH")
    return (
        lax.conv_general_dilated(x, kernel, (2, 1), [(1, 0), (2, 1)], (1, 2), (2, 1), layouts, 2),
        jax.grad(lambda y: (pool(y) ** 2).sum())(x),
        lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), None, "VALID", (1, 2, 1, 1), (1, 1, 2, 1)),
        jnp.einsum("bhwc,bhvc->bwv", x, x),
        jnp.argmax(x, 2),
    )


def control(x):
    def turn(carry, row):
        branches = [lambda: carry + row, lambda: carry * x[0], lambda: jnp.sin(x[1])]
        return lax.switch(jnp.argmax(row) % 3, branches), carry

    return (
        lax.scan(turn, x[2], x),
        lax.while_loop(lambda y: y.sum() < jnp.abs(x).sum(), lambda y: y + x[3] ** 2, x[0]),
        lax.optimization_barrier((x, x[0])),
    )


def constants(x):
    flags = [np.arange(count) % 3 == 0 for count in (1, 5, 8, 9, 70)] + [np.ones(8, bool), np.zeros(30, bool)]
    narrow = [np.arange(-3, 3).astype(dtype) for dtype in (jnp.int4, jnp.bfloat16, jnp.float8_e4m3fn)]
    return (
        [jnp.logical_xor(flag, x[0, 0] > 9) for flag in flags],
        [jnp.where(x[0] > 0, array, array[::-1]).astype(np.float32) for array in narrow],
        x * np.complex64(2 - 3j) + numbers(6, dtype=np.complex128),
        x.astype(np.int64) + np.iinfo(np.int64).min // 2,
    )


def composites(x):
    doubled = lax.composite(lambda y, factor: y * factor, name="test.scale")
    return (
        lax.top_k(x, 3),
        lax.erf(x),
        doubled(x, factor=2.0),
        lax.approx_max_k(x, 2),
        lax.approx_min_k(x, 3, reduction_dimension=0),
    )


def one_device_mesh(x):
    mesh, split = jax.sharding.Mesh(jax.devices()[:1], ["axis"]), PartitionSpec("axis")

    @partial(jax.shard_map, mesh=mesh, in_specs=split, out_specs=split)
    def exchange(y):
        y = lax.all_gather(y, "axis", tiled=True) + lax.psum(y, "axis") + lax.axis_index("axis")
        y = lax.psum_scatter(y, "axis", tiled=True) * lax.ppermute(y, "axis", [(0, 0)])
        return lax.all_to_all(y, "axis", 0, 1, tiled=True)

    return exchange(lax.with_sharding_constraint(x, NamedSharding(mesh, split)))


def batched_indexing(x):
    return jax.vmap(lambda row, at: (row[at], row.at[at].mul(3)))(x, jnp.argmax(x, 1))


MATRIX = (numbers(4, 6),)
# Each program, its arguments, and the older versions of StableHLO to try it in. Between them, these take
# every version of the bytecode's container that StableHLO has used.
PROGRAMS = {
    movement: (MATRIX, ["0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.0.0"]),
    windows: ((numbers(2, 5, 6, 4), numbers(2, 3, 2, 6)), ["0.9.0", "1.5.0"]),
    control: (MATRIX, ["0.9.0", "0.12.0", "0.14.0", "1.8.0"]),
    constants: (MATRIX, ["0.9.0"]),
    composites: (MATRIX, []),
    one_device_mesh: (MATRIX, []),
    batched_indexing: (MATRIX, ["1.1.0"]),
}


@pytest.mark.parametrize("function", PROGRAMS)
def test_exported_programs_agree_with_xla(tmp_path, function):
    arguments, versions = PROGRAMS[function]
    exported, expected = export(function, arguments), jax.jit(function)(*arguments)
    text = exported.mlir_module()
    for program in [exported.mlir_module_serialized, text, *(as_bytecode(text, old) for old in versions)]:
        expect_results(tmp_path, program, arguments, expected)


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_random_bits_are_xlas(tmp_path, algorithm):
    def draw(key):
        forms = [((), "u4"), ((3, 5, 1), "u4"), ((3, 4, 2), "u1"), ((7,), "u2"), ((3, 3), "u8"), ((0,), "u4")]
        return [lax.rng_bit_generator(key, sizes, dtype, algorithm) for sizes, dtype in forms]

    key = np.array([0x0123456789ABCDEF, 2**64 - 2], np.uint64)  # The counter carries.
    expect_results(tmp_path, export(draw, [key]).mlir_module_serialized, [key], jax.jit(draw)(key), "cpu")


@pytest.mark.parametrize(("size", "dtype"), [(3, np.complex128), (7, np.complex128), (67, np.float64)])
def test_triangular_solves_read_one_triangle(tmp_path, size, dtype):
    lower = np.tril(numbers(2, size, size, dtype=dtype)) / size + np.eye(size)
    right_side = numbers(2, size, 3, dtype=dtype)
    forms = list(itertools.product([False, True], repeat=4))

    def solve(matrix, columns):
        return [
            lax.linalg.triangular_solve(
                matrix if is_lower else matrix.mT,
                columns if is_left else columns.mT,
                left_side=is_left,
                lower=is_lower,
                transpose_a=is_transposed,
                conjugate_a=is_transposed and is_odd,
                unit_diagonal=is_odd != is_left,
            )
            for is_left, is_lower, is_transposed, is_odd in forms
        ]

    arguments = (lower + np.triu(np.full((size, size), np.nan), 1), right_side)
    program = export(solve, arguments, "tpu").mlir_module_serialized  # For a CPU, JAX would call LAPACK.
    expect_results(tmp_path, program, arguments, jax.jit(solve)(lower, right_side), tolerance=1e-12)


@pytest.mark.parametrize(
    ("size", "dtype"), [(1, "f64"), (4, "complex<f64>"), (9, "complex<f64>"), (67, "f64")]
)
def test_cholesky_factors_or_gives_nans(tmp_path, size, dtype):
    root = numbers(3, size, size, dtype=np.float64 if dtype == "f64" else np.complex128)
    matrix = root @ root.conj().mT + np.eye(size)
    expected = np.linalg.cholesky(matrix)
    matrix[1, size // 2, size // 2], expected[1] = -1, np.nan
    unread = np.triu(np.full((size, size), np.nan), 1)
    tensor = f"tensor<3x{size}x{size}x{dtype}>"
    program = f"""func.func @main(%a: {tensor}, %b: {tensor}) -> ({tensor}, {tensor}) {{
      %0 = stablehlo.cholesky %a, lower = true : {tensor}
      %1 = stablehlo.cholesky %b : {tensor}
      return %0, %1 : {tensor}, {tensor}
    }}"""
    arguments = (matrix + unread, matrix + unread.T)
    expect_results(tmp_path, program, arguments, (expected, expected.conj().mT), "cpu", 1e-11)


def test_a_refusal_names_the_python_line(tmp_path):
    def unsupported(x):
        return jax.jit(lax.convert_element_type, static_argnums=1)(x, "float6_e2m3fn")

    exported = export(unsupported, [np.float32(1)])
    for program in (exported.mlir_module_serialized, exported.mlir_module()):
        message = start(tmp_path, program).stderr
        assert "the type f6E2M3FN" in message
        assert f"(from {__file__}:{unsupported.__code__.co_firstlineno + 1}, in " in message
        assert message.endswith("unsupported)\n")


def test_dynamic_shapes_and_unstable_bytecode_are_refused(tmp_path):
    exported = export(jnp.sin, [jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)])
    assert (
        "uses a dynamic shape, which is not supported"
        in start(tmp_path, exported.mlir_module_serialized).stderr
    )
    plain = mlir.module_to_bytecode(jax.jit(jnp.sin).lower(1.0).compiler_ir())
    assert "only VHLO has a stable encoding" in start(tmp_path, plain).stderr
