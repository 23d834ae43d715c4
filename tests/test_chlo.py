"""CHLO's ops, through the command. Run as a script, it prints the table of errors in docs/numerics.md."""

import itertools
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mlir_text import apply, run
from mpmath import mp

mp.dps = 70
FLOATS = [np.float32, np.float64]


def spread(dtype, count, seed=0):
    """Numbers of both signs: moderate ones, those near 1, and those of every exponent."""
    random = np.random.default_rng(seed)
    info = np.finfo(dtype)
    sizes = [
        random.uniform(0, 1, count),
        random.uniform(0, 10, count),
        2 ** random.uniform(0, 10, count),
        1 + random.choice([-1, 1], count) * 2 ** random.uniform(-info.nmant, 0, count),
        2 ** random.uniform(info.minexp - info.nmant, info.maxexp - 0.01, count),
    ]
    return (np.concatenate(sizes) * random.choice([-1, 1], 5 * count)).astype(dtype)


def ulps(found, exact, floor=0.0):
    """The worst error, in units in the last place of the exact value or of `floor` if that is larger."""
    info = np.finfo(found.dtype)
    worst = 0.0
    for value, truth in zip(found.tolist(), exact, strict=True):
        if abs(truth) > float(info.max) and value == mp.sign(truth) * mp.inf:
            continue
        exponent = mp.frexp(max(abs(truth), floor, float(info.smallest_normal)))[1]
        error = mp.ldexp(abs(value - truth), info.nmant + 1 - exponent)
        worst = max(worst, float(error) if value == value else np.inf)
    return worst


def erfc(x):
    return mp.erfc(max(-40, min(x, 40)))


def i1e(x):
    return mp.sign(x) * mp.besseli(1, abs(x)) * mp.exp(-abs(x))


def is_off_poles(x):
    return (x < 0) & (x != np.round(x))


# The name, the exact function, its domain, the error allowed, and the size below which that is absolute.
REAL_FUNCTIONS = [
    ("asin", mp.asin, lambda x: abs(x) <= 1, 3, 0),
    ("acos", mp.acos, lambda x: abs(x) <= 1, 3, 0),
    ("atan", mp.atan, np.isfinite, 3, 0),
    ("asinh", mp.asinh, np.isfinite, 3, 0),
    ("acosh", mp.acosh, lambda x: x >= 1, 3, 0),
    ("atanh", mp.atanh, lambda x: abs(x) < 1, 3, 0),
    ("sinh", mp.sinh, lambda x: abs(x) < 1e4, 4, 0),
    ("cosh", mp.cosh, lambda x: abs(x) < 1e4, 4, 0),
    ("exp2", lambda x: 2**x, lambda x: abs(x) < 1e4, 2, 0),
    ("log2", lambda x: mp.log(x, 2), lambda x: x > 0, 3, 0),
    ("erfc", erfc, np.isfinite, 5, 0),
    ("erf_inv", mp.erfinv, lambda x: abs(x) < 1, 5, 0),
    ("bessel_i1e", i1e, np.isfinite, 7, 0),
    ("lgamma", mp.loggamma, lambda x: x > 0, 7, 0),
    ("digamma", mp.digamma, lambda x: x > 0, 7, 0),
    ("lgamma", lambda x: mp.loggamma(x).real, is_off_poles, 7, 8),
    ("digamma", mp.digamma, is_off_poles, 7, 8),
]


def op_named(name):
    return f"stablehlo.{name}" if name in ("exp2", "log2") else f"chlo.{name}"


def real_error(folder, function, dtype, count):
    name, exact, domain, _, floor = function
    x = spread(dtype, count)
    x = x[domain(x)]
    return ulps(apply(folder, op_named(name), x), [exact(mp.mpf(value)) for value in x.tolist()], floor)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", REAL_FUNCTIONS, ids=lambda function: function[0])
def test_real_functions_are_accurate(tmp_path, function, dtype):
    assert real_error(tmp_path, function, dtype, 40) <= function[3]


COMPLEX_FUNCTIONS = {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
}


def complex_error(folder, name, dtype, count):
    """Of either part, against the C library in long double, on the axes and at infinity too."""
    edges = [
        0.0,
        -0.0,
        1,
        -1,
        0.5,
        -3,
        np.finfo(dtype).smallest_subnormal,
        np.finfo(dtype).max,
        np.inf,
        -np.inf,
    ]
    random = np.random.default_rng(1)
    pairs = np.stack([random.permutation(spread(dtype, count, seed)) for seed in (0, 1)], 1)
    z = np.concatenate([pairs, np.array(list(itertools.product(edges, edges)), dtype)])
    z = z.view(np.result_type(dtype, 1j)).ravel()
    found = apply(folder, op_named(name), z).view(dtype)
    with np.errstate(all="ignore"):
        exact = COMPLEX_FUNCTIONS[name](z.astype(np.clongdouble)).view(np.longdouble)
        assert (np.signbit(found) == np.signbit(exact)).all()
        return np.where(found == exact, 0, abs(found - exact) / np.spacing(abs(exact.astype(dtype)))).max()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", COMPLEX_FUNCTIONS)
