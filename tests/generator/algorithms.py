"""Ops that the reader expands: transforms, factorisations, norms, random bits and inverse functions."""

from .computation import rule
from .values import COMPLEX, Value


@rule(0.4)
def fft(c, x):
    if not x.rank or not 0 < x.elements <= 5000:
        return None
    lengths = x.sizes[-c.random.randint(1, min(x.rank, 2)) :]
    kind = c.random.choice(["FFT", "IFFT", "RFFT", "IRFFT"])
    whole = c.random.choice(list(COMPLEX))
    halved = (*x.sizes[:-1], x.sizes[-1] // 2 + 1)
    operand = (
        c.operand(whole, halved)
        if kind == "IRFFT"
        else c.convert(x, COMPLEX[whole] if kind == "RFFT" else whole)
    )
    result = COMPLEX[whole] if kind == "IRFFT" else whole
    return c.emit(
        result, halved if kind == "RFFT" else x.sizes, "fft", operand, fft_type=kind, fft_length=lengths
    )


def flag(c):
    return c.random.choice(["true", "false"])


@rule(0.4)
def solve(c, x):
    if x.rank < 2 or not 0 < x.elements <= 2000 or x.sizes[-1] > 20:
        return None
    sizes, type_ = (*x.sizes[:-2], x.sizes[-1], x.sizes[-1]), c.random.choice(["f32", "f64", "c64"])
    if not c.fits(sizes):
        return None
    # A heavy diagonal keeps it definite, and rounding errors small.
    is_diagonal = c.compare("EQ", *(c.iota("s32", sizes, x.rank - at) for at in (1, 2)))
    matrix = c.convert(c.apply("select", is_diagonal, 64, c.raw_input("f32", sizes)), type_)
    if c.chance(0.5):
        matrix = c.emit(type_, sizes, "cholesky", matrix, lower=flag(c))
    transposition = c.random.choice(["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])
    form = {"left_side": "false", "lower": flag(c), "unit_diagonal": flag(c), "transpose_a": transposition}
    return c.emit(type_, x.sizes, "triangular-solve", matrix, c.convert(x, type_), **form)


@rule(0.4)
def batch_norm(c, x):
    if not x.rank or not x.elements:
        return None
    x = c.convert(x, c.random.choice(["f32", "bf16", "f64"]))
    form = {"epsilon": 0.5, "feature_index": c.random.randrange(x.rank)}
    scale, offset = (c.operand(x.type, [x.sizes[form["feature_index"]]]) for _ in range(2))
    y, mean, variance = c.emit_tuple([x, scale, scale], "batch-norm-training", x, scale, offset, **form)
    if c.chance(0.5):
        return c.emit(x.type, x.sizes, "batch-norm-inference", y, offset, scale, mean, variance, **form)
    return c.emit_tuple([x, scale, scale], "batch-norm-grad", x, scale, mean, variance, y, **form)


@rule(0.4)
def random_bits(c, x):
    state = c.operand("u64", (2,))
    bits = Value("", c.random.choice(["u8", "u16", "u32", "u64"]), x.sizes)
    algorithm = c.random.choice(["rng_three_fry", "rng_philox"])
    return (
        c.emit_tuple([state, bits], "rng-bit-generator", state, algorithm=algorithm)
        if x.elements <= 5000
        else None
    )


@rule(0.4)
def formula(c, x):
    name = c.random.choice(["acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh"])
    return c.apply(name, c.convert(x, c.random.choice(["f32", "f16", "f64"]))) if x.elements <= 5000 else None
