"""StableHLO as text: every spelling reads as the same values, and a fault is named with its place."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from command import output_of
from jax import lax
from mlir_text import run


def constant(value, after=""):
    """A program that returns a constant."""
    kind = value.rsplit(" : ", 1)[1]
    return f"func.func @main() -> {kind} {{\n%0 = stablehlo.constant {value}\nreturn %0 : {kind}\n}}\n{after}"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("dense<[[1, -2], [0x7f, 255]]> : tensor<2x2xi8>", np.array([[1, -2], [127, -1]], np.int8)),
        ("dense<18446744073709551615> : tensor<2xui64>", np.array([2**64 - 1] * 2, np.uint64)),
        ("dense<-9223372036854775808> : tensor<i64>", np.int64(-(2**63))),
        (
            "dense<[1.5e+00, -0.0, 0xFF800000, 1.0E-45]> : tensor<4xf32>",
            np.array([1.5, -0.0, -np.inf, 1e-45], np.float32),
        ),
        ("dense<[0.1, 0x7FC1]> : tensor<2xbf16>", np.array([0x3DCD, 0x7FC1], np.uint16)),
        ("dense<[-8, 7]> : tensor<2xi4>", np.array([8, 7], np.uint8)),
        ("dense<448.0> : tensor<1xf8E4M3FN>", np.array([448], ml_dtypes.float8_e4m3fn)),
        ("dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>", np.array([1 - 2j] * 2, np.complex64)),
        ("dense<[(0.5,0x3FF0000000000000)]> : tensor<1xcomplex<f64>>", np.array([0.5 + 1j], np.complex128)),
        ("dense<[true, false, 1]> : tensor<3xi1>", np.array([1, 0, 1], np.bool_)),
        ('dense<"0x0100ffFF"> : tensor<2xi16>', np.array([1, -1], np.int16)),
        ('dense<"0x0000803F"> : tensor<3xf32>', np.array([1, 1, 1], np.float32)),
        ('dense<"0x0501"> : tensor<9xi1>', np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], np.bool_)),
        ("dense<> : tensor<0x3xf32>", np.zeros((0, 3), np.float32)),
        ("dense<[[], []]> : tensor<2x0xindex>", np.zeros((2, 0), np.int64)),
        ("dense_resource<weights> : tensor<2xi16>", np.array([1, 2], np.int16)),
        ("dense_resource<__elided__> : tensor<2xi16>", np.array([0, 0], np.int16)),
    ],
)
def test_constants(tmp_path, value, expected):
    resources = '{-# dialect_resources: {builtin: {unused: "0x01000000", weights: "0x0200000001000200"}} #-}'
    (found,) = run(tmp_path, constant(value, resources))
    assert (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())


WRITTEN_BY_HAND = r"""// Forms that JAX does not print.
!row = tensor<3xf32>
!scalar = tensor<f32>
#ones = dense<1.0> : !row
#place = loc("model.py":3:4 to 5:6)
module @"a \"name\"\0A" attributes {map = affine_map<(a) -> (a)>,
    other = #x.y<"}>" -> {[]}>, flag, n = 1 : i3} {
  sdy.mesh @mesh = <["x"=1]>
  func.func private @declared(tensor<?x!quant.uniform<i8:f32, 0.5>>, tensor<*xf32> {a = [1.0, "s", i32]})
  func.func private @"two results"(%x: !row loc(#late)) -> (!row {a.b = array<i1: true>}, !row) {
    %ones = stablehlo.constant #ones loc(fused<"why">[unknown, #place])
    %0:2 = stablehlo.optimization_barrier %x, %ones : !row, !row
    func.return %0#0, %0#1 : !row, !row
  }
  func.func @main(%x: !row) -> (!scalar, !row, !row, tensor<2x3xf32>) attributes {a = @b::@c} {
    %a, %b-1 = func.call @"two results"(%x) : (!row) -> (!row, !row)
    %pair = stablehlo.tuple %a, %b-1 : tuple<!row, !row>
    %$ = stablehlo.get_tuple_element %pair[1] : (tuple<!row, !row>) -> !row
    %dot = stablehlo.dot %a, %$, precision = [HIGH, HIGH] : (!row, !row) -> !scalar
    %0 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{}]>]
        manual_axes={"x"} (%x: !row) {
      %0 = stablehlo.reduce_precision %x, format = e8m1 : !row
      sdy.return %0 : !row
    } : (!row) -> !row
    %1 = sdy.sharding_constraint %0 <@mesh, [{?}]> : !row
    %2 = stablehlo.composite "my.op" %1 {decomposition = @negated} : (!row) -> !row
    %3 = stablehlo.broadcast %x, sizes = [2] : (!row) -> tensor<2x3xf32>
    return %dot, %1, %2, %3 : !scalar, !row, !row, tensor<2x3xf32>
  }
  "func.func"() <{function_type = (!row) -> !row, sym_name = "negated", sym_visibility = "private"}> ({
  ^entry(%x: !row):
    %0 = "stablehlo.negate"(%x) : (!row) -> !row
    "func.return"(%0) : (!row) -> ()
  }) : () -> ()
}
#late = loc(callsite("f"(#place) at "g.py":1))
"""


@pytest.mark.parametrize(
    "respell",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
        lambda text: text.replace(" ", "\t ").replace("two\t results", "é"),
        lambda text: re.sub(r" ?(->|[,=:]) ", r"\1", text),
    ],
    ids=["as written", "from Windows", "tabs", "no spaces"],
)
def test_forms_written_by_hand(tmp_path, respell):
    found = run(tmp_path, respell(WRITTEN_BY_HAND), np.array([1, 2.25, 7.5], np.float32))
    assert [array.tolist() for array in found] == [10.75, [1, 2, 8], [-1, -2, -8], [[1, 2.25, 7.5]] * 2]


def many_ops(x, indices):
    image = lax.conv_general_dilated(
        x[None, :, :, None],
        x[:2, :3, None, None],
        (2, 1),
        [(1, 0), (0, 2)],
        (1, 2),
        (2, 1),
        ("NHWC", "HWIO", "NCHW"),
    )
    pooled = jax.grad(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME").sum())(x)
    return (
        image,
        pooled,
        jnp.einsum("bi,bj,bi->bj", x, x, x, precision="highest"),
        lax.dot(x, x.T, precision=lax.DotAlgorithmPreset.F32_F32_F32),
        jnp.argmax(x, 1),
        x.at[indices].add(x[indices, ::-1]),
        lax.pad(x[1::2, :5], 7.0, [(1, -1, 1), (0, 2, 0)]),
        lax.scan(lambda total, row: (total + row, jnp.sort(total)), x[0], x),
        lax.switch(indices[0], [jnp.abs, jnp.negative, lambda x: jnp.clip(x, -1, 2)], x),
        lax.top_k(jnp.concatenate([x, x > 0], 1), 3),
        jnp.arcsinh(x),
        jnp.fft.rfft(x),
        jax.random.bits(jax.random.key(indices[1]), (3,)),
    )


@pytest.mark.parametrize("form", ["pretty", "locations", "generic", "exported", "bytecode"])
def test_what_jax_writes(tmp_path, form):
    inputs = (
        np.random.default_rng(0).integers(-4, 5, (4, 6)).astype(np.float32),
        np.array([2, 0, 2], np.int32),
    )
    lowered, exported = jax.jit(many_ops).lower(*inputs), jax.export.export(jax.jit(many_ops))(*inputs)
    program = {
        "pretty": lowered.as_text(),
        "locations": lowered.as_text(debug_info=True),
        "generic": lowered.compiler_ir().operation.get_asm(
            print_generic_op_form=True, enable_debug_info=True
        ),
        "exported": exported.mlir_module(),
        "bytecode": exported.mlir_module_serialized,
    }[form]
    expected = jax.tree.leaves(jax.jit(many_ops)(*inputs))
    for found, wanted in zip(run(tmp_path, program, *inputs), expected, strict=True):
        np.testing.assert_allclose(
            found, wanted, rtol=1e-6, atol=1e-5 * (found.dtype.kind == "c"), strict=True
        )


def body(lines):
    return f"!t = tensor<2xf32>\nfunc.func @main(%x: !t) -> !t {{\n{lines}\nreturn %x : !t\n}}\n"


# A '^' marks the place of the fault.
FAULTS = [
    (body("%0 = stablehlo.abs ^%y : !t"), "%y is not defined"),
    (body("%0 = stablehlo.abs ^%x#1 : !t"), "%x has no result number 1"),
    (body("^%x = stablehlo.abs %x : !t"), "%x is defined twice"),
    (body("^%0:2 = stablehlo.abs %x : !t"), "abs has 1 results, and names for 2"),
    (body("%0 = stablehlo.abs %x : ^!u"), "the alias !u is not defined"),
    (body("%0 = stablehlo.abs %x : tensor<2x^float>"), "expected a type, found 'float'"),
    (
        body('%0 = ^"stablehlo.abs"(%x) : (tensor<3xf32>) -> !t'),
        "operand 0 of abs is f32[2], but is written as f32[3]",
    ),
    (body("%0 = stablehlo.reverse %x, ^axes = [0] : !t"), "expected 'dims', found 'axes'"),
    (body("%0 = ^arith.addf %x, %x : !t"), "the op arith.addf is not supported"),
    (body("%0 = ^stablehlo.abs %x : (!t) -> tensor<?xf32>"), "a dynamic shape"),
    (
        body("%0 = stablehlo.convolution(%x, %x) dim_numbers = ^[b, 1, f]"),
        "must hold b, f and the numbers from 0 up",
    ),
    (
        body('"a.b"() ({ %0 = stablehlo.abs %x : !t }) : () -> ()\n%1 = stablehlo.abs ^%0 : !t'),
        "%0 is not defined",
    ),
    (body('"a.b"() {c = ^"\\q"} : () -> ()'), "unknown escape"),
    (body('"a.b"() {c = #d.e^<[1, 2'), "this '<' is never closed"),
    (
        body("%0 = ^stablehlo.not %x : !t loc(#b)") + '#a = loc("m.py":7:1)\n#b = loc("f"(#a))',
        "(from m.py:7, in f)",
    ),
    (
        '#a = [dense_resource<r> : tensor<i8>, dense_resource<r> : tensor<9xi8>] {-# r: ^"0x0100000007" #-}',
        "used both as s8[] and as s8[9]",
    ),
    ("module {\n^", "expected an op, found the end of the text"),
    (constant("dense<[1, ^256]> : tensor<2xui8>"), "256 is out of range for u8"),
    (constant("dense<^-129> : tensor<i8>"), "-129 is out of range for s8"),
    (constant("dense<^1.5> : tensor<i8>"), "expected an integer"),
    (constant("dense<[1, 2, ^3]> : tensor<2xi8>"), "too many elements in dimension 0 of s8[2]"),
    (constant("dense<[1]^> : tensor<1000000000000xi8>"), "too few elements"),
    (constant('dense<^"0x010203"> : tensor<2xi16>'), "3 bytes do not fit s16[2]"),
    (constant('dense<^"0x0g"> : tensor<i8>'), "expected a string of hexadecimal bytes"),
]


def failure_of(folder, text):
    (folder / "bad.mlir").write_text(text)
    with pytest.raises(AssertionError) as failure:
        output_of("run", folder / "bad.mlir")
    return str(failure.value)


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    before = text[: text.index("^")].split("\n")
    failure = failure_of(tmp_path, text.replace("^", ""))
    assert f"bad.mlir:{len(before)}:{len(before[-1]) + 1}: " in failure and message in failure


@pytest.mark.parametrize(
    "text",
    [
        "module {" * 10**5,
        "#a = " + "[" * 10**5,
        "!a = " + "tuple<" * 10**5,
        "#a = loc(" + "callsite(" * 10**5,
        "#a = 1 {-# " + "a: {" * 10**5,
        "!a = i1\n" + "!a = tuple<!a, !a>\n" * 200,
    ],
    ids=["regions", "attributes", "types", "locations", "resources", "aliases"],
)
def test_nesting_is_limited(tmp_path, text):
    assert "the nesting is over the limit of 100" in failure_of(tmp_path, text)
