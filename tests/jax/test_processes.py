"""The plugin among threads, forks and signals."""

import ctypes
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def test_threads_compile_and_run_at_once(device):
    shared, step = jnp.arange(300.0), jax.jit(lambda x, y: (x + y).at[0].set(0), donate_argnums=0)

    def work(number):
        with jax.default_device(device):
            x = jax.jit(lambda: jnp.full(300, float(number)))()
            for _ in range(20):
                x = step(x, shared)
            return np.asarray(x)

    with ThreadPoolExecutor(6) as pool:
        for number, result in enumerate(pool.map(work, range(12))):
            assert_array_equal(result[1:], number + 20 * np.arange(1, 300))


def on_a_small_stack(function):
    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    finally:
        threading.stack_size(usual)


def test_a_thread_with_a_small_stack_compiles_deep_nesting():
    def nested(depth, x):
        return jax.lax.cond(x > depth, lambda x: nested(depth - 1, x) + 1, jnp.sin, x) if depth else x

    lowered = jax.jit(nested, static_argnums=0).lower(20, 100.0)
    assert on_a_small_stack(lambda: float(lowered.compile()(100.0))) == 120


def test_a_thread_with_a_small_stack_calls_lapack():
    matrix = 2 * jnp.eye(300)  # Large enough for OpenBLAS to factor it in parallel.
    invert = jax.jit(jnp.linalg.inv).lower(matrix).compile()
    assert_array_equal(on_a_small_stack(lambda: invert(matrix)), matrix / 4)


def test_the_callers_rounding_mode_changes_nothing(device):
    upward, library = 0x800, ctypes.CDLL("libm.so.6")
    x, expected = np.ones(3, np.float32), np.float32(1) / np.float32(25)
    assert np.float64(expected) < 1 / 25
    library.fesetround(upward)
    try:
        result = np.asarray(jax.jit(jax.lax.div)(x, 25 * x))
        assert library.fegetround() == upward
    finally:
        library.fesetround(0)
    assert_array_equal(result, expected)


FOREVER = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] >= 0, lambda x: x + x[::-1] % 2, x))


@pytest.mark.parametrize("platform, size", [("fusee", 1), ("fusee", 100_000), ("fusee_cuda_sim", 20_000)])
def test_a_loop_ends_only_when_a_signal_handler_raises(platform, size):
    x = jax.device_put(np.zeros(size, np.int32), jax.devices(platform)[0])
    assert FOREVER(x - 1)[0] == -1
    alarms = []

    def handle(number, frame):
        alarms.append(number)
        if len(alarms) == 2:
            signal.default_int_handler(number, frame)
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    usual = signal.signal(signal.SIGALRM, handle)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            FOREVER(x)
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert len(alarms) == 2 and FOREVER(x - 2)[0] == -2


def test_a_forked_child_runs_and_compiles_under_the_cap_on_threads(run_python):
    source = """
        import os, pathlib, signal, sys, warnings, jax, jax.numpy as jnp
        warnings.simplefilter("ignore")
        def workers():
            names = pathlib.Path("/proc/self/task").glob("*/comm")
            return [name.read_text() for name in names].count("fusee\\n")
        x = jnp.ones((500, 500))
        assert (x @ x)[0, 0] == 500
        print(workers(), flush=True)
        if not os.fork():
            signal.alarm(60)
            sys.exit(int((x @ x)[0, 0] - (x[:7] @ x).sum() / 3500 + 3))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(source, FUSEE_THREADS="1").stdout.split() == ["0", "3"]
    assert run_python(source, FUSEE_THREADS="2").stdout.split() in (["0", "3"], ["1", "3"])


def test_a_senseless_cap_on_threads_is_refused(run_python):
    assert (
        "FUSEE_THREADS must be a whole number from 1 up, not 'all'"
        in run_python("", FUSEE_THREADS="all").stderr
    )
