"""Ops that front ends seldom write, as MLIR text, as bytecode and as HLO, on the CPU and the simulator."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from command import FUSEE
from jaxlib.mlir.dialects import stablehlo
from mlir_text import run, type_of

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def module(body, inputs, results):
    """The body takes %0, %1... and defines %r. ARGUMENTS and RESULTS in it stand for the types."""
    arguments, types = (", ".join(map(type_of, arrays)) for arrays in (inputs, results))
    parameters = ", ".join(f"%{at}: {type_of(array)}" for at, array in enumerate(inputs))
    values = ", ".join(f"%r#{at}" for at in range(len(results)))
    body = (
        body.replace("ARGUMENTS", arguments).replace("RESULTS", types).replace("%r =", f"%r:{len(results)} =")
    )
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {values} : {types}\n}}"


def generic(op, count, attributes=""):
    operands = ", ".join(f"%{at}" for at in range(count))
    return f'%r = "stablehlo.{op}"({operands}) {{{attributes}}} : (ARGUMENTS) -> (RESULTS)'


@pytest.fixture(params=["text", "bytecode", "cuda-sim"])
def expect(request, tmp_path):
    def check(body, inputs, results, is_portable=True):
        text = module(body, inputs, results)
        if request.param == "bytecode" and is_portable:
            text = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
        actual = run(tmp_path, text, *inputs, target="cuda-sim" if request.param == "cuda-sim" else "cpu")
        for found, wanted in zip(actual, results, strict=True):
            np.testing.assert_allclose(found.view(wanted.dtype), wanted, rtol=1e-5, atol=1e-5)

    return check


def hlo(folder, body, *inputs):
    return run(
        folder,
        f"add {{ a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] add(a, b) }}\nENTRY e {{ {body} }}",
        *inputs,
    )


def batch_norms():
    x, scale, offset, upstream = normal(5, 3, 7), normal(3), normal(3), normal(5, 3, 7)
    mean, variance = x.mean((0, 2)), x.var((0, 2))
    deviation = np.sqrt(variance + np.float32(0.25))[:, None]
    standard = (x - mean[:, None]) / deviation
    y = standard * scale[:, None] + offset[:, None]
    by_scale, by_offset = (upstream * standard).sum((0, 2)), upstream.sum((0, 2))
    by_x = scale[:, None] / deviation * (upstream - (by_offset[:, None] + standard * by_scale[:, None]) / 35)
    return [
        ("batch_norm_inference", [x, scale, offset, mean, variance], [y]),
        ("batch_norm_training", [x, scale, offset], [y, mean, variance]),
        ("batch_norm_grad", [x, scale, mean, variance, upstream], [by_x, by_scale, by_offset]),
    ]


def test_batch_norms(expect):
    for op, inputs, results in batch_norms():
        expect(generic(op, len(inputs), "epsilon = 0.25 : f32, feature_index = 1 : i64"), inputs, results)


def test_batch_norms_in_hlo(tmp_path):
    for op, inputs, results in batch_norms():
        operands = ", ".join(f"f32{list(array.shape)} parameter({at})" for at, array in enumerate(inputs))
        actual = hlo(
            tmp_path, f"r = {op.replace('_', '-')}({operands}), epsilon=0.25, feature_index=1", *inputs
        )
        for found, wanted in zip(actual, results, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def test_dynamic_ops_with_constant_sizes(expect):
    x, zero = normal(4, 6), np.zeros((), np.float32)
    lists = "".join(
        f"%{name} = stablehlo.constant dense<{values}> : tensor<2xi32>\n"
        for name, values in {"a": [0, 1], "b": [4, 5], "c": [1, 2], "z": 0}.items()
    )
    three = "tensor<2xi32>, tensor<2xi32>, tensor<2xi32>"
    expect(
        f"{lists} %r = stablehlo.real_dynamic_slice %0, %a, %b, %c : (ARGUMENTS, {three}) -> RESULTS",
        [x],
        [x[:, 1:5:2]],
    )
    expect(
        f"{lists} %r = stablehlo.dynamic_pad %0, %1, %a, %b, %z : (ARGUMENTS, {three}) -> RESULTS",
        [x, zero],
        [np.pad(x, [(0, 4), (1, 5)])],
    )
    numbers = """#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0],
        index_vector_dim = 1>"""
    rows = np.array([3, 0, 2], np.int32)
    expect(
        f"""{lists} %r = "stablehlo.dynamic_gather"(%0, %1, %c) {{dimension_numbers = {numbers}}}
            : (ARGUMENTS, tensor<2xi32>) -> RESULTS""",
        [x, rows],
        [x[rows, :2]],
    )
    signal, taps = normal(1, 9, 1), normal(3, 1, 1)
    expect(
        """%p = stablehlo.constant dense<[[2, 0]]> : tensor<1x2xi64>
        %r = "stablehlo.dynamic_conv"(%0, %1, %p) {
            dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
            feature_group_count = 1 : i64, batch_group_count = 1 : i64}
            : (ARGUMENTS, tensor<1x2xi64>) -> RESULTS""",
        [signal, taps],
        [np.convolve(signal.ravel(), taps.ravel()[::-1])[:9].reshape(1, 9, 1)],
    )


def test_deprecated_ops(expect):
    x, y, index = normal(2, 5, 4, 3), normal(4, 2, 6), rng.integers(0, 4, (2, 7), np.int32)
    expect(
        generic("einsum", 2, 'einsum_config = "abcd,cae->eab"'), [x, y], [np.einsum("abcd,cae->eab", x, y)]
    )
    expect(generic("unary_einsum", 1, 'einsum_config = "abc->ca"'), [y], [np.einsum("abc->ca", y)])
    picked = np.stack([x[at][:, index[at]] for at in range(2)])
    expect(generic("torch_index_select", 2, "dim = 2 : i64, batch_dims = 1 : i64"), [x, index], [picked])
    expect(generic("cross-replica-sum", 1, "replica_groups = dense<0> : tensor<1x1xi64>"), [y], [y])


@pytest.mark.parametrize("kind", [np.uint8, np.int32, np.float64])
def test_a_truth_value_is_one_bit_to_a_bitcast(expect, kind):
    words = rng.integers(1, 100, (3, 1)).astype(kind)
    bits = np.unpackbits(words.view(np.uint8), 1, bitorder="little").astype(bool)
    expect(generic("bitcast_convert", 1), [words[:, 0].copy()], [bits])
    expect(generic("bitcast_convert", 1), [bits], [words[:, 0].copy()])


def test_an_asynchronous_op_is_done_at_once(expect):
    x = normal(4)
    body = """%f = "stablehlo.async_start"(%0) ({ ^bb0(%a: ARGUMENTS):
        %g = "stablehlo.all_gather"(%a) {all_gather_dim = 0 : i64,
            replica_groups = dense<0> : tensor<1x1xi64>} : (ARGUMENTS) -> RESULTS
        stablehlo.return %g : RESULTS }) : (ARGUMENTS) -> !stablehlo.future<RESULTS>
        %r = "stablehlo.async_done"(%f) : (!stablehlo.future<RESULTS>) -> RESULTS"""
    expect(body, [x], [x])


@pytest.mark.parametrize(("length", "is_reversed"), [(5, False), (5, True), (0, False)])
def test_scan(expect, length, is_reversed):
    x, carry = normal(3, length), normal(3)
    body = f"""%r = chlo.scan(%0) inits (%1) dimension = 1
        attributes {{is_reverse = {str(is_reversed).lower()}}} {{
        ^bb0(%x: tensor<3xf32>, %c: tensor<3xf32>):
        %d = stablehlo.subtract %x, %c : tensor<3xf32>
        stablehlo.return %c, %d : tensor<3xf32>, tensor<3xf32> }} : (ARGUMENTS) -> (RESULTS)"""
    before, last = np.empty_like(x), carry
    for at in range(length)[:: -1 if is_reversed else 1]:
        before[:, at], last = last, x[:, at] - last
    expect(body, [x, carry], [before, last], is_portable=False)


@pytest.mark.parametrize("target", ["cpu", "cuda-sim", "reference"])
@pytest.mark.parametrize("kind", [np.float32, np.float64, ml_dtypes.bfloat16, np.int8, np.int64])
def test_rng_draws_anew_each_time(tmp_path, kind, target):
    is_float = kind not in (np.int8, np.int64)
    draw = "stablehlo.rng %0, %1, %shape, distribution = {} : (ARGUMENTS, tensor<1xi64>) -> " + type_of(
        like := np.empty(20000, kind)
    )
    body = f"""%shape = stablehlo.constant dense<20000> : tensor<1xi64>
        %a = {draw.format("UNIFORM")}  %b = {draw.format("UNIFORM")}
        %c = {draw.format("NORMAL" if is_float else "UNIFORM")}
        %r = stablehlo.optimization_barrier %a, %b, %c : RESULTS"""
    limits = [np.array(-100, kind), np.array(100, kind)]
    text = module(body, limits, [like] * 3)
    if kind == np.float32:
        text = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    first, second, third = (
        array.view(kind).astype(float) for array in run(tmp_path, text, *limits, target=target)
    )
    assert (
        -100 <= first.min() < -99 and 98 < first.max() < 100 and abs(np.corrcoef(first, second)[0, 1]) < 0.03
    )
    assert abs(np.histogram(first, 10, (-100, 100))[0] - 2000).max() < 200
    if is_float:
        assert (
            abs(third.mean() + 100) < 3
            and abs(third.std() - 100) < 3
            and 800 < (abs(third + 100) > 200).sum() < 1020
        )


def test_algorithms_in_hlo(tmp_path):
    factor = np.tril(normal(4, 4)) * 0.1 + np.eye(4, dtype=np.float32)
    lower, solved, same, nothing, angles = hlo(
        tmp_path,
        """a = f32[4,4] parameter(0)  l = f32[4,4] cholesky(a), lower=true
        x = f32[4,4] triangular-solve(l, a), left_side=true, lower=true, transpose_a=TRANSPOSE
        s = f32[4,4] all-reduce(a), channel_id=1, replica_groups={{0}}, use_global_device_ids=true,
            to_apply=%add
        z = f32[4,4] collective-permute(a), source_target_pairs={}
        ROOT t = tuple(l, x, s, z, asinh(a))""",
        matrix := factor @ factor.T,
    )
    np.testing.assert_allclose(
        [lower, factor.T @ solved, same, nothing, angles],
        [factor, matrix, matrix, 0 * matrix, np.arcsinh(matrix)],
        atol=1e-5,
    )


def test_random_ops_in_hlo(tmp_path):
    state = np.array([7, 11], np.uint64)
    results = [state, np.empty(5, np.uint32)]
    expected = run(
        tmp_path,
        module(
            "%r = stablehlo.rng_bit_generator %0, algorithm = THREE_FRY : (ARGUMENTS) -> (RESULTS)",
            [state],
            results,
        ),
        state,
    )
    actual = hlo(
        tmp_path,
        "r = (u64[2], u32[5]) rng-bit-generator(u64[2] parameter(0)), algorithm=rng_three_fry",
        state,
    )
    assert [array.tolist() for array in actual] == [array.tolist() for array in expected]
    (drawn,) = hlo(
        tmp_path, "r = s32[99] rng(s32[] constant(3), s32[] constant(6)), distribution=rng_uniform"
    )
    assert set(drawn) == {3, 4, 5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "e { r = f32[2] all-gather(f32[1] parameter(0)), replica_groups={{0,1}}, dimensions={0} }",
            "several devices",
        ),
        ("e { r = f32[2] rng(f32[] constant(0), f32[] constant(1)) }", "known value for 'distribution'"),
        (
            """e { r = batch-norm-training(f32[2,3] parameter(0), f32[2] parameter(1), f32[3] parameter(2)),
                epsilon=1, feature_index=1 }""",
            "operand 1 of batch-norm",
        ),
        (
            module(generic("einsum", 2, 'einsum_config = "aa,a->a"'), [normal(2, 2), normal(2)], [normal(2)]),
            "distinct letter",
        ),
        (
            module(generic("real_dynamic_slice", 4), [normal(2), *[np.zeros(1, np.int32)] * 3], [normal(2)]),
            "only with constant sizes",
        ),
    ],
)
def test_refusals(text, cause):
    done = subprocess.run([FUSEE, "run", "/dev/stdin"], input=text, capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr, done.stderr