def test_each_part_of_a_complex_function_is_accurate(tmp_path, name, dtype):
    assert complex_error(tmp_path, name, dtype, 200) <= 6


@pytest.mark.parametrize("name", ["sinh", "cosh", "tan", "square", "conj", "exp2", "log2"])
def test_other_complex_functions(tmp_path, name):
    z = np.array([1.5 - 2j, -0.25 + 0.5j, -7 - 3j, 2 + 2j, 3 + 0j])
    np.testing.assert_allclose(apply(tmp_path, op_named(name), z), getattr(np, name)(z), rtol=1e-14)


INF, NAN = np.inf, np.nan
LIMITS: dict[str, dict[float, float]] = {
    "asin": {-0.0: -0.0, 1.5: NAN, -INF: NAN},
    "acos": {1: 0, -1: np.pi, -1.5: NAN},
    "asinh": {-0.0: -0.0, -INF: -INF},
    "acosh": {1: 0, 0.5: NAN, -1e30: NAN, INF: INF},
    "atanh": {-0.0: -0.0, -1: -INF, 1e30: NAN, INF: NAN},
    "sinh": {-0.0: -0.0, -INF: -INF},
    "cosh": {0: 1, -INF: INF},
    "exp2": {INF: INF, -INF: 0, 128: INF, -151: 0},
    "log2": {0: -INF, -1: NAN, INF: INF},
    "erfc": {0: 1, INF: 0, -INF: 2},
    "erf_inv": {-0.0: -0.0, 1: INF, -1: -INF, 2: NAN},
    "bessel_i1e": {0: 0, INF: 0, -INF: -0.0},
    "lgamma": {1: 0, 2: 0, 0: INF, -3: INF, -3e38: INF, INF: INF, -INF: INF},
    "digamma": {0: NAN, -2: NAN, INF: INF, -INF: NAN},
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits_and_poles(tmp_path, name):
    x, expected = np.array([*LIMITS[name].items(), (NAN, NAN)], np.float32).T
    assert list(map(str, apply(tmp_path, op_named(name), x))) == list(map(str, expected))


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_of_two_are_exact(tmp_path, dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(apply(tmp_path, "stablehlo.exp2", exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(apply(tmp_path, "stablehlo.log2", powers), exponents)


def test_fma_rounds_once(tmp_path):
    x = np.array([1 + 2**-20], np.float32)
    assert apply(tmp_path, "stablehlo.fma", x, 2 - x, np.array([-1], np.float32)).tolist() == [-(2**-40)]


def test_a_narrow_float_is_rounded_once(tmp_path):
    x = np.linspace(-0.99, 0.99, 199).astype(np.float16)
    assert ulps(apply(tmp_path, "chlo.atanh", x), [mp.atanh(value) for value in x.tolist()]) < 0.501


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeta_and_polygamma(tmp_path, dtype):
    tolerance = 16 * np.finfo(dtype).eps
    pairs = [
        *itertools.product([1.125, 2, 3.5, 7, 14], [0.25, 1, 4.5, 30, 400]),
        (2, -0.25),
        (3, -40.75),
        (4, -7.5),
    ]
    s, q = np.array(pairs, dtype).T
    exact = [float(mp.zeta(*pair)) for pair in pairs]
    np.testing.assert_allclose(apply(tmp_path, "chlo.zeta", s, q), exact, rtol=tolerance)
    pairs = list(itertools.product([0, 1, 2, 5, 12], [0.25, 3, 50, -2.25]))
    n, x = np.array([*pairs, (1.5, 1), (-1, 1)], dtype).T
    exact = [float(mp.psi(*pair)) for pair in pairs] + [NAN, NAN]
    np.testing.assert_allclose(apply(tmp_path, "chlo.polygamma", n, x), exact, rtol=tolerance)


def test_zeta_outside_its_domain(tmp_path):
    s, q, expected = np.array(
        [(1, 2, INF), (0.5, 2, NAN), (2, -3, INF), (3, 0, NAN), (2.5, -0.5, NAN), (1e20, 2, 0)], np.float32
    ).T
    np.testing.assert_array_equal(apply(tmp_path, "chlo.zeta", s, q), expected)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fnuz, np.float64])
def test_next_after(tmp_path, dtype):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    values = [0.0, -0.0, tiny, -tiny, 1, -2, INF, -INF, NAN]
    x, y = np.array(list(itertools.product(values, values))).astype(dtype).T
    found = apply(tmp_path, "chlo.next_after", x, y).astype(float)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, np.nextafter(x, y).astype(float))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_multiply_high(tmp_path, dtype):
    info = np.iinfo(dtype)
    x, y = np.random.default_rng(0).integers(info.min, info.max, (2, 50), dtype)
    x[:3], y[:3] = (info.min, info.max, info.max), (info.min, info.min, info.max)
    expected = [left * right >> info.bits for left, right in zip(x.tolist(), y.tolist(), strict=True)]
    assert apply(tmp_path, "chlo.mulhi", x, y).tolist() == expected


def test_broadcasting_constants_and_top_k(tmp_path):
    x, y = np.array([[1, 5, -INF], [INF, 2, 7]], np.float32), np.array([10, 4], np.float32)
    text = """!m = tensor<2x3xf32>
    !p = tensor<2x3xi1>
    func.func @main(%x: !m, %y: tensor<2xf32>) -> (!m, !p, !p, tensor<2x2xf32>, tensor<2x2xi32>) {
      %0 = chlo.broadcast_subtract %x, %y {broadcast_dimensions = array<i64: 0>} : (!m, tensor<2xf32>) -> !m
      %1 = chlo.constant dense<[0.0, 3.0, 9.0]> : tensor<3xf32>
      %2 = chlo.broadcast_compare %1, %x {comparison_direction = #chlo<comparison_direction LT>}
          : (tensor<3xf32>, !m) -> !p
      %3 = "chlo.constant_like"(%y) <{value = 0.5 : f32}> : (tensor<2xf32>) -> tensor<2xf32>
      %4 = stablehlo.reshape %3 : (tensor<2xf32>) -> tensor<2x1xf32>
      %5 = chlo.broadcast_select %2, %0, %4 : (!p, !m, tensor<2x1xf32>) -> !m
      %6 = chlo.is_inf %x : !m -> !p
      %7 = chlo.is_neg_inf %x : !m -> !p
      %8, %9 = chlo.top_k(%x, k = 2) : !m -> (tensor<2x2xf32>, tensor<2x2xi32>)
      return %5, %6, %7, %8, %9 : !m, !p, !p, tensor<2x2xf32>, tensor<2x2xi32>
    }"""
    expected = [
        [[-9, -5, 0.5], [INF, 0.5, 0.5]],
        np.isinf(x),
        x == -INF,
        [[5, 1], [INF, 7]],
        [[1, 0], [0, 2]],
    ]
    for found, wanted in zip(run(tmp_path, text, x, y), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_complex_constant_like(tmp_path):
    value = "value = #complex.number<:f32 1.5, -2.0> : complex<f32>"
    assert (
        apply(tmp_path, "chlo.constant_like", np.zeros(2, np.complex64), attributes=value).tolist()
        == [1.5 - 2j] * 2
    )


@pytest.mark.parametrize("mode", ["free", "contracted", "batch"])
def test_ragged_dot(tmp_path, mode):
    random = np.random.default_rng(0)
    left, right = (random.integers(-4, 5, shape).astype(np.float32) for shape in [(2, 6, 6), (3, 2, 6, 4)])
    sizes = np.array([[1, 0, 4], [2, 3, 1]], np.int32)
    ends = sizes.cumsum(1)[..., None]
    mask = ((ends - sizes[..., None] <= np.arange(6)) & (np.arange(6) < ends)).astype(np.float32)
    numbers = "lhs_batching_dimensions = [0], lhs_contracting_dimensions = [2], "
    if mode == "free":
        numbers += "rhs_batching_dimensions = [1], rhs_contracting_dimensions = [2], "
        numbers += "lhs_ragged_dimensions = [1], rhs_group_dimensions = [0]"
        expected = np.einsum("bgm,bmk,gbkn->bmn", mask, left, right)
    else:
        right = right[0]
        numbers += "rhs_batching_dimensions = [0], rhs_contracting_dimensions = [1], "
        numbers += f"lhs_ragged_dimensions = [{2 if mode == 'contracted' else 0}]"
        expected = np.einsum("bgk,bmk,bkn->gbmn", mask, left, right) if mode == "contracted" else left @ right
        sizes = sizes if mode == "contracted" else np.array([1, 1], np.int32)
    attributes = f"ragged_dot_dimension_numbers = #chlo.ragged_dot<{numbers}>"
    found = apply(tmp_path, "chlo.ragged_dot", left, right, sizes, attributes=attributes, like=expected)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("erfc", [np.zeros(2, np.int32)], "chlo.erfc is not defined on s32"),
        ("zeta", [np.zeros(2), np.zeros(3)], "needs operands of one shape and type"),
        ("asin", [np.zeros(2), np.zeros(2)], "wrong number of operands"),
        ("broadcast_add", [np.zeros(2), np.zeros(3)], "broadcast"),
        ("unheard_of", [np.zeros(2)], "chlo.unheard_of is not supported"),
    ],
)
def test_refusals(tmp_path, name, operands, message):
    with pytest.raises(AssertionError, match=message):
        apply(tmp_path, op_named(name), *operands)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        count = int(sys.argv[1])
        for function in REAL_FUNCTIONS:
            print(
                function[0], *(f"{real_error(Path(folder), function, dtype, count):.2f}" for dtype in FLOATS)
            )
        for name in COMPLEX_FUNCTIONS:
            print(
                "complex",
                name,
                *(f"{complex_error(Path(folder), name, dtype, 20 * count):.2f}" for dtype in FLOATS),
            )
