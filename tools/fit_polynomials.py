"""Writes a header of coefficients to standard output. Needs mpmath.

    python3 tools/fit_polynomials.py elementary | clang-format-19 > src/math/coefficients.h
    python3 tools/fit_polynomials.py special | clang-format-19 > src/math/special_coefficients.h

Each polynomial has the fewest terms whose weighted minimax error, found by Remez exchange on a grid, meets
the tolerance of its precision. The weight turns the polynomial's error into the relative error of the
function built on it. Coefficients are rounded one at a time, and later ones make up for earlier ones.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, groupby

from mpmath import mp, mpf  # type: ignore[import-untyped]

mp.dps = 100
GRID_POINTS = 400
INVERSE_PI_PIECES = 48
PIECE_BITS = 26


@dataclass(frozen=True)
class Precision:
    name: str
    bits: int
    tolerance: float


NARROW = Precision("PRECISION_NARROW", 24, 2**-18)
SINGLE = Precision("PRECISION_SINGLE", 24, 0.6 * 2**-24)
DOUBLE = Precision("PRECISION_DOUBLE", 53, 0.6 * 2**-53)


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    interval: tuple[float, float]
    function: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    # These come first, and `function` is what multiplies the next power.
    exact_terms: tuple[int, ...] = ()


def odd_fit(name: str, function: Callable[[mpf], mpf], limit: float) -> Fit:
    return Fit(
        name,
        f"{name}(x) = x + x^3 P(x^2)",
        (0, limit**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def elementary_fits(precision: Precision) -> list[Fit]:
    is_double = precision is DOUBLE
    mantissas = (0.5**0.5 - 1, 2**0.5 - 1)
    largest_ratio = 3 - 8**0.5  # Of (m - 1) / (m + 1).
    largest_logarithm = 745 if is_double else 104
    # The Newton steps that follow square the error, twice in f64.
    cbrt_slack = precision.tolerance ** (0.75 if is_double else 0.5) * 5
    return [
        Fit(
            "exp",
            "exp(x) = P(x)",
            (-0.694, 0.694),
            lambda x: mp.expm1(x) / x,
            lambda x: abs(x) / mp.exp(x),
            (1,),
        ),
        Fit(
            "expm1",
            "exp(x) - 1 = x P(x)",
            (-0.347, 0.347),
            lambda x: (mp.expm1(x) / x - 1) / x,
            lambda x: x * x / abs(mp.expm1(x)),
            (1,),
        ),
        Fit(
            "log",
            "log(1 + x) = x + x^2 P(x), but in f64 2 atanh(x) = 2x + x^3 P(x^2)",
            (0, largest_ratio**2) if is_double else mantissas,
            lambda x: (
                2 * (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1) / x if is_double else (mp.log1p(x) - x) / x**2
            ),
            lambda x: x / 2 if is_double else x * x / abs(mp.log1p(x)),
        ),
        Fit(
            "power",
            "atanh(x) = x + x^3 / 3 + x^5 P(x^2)",
            (0, largest_ratio**2),
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z * z * largest_logarithm,
        ),
        Fit(
            "erf",
            "erf(x) = 1 - exp(-x - x P(x))",
            (0, 6 if is_double else 4),
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
        ),
        Fit(
            "cbrt",
            "1 / cbrt(1 + x) = P(x), as a first guess",
            mantissas,
            lambda x: 1 / mp.cbrt(1 + x),
            lambda x: mp.cbrt(1 + x) * cbrt_slack,
        ),
        # In f32 the count of half turns is rough, so what remains may pass the ideal interval.
        odd_fit("sin", mp.sin, 1.571 if is_double else 1.582),
        odd_fit("tan", mp.tan, 0.7855 if is_double else 0.797),
        odd_fit("atan", mp.atan, 1),
    ]


def relative_fit(
    name: str, meaning: str, interval: tuple[float, float], function: Callable[[mpf], mpf]
) -> Fit:
    return Fit(name, meaning, interval, function, lambda x: 1 / abs(function(x)))


def inverse_erf_ratio(w: mpf) -> mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def scaled_erfc(x: mpf) -> mpf:
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def stirling_rest(x: mpf) -> mpf:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def special_fits(precision: Precision) -> list[Fit]:
    is_double = precision is DOUBLE
    digamma_root = mp.findroot(mp.digamma, 1.46)
    return [
        odd_fit("asin", mp.asin, 0.5),
        relative_fit(
            "erfc",
            "erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2x)",
            (-1, 0.81 if is_double else 0.55),
            lambda t: scaled_erfc(3 * (1 + t) / (1 - t)),
        ),
        relative_fit(
            "erf_inv",
            "erf_inv(x) = x P(w - 2), for w = -log(1 - x^2) up to 4",
            (-2, 2),
            lambda t: inverse_erf_ratio(t + 2),
        ),
        relative_fit(
            "erf_inv_tail",
            "erf_inv(x) = x sqrt(w) P(1 / sqrt(w) - 3 / 8), for w from 4",
            (1 / (6.01 if is_double else 4) - 0.375, 0.125),
            lambda t: inverse_erf_ratio((t + 0.375) ** -2) * (t + 0.375),
        ),
        relative_fit(
            "bessel",
            "I1(x) = x P(x^2), up to 8",
            (0, 64),
            lambda z: mp.besseli(1, mp.sqrt(z)) / mp.sqrt(z),
        ),
        relative_fit(
            "bessel_tail",
            "I1(x) = exp(x) P(1 / x - 1 / 16) / sqrt(x), from 8",
            (-1 / 16, 1 / 16),
            lambda t: mp.besseli(1, x := 1 / (t + 0.0625)) * mp.exp(-x) * mp.sqrt(x),
        ),
        relative_fit("lgamma", "lgamma(2 + x) = x P(x)", (-0.5, 0.5), lambda x: mp.loggamma(2 + x) / x),
        Fit(
            "lgamma_tail",
            "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, from 4.5",
            (0, 4.5**-2),
            lambda z: stirling_rest(1 / mp.sqrt(z)),
            mp.sqrt,
        ),
        relative_fit("sin_pi", "sin(pi x) / pi = x P(x^2)", (0, 0.25), lambda z: mp.sincpi(mp.sqrt(z))),
        relative_fit(
            "digamma",
            "digamma(x) = (x - its root) P(x - 3/2) / (x^2 + x), up to 3",
            (-1.5, 1.5),
            lambda t: mp.digamma(x := t + 1.5) * x * (x + 1) / (x - digamma_root),
        ),
        Fit(
            "digamma_tail",
            "digamma(x) = log(x) - 1 / 2x - P(1 / x^2) / x^2, from 3",
            (0, 1 / 9),
            lambda z: (mp.log(x := 1 / mp.sqrt(z)) - 0.5 / x - mp.digamma(x)) / z,
            lambda z: z,
        ),
    ]


def minimax(rows: list[list[mpf]], targets: list[mpf]) -> tuple[list[mpf], mpf]:
    """The combination of the columns that is closest to the targets, and its largest error."""
    terms = len(rows[0])
    points = [(2 * at + 1) * len(rows) // (2 * terms + 2) for at in range(terms + 1)]
    while True:
        system = mp.matrix([[*rows[point], (-1) ** at] for at, point in enumerate(points)])
        *coefficients, level = mp.lu_solve(system, [targets[point] for point in points])
        errors = [mp.fdot(row, coefficients) - target for row, target in zip(rows, targets, strict=True)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < abs(level) * 1.01:
            return coefficients, max(sizes)
        runs = groupby(range(len(rows)), key=[error > 0 for error in errors].__getitem__)
        points = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(points) > terms + 1:
            points.pop(0 if sizes[points[0]] < sizes[points[-1]] else -1)


def round_in_turn(rows: list[list[mpf]], coefficients: list[mpf], bits: int) -> list[float]:
    products = mp.matrix(rows).T * mp.matrix(rows)
    rounded = []
    for at in range(len(coefficients)):
        with mp.workprec(bits):
            rounded.append(float(+coefficients[at]))
        if at + 1 < len(coefficients):
            loss = coefficients[at] - rounded[at]
            amends = mp.lu_solve(products[at + 1 :, at + 1 :], products[at + 1 :, at] * loss)
            for later, amend in enumerate(amends, at + 1):
                coefficients[later] += amend
    return rounded


def fit_polynomial(fit: Fit, precision: Precision) -> list[float]:
    low, high = fit.interval
    grid = [
        low + (high - low) * mp.sinpi(mpf(2 * at + 1) / (4 * GRID_POINTS)) ** 2 for at in range(GRID_POINTS)
    ]
    weights = [fit.weight(x) for x in grid]
    targets = [fit.function(x) * weight for x, weight in zip(grid, weights, strict=True)]
    rows: list[list[mpf]] = [[] for _ in grid]
    for power in count():
        for row, x, weight in zip(rows, grid, weights, strict=True):
            row.append(weight * x**power)
        coefficients, error = minimax(rows, targets)
        if error < precision.tolerance:
            break
    return [*map(float, fit.exact_terms), *round_in_turn(rows, coefficients, precision.bits)]


def literal(value: float) -> str:
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def print_polynomials(fits: Callable[[Precision], list[Fit]], precisions: tuple[Precision, ...]) -> None:
    print("// Written by tools/fit_polynomials.py. Coefficients run from the constant term up.")
    print('#pragma once\n\n#include "math/functions.h"')
    for variants in zip(*map(fits, precisions), strict=True):
        print(f"\n// {variants[0].meaning}\nstatic const Polynomial {variants[0].name}_polynomials[] = {{")
        for fit, precision in zip(variants, precisions, strict=True):
            terms = fit_polynomial(fit, precision)
            print(f"[{precision.name}] = {{{len(terms)}, {{{', '.join(map(literal, terms))}}}}},")
        print("};")


def print_inverse_pi() -> None:
    with mp.workprec(INVERSE_PI_PIECES * PIECE_BITS + 64):
        pieces = [
            int(mp.ldexp(1 / mp.pi, PIECE_BITS * (at + 1))) % 2**PIECE_BITS for at in range(INVERSE_PI_PIECES)
        ]
    print(f"\n// The bits of 1 / pi after the point.\nenum {{ PIECE_BITS = {PIECE_BITS} }};")
    print(f"static const int32_t inverse_pi_pieces[] = {{{', '.join(f'{piece:#09x}' for piece in pieces)}}};")


if __name__ == "__main__":
    if sys.argv[1:] == ["elementary"]:
        print_polynomials(elementary_fits, (NARROW, SINGLE, DOUBLE))
        print_inverse_pi()
    elif sys.argv[1:] == ["special"]:
        print_polynomials(special_fits, (SINGLE, DOUBLE))
    else:
        sys.exit(__doc__)
