"""Custom calls through JAX: LAPACK, third-party handlers and Python callbacks."""

import ctypes
import gc
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fusee import callbacks
from jax import lax
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

INTEGER = jax.ShapeDtypeStruct((), np.int32)


def matrices(dtype):
    real, imaginary = np.random.default_rng(1).normal(size=(2, 3, 5, 5))
    return (real + (1j * imaginary if dtype == np.complex64 else 0) + 4 * np.eye(5)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_linear_algebra(device, dtype):
    def results(numpy, a):
        square = a @ a.conj().swapaxes(1, 2)
        q, r = numpy.linalg.qr(a)
        return (
            numpy.linalg.solve(a, a[:, :, 1:3] + 1),
            numpy.linalg.cholesky(square),
            numpy.linalg.eigvalsh(square),
            numpy.linalg.svd(a[:, :3], compute_uv=False),
            numpy.sort(abs(numpy.linalg.eigvals(a))),
            q @ r,
        )

    a = matrices(dtype)
    for got, wanted in zip(jax.jit(lambda a: results(jnp, a))(a), results(np, a), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


def test_linear_algebra_in_a_loop_and_a_branch(device):
    def step(x, turn):
        return lax.cond(turn % 2, lambda: jnp.linalg.solve(a, x), lambda: x + 1), None

    a, wanted = matrices(np.float32)[0], np.ones(5)
    for _ in range(2):
        wanted = np.linalg.solve(a, wanted + 1)
    np.testing.assert_allclose(lax.scan(step, jnp.ones(5), jnp.arange(4))[0], wanted, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.bool_, jnp.int4, jnp.bfloat16, np.complex64])
def test_a_pure_callback_gets_and_gives_any_array(device, dtype):
    x, empty = np.arange(6).reshape(2, 3).astype(dtype), np.zeros((0, 2), dtype)
    got = jax.jit(lambda *both: jax.pure_callback(lambda x, e: (np.asarray(x).T, e), (x.T, empty), *both))(
        x, empty
    )
    np.testing.assert_array_equal(got[0], x.T)
    assert got[1].shape == (0, 2)


def test_a_callback_gets_an_array_too_long_for_an_int():
    x, seen = np.zeros(2**29, np.int32), []  # Not through JAX, which would hold two more copies.
    x[-1] = 7
    array = callbacks.FfiCallbackArray(b"s32", 1, x.ctypes.shape, x.ctypes.data)
    message = ctypes.create_string_buffer(200)

    def note_last(x):
        seen.append(x[-1])
        return ()

    callbacks.trampoline(note_last, 1, 0, array, message, len(message))
    assert (message.value, seen) == (b"", [7])


@pytest.mark.parametrize("ordered", [False, True])
def test_effects_happen_once_each(device, capsys, ordered):
    @jax.jit
    def say(x):
        jax.debug.print("{}", x, ordered=ordered)

    @jax.jit
    def program(x):
        say(x)
        say(x)
        lax.fori_loop(0, 3, lambda i, _: lax.cond(i == 1, lambda: say(-x), lambda: say(i)), None)
        io_callback(lambda: print("end"), None, ordered=ordered)

    program(7)
    program(8)
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == "7 7 0 -7 2 end 8 8 0 -8 2 end".split()


def test_a_callback_that_raises_ends_its_loop(device):
    seen = []

    def advance(i):
        seen.append(int(i))
        if i == 2:
            raise ValueError("two is too many")
        return np.int32(i + 1)

    with pytest.raises(jax.errors.JaxRuntimeError, match="two is too many"):
        lax.while_loop(lambda i: i < 9, lambda i: io_callback(advance, INTEGER, i), 0).block_until_ready()
    assert seen == [0, 1, 2]


def test_a_callback_may_compile_and_run_a_program(device):
    def square(n):
        return jax.jit(lambda n: n * n)(jax.device_put(n, device))

    assert lax.fori_loop(0, 2, lambda _, n: jax.pure_callback(square, INTEGER, n), np.int32(3)) == 81


def test_a_buffer_callback_writes_in_place_and_finds_no_stream(device):
    def fill(context, out, x):
        np.asarray(out)[...] = np.asarray(x) + 1 + context.stream

    assert buffer_callback(fill, INTEGER)(np.int32(4)) == 5


def test_a_long_message_keeps_its_cause():
    def refuse(*_):
        raise ValueError("words " * 200 + "the cause")

    with pytest.raises(jax.errors.JaxRuntimeError, match="(?s)buffer callback.*the cause"):
        buffer_callback(refuse, INTEGER)()


def test_unknown_and_untyped_targets_are_refused_by_name(device):
    with pytest.raises(jax.errors.JaxRuntimeError, match="'nobody' is not supported: no handler"):
        jax.ffi.ffi_call("nobody", INTEGER)()
    with pytest.raises(jax.errors.JaxRuntimeError, match="'old' is not supported: .* typed FFI"):
        jax.ffi.ffi_call("old", INTEGER, custom_call_api_version=2, legacy_backend_config="x")()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("handlers") / "handlers.so"
    source = Path(__file__).with_name("handlers.cc")
    command: list[str | Path] = [
        "c++",
        "-std=c++17",
        "-w",
        "-shared",
        "-fPIC",
        f"-I{jax.ffi.include_dir()}",
        source,
        "-o",
        path,
    ]
    subprocess.run(command, check=True)
    return ctypes.CDLL(str(path))


def test_third_party_handlers(library):
    capsule = jax.ffi.pycapsule
    counter_id = ctypes.c_void_p.in_dll(library, "counter_id").value
    jax.ffi.register_ffi_type(
        "counter", {"type_id": capsule(counter_id), "type_info": capsule(library.counter_info)}
    )
    jax.ffi.register_ffi_target(
        "count", {"instantiate": capsule(library.Start), "execute": capsule(library.Count)}
    )
    jax.ffi.register_ffi_target("echo", capsule(library.Echo))
    jax.ffi.register_ffi_target("later", capsule(library.Later))

    echo = jax.ffi.ffi_call("echo", jax.ShapeDtypeStruct((9,), np.float32))
    attributes = {"flag": True, "small": np.uint8(200), "scale": np.float32(0.5), "text": b"a\0b"}
    got = echo(**attributes, list=np.array([4, -5], np.int32), range={"low": -1, "high": 9})
    assert got.tolist() == [1, 200, 0.5, 3, ord("b"), 2, -5, -1, 9]
    with pytest.raises(jax.errors.JaxRuntimeError, match="'echo' failed: .*number of attributes"):
        echo(**attributes)

    later = jax.ffi.ffi_call("later", INTEGER)
    assert lax.fori_loop(0, 3, lambda _, x: later(x), np.int32(5)) == 40
    with pytest.raises(jax.errors.JaxRuntimeError, match="'later' failed: negative"):
        later(np.int32(-5))

    count = jax.ffi.ffi_call("count", INTEGER, has_side_effect=True)
    both = jax.jit(lambda: jnp.stack([count(first=np.int32(10)), count(first=np.int32(10))]))
    assert [both().tolist(), both().tolist()] == [[10, 10], [11, 11]]
    live = ctypes.c_int.in_dll(library, "live_counters")
    assert live.value == 2
    del both
    jax.clear_caches()
    gc.collect()
    assert live.value == 0
