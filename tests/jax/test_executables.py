"""What a compiled function tells of itself, and how it is stored and loaded."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from numpy.testing import assert_array_equal

TABLE = np.arange(100, dtype=np.float32)


def looping(x):
    """Has constants, a loop, a sort and several kernels."""
    x = jax.lax.fori_loop(0, 3, lambda _, x: jnp.cumsum(x % 5), x)
    return jnp.sort(x * TABLE), x.sum()


def runtime_executable(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().runtime_executable()


def load(device, serialised):
    return device.client.deserialize_executable(serialised, [device], None)


def test_the_analyses_count_a_product(device):
    left, right = np.ones((64, 32), np.float32), np.ones((32, 16), np.float32)
    compiled = jax.jit(lambda a, b: jnp.exp(a @ b)).lower(left, right).compile()
    costs, memory = compiled.cost_analysis(), compiled.memory_analysis()
    assert costs["flops"] == 2 * 64 * 32 * 16 and costs["transcendentals"] == 64 * 16
    assert costs["bytes accessed"] == left.nbytes + right.nbytes + 64 * 16 * 4
    assert memory.argument_size_in_bytes == left.nbytes + right.nbytes
    assert memory.output_size_in_bytes == 64 * 16 * 4 and memory.generated_code_size_in_bytes > 0
    assert compiled.output_formats.layout.major_to_minor == (0, 1)
    assert "f32[64,16]" in compiled.as_text() and "exponential" in compiled.as_text()


def test_memory_analysis_knows_donors_and_temporaries(device):
    add_sorted = jax.jit(lambda x, y: x + jnp.sort(y), donate_argnums=0)
    memory = add_sorted.lower(TABLE, TABLE).compile().memory_analysis()
    assert memory.alias_size_in_bytes == TABLE.nbytes and memory.temp_size_in_bytes > 0


def test_text_is_there_for_keys_and_committed_arrays(device):
    key = jax.device_put(jax.random.key(0), device)
    assert "u32[2]" in jax.jit(jax.random.bits).lower(key).compile().as_text()


def test_a_serialised_executable_gives_the_same_results(device):
    x = jnp.asarray(TABLE)
    loaded = load(device, device.client.serialize_executable(runtime_executable(looping, x)))
    for ours, expected in zip(loaded.execute([x]), jax.jit(looping)(x), strict=True):
        assert_array_equal(ours, expected)


def test_a_damaged_or_foreign_executable_is_refused():
    cpu, gpu = jax.devices("fusee")[0], jax.devices("fusee_cuda_sim")[0]
    whole = cpu.client.serialize_executable(runtime_executable(jnp.sin, TABLE))
    start = whole.index(b"fusee ")  # What comes before is jaxlib's.
    damaged = [whole[:end] for end in (start + 1, start + 136, len(whole) - 1)] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(start, len(whole), 7)]
    for serialised in damaged:
        with pytest.raises(jax.errors.JaxRuntimeError, match="damaged"):
            load(cpu, serialised)
    with pytest.raises(jax.errors.JaxRuntimeError, match="not made by fusee .* cuda-sim"):
        load(gpu, whole)


def test_the_persistent_cache_serves_another_process_with_the_same_processor(run_python, tmp_path):
    source = """
        import jax, jax.numpy as jnp, numpy as np
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        solved = jax.jit(lambda x: jnp.linalg.inv(x + np.diag([1.0, 3.0])))(np.eye(2))
        print(np.diag(solved), "/jax/compilation_cache/cache_hits" in events)
    """
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    for processor, hits in ("sse2", False), ("sse2", True), ("", False):
        child = run_python(source, FUSEE_CPU=processor, **cache)
        assert (child.stdout, child.stderr) == (f"[0.5  0.25] {hits}\n", "")


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32])
def test_code_compiled_in_haste_gives_the_same_bits(dtype):
    """Only a program with little work is, so the same values go into a short and a long array."""
    specials = [0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 6e4]
    short = np.array([*specials, *np.random.default_rng(0).normal(0, 5, 24)]).astype(dtype)
    bits = f"u{short.itemsize}"
    for function in (
        jnp.power,
        jnp.maximum,
        jnp.divide,
        lambda x, y: jnp.tanh(x * y + x).astype(int).astype(dtype),
    ):
        hasty, careful = [jax.jit(function)(np.tile(short, n), np.tile(short[::-1], n)) for n in (1, 4096)]
        assert_array_equal(np.asarray(hasty).view(bits), np.asarray(careful)[: short.size].view(bits))


def test_another_layout_is_refused_by_name():
    transposed = Format(Layout(major_to_minor=(1, 0)), jax.sharding.SingleDeviceSharding(jax.devices()[0]))
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*the layout \{0,1\} is not supported"
    ):
        jax.jit(jnp.sin, out_shardings=transposed)(np.ones((2, 3)))
