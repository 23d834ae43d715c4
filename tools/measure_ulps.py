#!/usr/bin/env python3
"""Prints each math function's worst error over every input of f32 and of the narrower floats, in ULPs.

    measure_ulps.py [--fusee COMMAND] [--types f32,f16] [FUNCTION...]

One compiled program makes all the inputs, and holds each result against fusee's own f64 function, which
the tests hold against long double or mpmath. A NaN or an infinity out of place is an infinite error.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

UNARY = """stablehlo.exponential stablehlo.exponential_minus_one stablehlo.log stablehlo.log_plus_one
    stablehlo.logistic stablehlo.tanh chlo.erf stablehlo.sine stablehlo.cosine stablehlo.tan stablehlo.cbrt
    stablehlo.rsqrt chlo.asin chlo.acos chlo.atan chlo.asinh chlo.acosh chlo.atanh chlo.sinh chlo.cosh
    stablehlo.exp2 stablehlo.log2 chlo.erfc chlo.erf_inv chlo.bessel_i1e chlo.lgamma chlo.digamma
""".split()
BINARY = ["stablehlo.power", "stablehlo.atan2"]
POSITIVE_ONLY = ["chlo.lgamma", "chlo.digamma"]  # Below 0 they cancel at their many zeros.
SMALL_TYPES = "f8E3M4 f8E4M3 f8E4M3FN f8E4M3FNUZ f8E4M3B11FNUZ f8E5M2 f8E5M2FNUZ f8E8M0FNU f4E2M1FN".split()
COLUMNS = {"f32": ["f32"], "f16": ["f16"], "bf16": ["bf16"], "small": SMALL_TYPES}


def limits_of(kind: str) -> np.finfo:
    plain = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
    return ml_dtypes.finfo(plain.get(kind, f"float{kind[1]}_{kind[2:].lower()}"))


class Program:
    """Elementwise ops on arrays of one shape."""

    def __init__(self, sizes: str) -> None:
        self.sizes = sizes
        self.lines: list[str] = []
        self.kinds: dict[str, str] = {}

    def tensor(self, kind: str) -> str:
        return f"tensor<{self.sizes}x{kind}>"

    def define(self, text: str, kind: str) -> str:
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {text} {self.tensor(kind)}")
        self.kinds[name] = kind
        return name

    def apply(self, op: str, *operands: str, kind: str = "", attributes: str = "") -> str:
        types = ", ".join(self.tensor(self.kinds[operand]) for operand in operands)
        name = op if "." in op else f"stablehlo.{op}"
        text = f'"{name}"({", ".join(operands)}) {{{attributes}}} : ({types}) ->'
        return self.define(text, kind or self.kinds[operands[-1]])

    def number(self, value: float, kind: str = "f64") -> str:
        return self.define(f"stablehlo.constant dense<{value:{'.17e' if kind == 'f64' else 'd'}}> :", kind)

    def equal(self, left: str, right: str) -> str:
        return self.apply(
            "compare",
            left,
            right,
            kind="i1",
            attributes="comparison_direction = #stablehlo<comparison_direction EQ>",
        )


def error_program(function: str, kind: str) -> str:
    limits = limits_of(kind)
    bits = limits.bits * (2 if function in BINARY else 1) - int(function in POSITIVE_ONLY and limits.min < 0)
    rows, columns = 1 << bits // 2, 1 << bits - bits // 2
    program = Program(f"{rows}x{columns}")
    apply, number = program.apply, program.number
    words = [apply("iota", kind="ui32", attributes=f"iota_dimension = {at} : i64") for at in range(2)]
    if function not in BINARY:
        words = [apply("add", apply("multiply", words[0], number(columns, "ui32")), words[1])]
    inputs = [
        apply("bitcast_convert", apply("convert", word, kind=f"ui{limits.bits}"), kind=kind) for word in words
    ]
    found = apply("convert", apply(function, *inputs), kind="f64")
    true = apply(function, *(apply("convert", value, kind="f64") for value in inputs))
    rounded = apply("convert", apply("convert", true, kind=kind), kind="f64")

    # An infinity stands one step past the largest number.
    top = float(limits.max) + 2.0 ** (limits.maxexp - 1 - limits.nmant)
    near, exact = (apply("clamp", number(-top), value, number(top)) for value in (found, true))
    exponent = apply("and", apply("bitcast_convert", exact, kind="ui64"), number(0x7FF << 52, "ui64"))
    binade = apply(
        "maximum", apply("bitcast_convert", exponent, kind="f64"), number(float(limits.smallest_normal))
    )
    errors = apply(
        "divide",
        apply("abs", apply("subtract", near, exact)),
        apply("multiply", binade, number(2.0**-limits.nmant)),
    )
    # Where the type cannot hold the true value, its own conversion says what to give.
    both_nan = apply("not", apply("or", program.equal(found, found), program.equal(rounded, rounded)))
    is_held = apply(
        "and",
        program.equal(true, exact),
        program.equal(exact, apply("clamp", number(float(limits.min)), true, number(float(limits.max)))),
    )
    is_excused = apply("or", both_nan, apply("and", apply("not", is_held), program.equal(found, rounded)))
    errors = apply("select", is_excused, number(0), errors)
    lines = "\n".join(program.lines)
    return f"""func.func @main() -> tensor<{rows}xf64> {{ {lines}
        %zero = stablehlo.constant dense<0.0> : tensor<f64>
        %worst = stablehlo.reduce({errors} init: %zero) applies stablehlo.maximum across dimensions = [1]
            : ({program.tensor("f64")}, tensor<f64>) -> tensor<{rows}xf64>
        return %worst : tensor<{rows}xf64> }}"""


def worst_error(fusee: str | Path, function: str, kind: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [fusee, "run", "/dev/stdin", "--output", folder]
        subprocess.run(
            command, input=error_program(function, kind), text=True, check=True, stdout=subprocess.DEVNULL
        )
        return float(np.nan_to_num(np.load(Path(folder, "0.npy")).max(), nan=np.inf, posinf=np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("functions", nargs="*", default=UNARY + BINARY, help="such as stablehlo.log")
    parser.add_argument("--fusee", default="build/fusee", metavar="COMMAND")
    parser.add_argument(
        "--types", default=",".join(COLUMNS), help="`small` is the worst of the 8-bit and 4-bit floats"
    )
    options = parser.parse_args()
    for function in options.functions:
        cells = [
            ""
            if function in BINARY and column == "f32"  # There are 2^64 pairs.
            else f"{max(worst_error(options.fusee, function, kind) for kind in COLUMNS[column]):.3f}"
            for column in options.types.split(",")
        ]
        print(f"| `{function.split('.')[1]}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
