"""Rules for elementwise ops, conversions and map."""

from .computation import rule
from .values import COMPLEX, FLOATS, INTEGERS, SIGNED, TINY_FLOATS, TYPES, WIDE_FLOATS, bits_of

DIRECTIONS = ["EQ", "NE", "LT", "LE", "GT", "GE"]
ARITHMETIC = ["add", "add", "subtract", "multiply", "multiply"]
ORDERING = ["maximum", "minimum"]
LOGIC = ["and", "or", "xor"]
SHIFTS = ["shift-left", "shift-right-logical", "shift-right-arithmetic"]
ROUNDINGS = ["floor", "ceil", "round-nearest-even", "round-nearest-afz"]
FUNCTIONS = ["exponential", "exponential-minus-one", "logistic", "tanh", "sine", "cosine", "tan"]
POSITIVE_FUNCTIONS = ["sqrt", "rsqrt", "log", "log-plus-one"]


def binary_opcodes(type_):
    if type_ == "pred":
        return LOGIC + ORDERING
    if type_ in INTEGERS:
        return ARITHMETIC * 2 + ORDERING + LOGIC + SHIFTS + ["divide", "remainder"]
    if type_ in COMPLEX or type_ == "f4e2m1fn":  # The latter has no NaN for 0 / 0.
        return ARITHMETIC * 2 + ORDERING
    return ARITHMETIC * 3 + ORDERING * 2 + ["divide", "remainder"]


def unary_opcodes(type_):
    if type_ == "pred":
        return ["not"]
    if type_ in INTEGERS:
        return ["not", "popcnt", "count-leading-zeros", "negate"] + ["abs", "sign"] * (type_ in SIGNED)
    return ["negate"] if type_ in COMPLEX else ["negate", "abs", "sign", *ROUNDINGS]


@rule(22)
def binary(c, x):
    other = x if c.chance(0.05) else c.some_number(x.type) if c.chance(0.2) else c.operand(x.type, x.sizes)
    return c.apply(c.random.choice(binary_opcodes(x.type)), *c.shuffled([x, other]))


@rule(5)
def unary(c, x):
    return c.apply(c.random.choice(unary_opcodes(x.type)), x)


@rule(2)
def multiply_add(c, x):
    if x.type == "pred":
        return None
    product = c.apply("multiply", x, c.operand(x.type, x.sizes))
    return c.apply(c.random.choice(["add", "subtract"]), *c.shuffled([product, c.operand(x.type, x.sizes)]))


@rule(4)
def math_function(c, x):
    if x.type in COMPLEX:
        opcode = c.random.choice([*FUNCTIONS, *POSITIVE_FUNCTIONS, "sign", "divide", "power"])
        x = c.apply("add", x, 0.375 + 0.25j)  # Away from poles and branch cuts.
        return (
            c.apply(opcode, c.operand(x.type, x.sizes), x)
            if opcode in ("divide", "power")
            else c.apply(opcode, x)
        )
    if x.type not in FLOATS or x.type == "f4e2m1fn":
        return None
    opcode = c.random.choice([*FUNCTIONS, *POSITIVE_FUNCTIONS, "cbrt", "erf", "power", "atan2"])
    if opcode in [*POSITIVE_FUNCTIONS, "power"] and c.chance(0.85):
        x = c.apply("add", c.apply("abs", x), 1.5)
    if opcode in ("power", "atan2"):
        return c.apply(
            opcode, x, c.random.choice([2, 3, -1, 0.5]) if c.chance(0.4) else c.operand(x.type, x.sizes)
        )
    return c.apply(opcode, x)


@rule(0.3)
def integer_power(c, x):
    if x.type not in SIGNED:
        return None
    return c.apply("power", x, c.apply("remainder", c.operand(x.type, x.sizes), 9))


def comparison(c, x):
    if x.type in WIDE_FLOATS and c.chance(0.1):
        return c.apply("is-finite", x)
    direction = c.random.choice(DIRECTIONS)
    order = {"type": "TOTALORDER"} if x.type in WIDE_FLOATS and c.chance(0.15) else {}
    return c.compare(direction, x, c.operand(x.type, x.sizes), **order)


rule(2)(comparison)


@rule(5)
def select(c, x):
    if x.rank >= 2 and c.chance(0.25):  # A causal or banded mask.
        first, second = c.random.sample(range(x.rank), 2)
        mask = c.compare(
            c.random.choice(DIRECTIONS), c.iota("s32", x.sizes, first), c.iota("s32", x.sizes, second)
        )
    else:
        mask = comparison(c, x) if c.chance(0.6) else c.operand("pred", x.sizes)
    return c.apply("select", mask, *c.shuffled([x, c.operand(x.type, x.sizes)]))


@rule(1.5)
def clamp(c, x):
    if x.type in COMPLEX or x.type == "pred":
        return None
    low, high = (c.scalar(x.type) if c.chance(0.5) else c.operand(x.type, x.sizes) for _ in range(2))
    return c.emit(x.type, x.sizes, "clamp", low, x, high)


@rule(6)
def convert(c, x):
    type_ = c.some_type()
    return type_ != x.type and c.convert(x, type_)


@rule(1.2)
def bitcast_convert(c, x):
    if x.type in COMPLEX or x.type == "pred":
        return None
    choices = [t for t in TYPES if t not in COMPLEX and t != "pred" and t not in TINY_FLOATS[:1]]
    type_ = c.random.choice(
        [t for t in choices if bits_of(t) == bits_of(x.type)] if c.chance(0.5) else choices
    )
    old, new = bits_of(x.type), bits_of(type_)
    if new > old and x.sizes[-1:] != (new // old,):
        if x.elements % (new // old):
            return None
        x = c.reshape(x, (x.elements * old // new, new // old))
    sizes = x.sizes if new == old else x.sizes[:-1] if new > old else (*x.sizes, old // new)
    return c.fits(sizes) and c.emit(type_, sizes, "bitcast-convert", c.without_nans(x))


@rule(0.5)
def reduce_precision(c, x):
    exponent, mantissa = c.random.choice([(8, 7), (5, 10), (4, 3), (5, 2), (2, 1), (8, 23), (11, 30), (3, 0)])
    return x.type in FLOATS and c.apply("reduce-precision", x, exponent_bits=exponent, mantissa_bits=mantissa)


@rule(0.8)
def complex_or_part(c, x):
    if x.type in COMPLEX:
        return c.emit(COMPLEX[x.type], x.sizes, c.random.choice(["real", "imag", "abs"]), x)
    types = [type_ for type_, part in COMPLEX.items() if part == x.type]
    return types and c.emit(types[0], x.sizes, "complex", x, c.operand(x.type, x.sizes))


@rule(0.8)
def map_function(c, x):
    operands = [x] + [c.operand(c.some_type(), x.sizes) for _ in range(c.random.randint(0, 2))]

    def body(f, result, *rest):
        for other in rest:
            result = f.apply(f.random.choice(binary_opcodes(x.type)), result, f.convert(other, x.type))
        return f.apply(f.random.choice(unary_opcodes(x.type)), result)

    function = c.scalar_function([operand.type for operand in operands], body)
    return c.emit(x.type, x.sizes, "map", *operands, dimensions=range(x.rank), to_apply=function)
