"""Arrays on their way into and out of the plugin: strides, types, shared memory, donation and DLPack."""

import gc
import weakref

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def aligned(count, offset=0):
    """Counting floats that start `offset` bytes after a multiple of 64."""
    room = np.zeros(4 * count + 128, np.uint8)
    start = -room.ctypes.data % 64 + offset
    array = room[start : start + 4 * count].view(np.float32)
    array[:] = np.arange(count)
    return array


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int32, np.complex64, np.complex128])
def test_any_strides_arrive(device, dtype):
    rng = np.random.default_rng(0)
    block = rng.integers(-100, 100, (5, 70, 3, 300)).astype(dtype)
    views = [
        block,
        block[0, 0, 0, 0],
        block[:, :0],
        block.T,
        np.broadcast_to(block[:1, :, :1, :1], block.shape),
    ]
    for _ in range(25):
        steps = rng.choice([1, 1, -1, 2, -3, 400], 4)
        views.append(block[tuple(slice(None, None, step) for step in steps)].transpose(rng.permutation(4)))
    with jax.enable_x64():
        for view in views:
            assert_array_equal(jax.device_put(view, device), view, strict=True)


@pytest.mark.parametrize(
    "name",
    "int2 uint2 int4 uint4 float4_e2m1fn float8_e3m4 float8_e4m3 float8_e4m3fn float8_e4m3fnuz "
    "float8_e4m3b11fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu bfloat16".split(),
)
def test_narrow_types_keep_their_values(name):
    host = np.array([[1, 2, -1], [-2, 3, 1]]).astype(getattr(ml_dtypes, name)).T
    same, wide = jax.jit(lambda x: (x[::-1], x.astype(np.float32)))(host)
    assert same.dtype == host.dtype
    assert_array_equal(np.asarray(same).astype(np.float32), host[::-1].astype(np.float32))
    assert_array_equal(wide, host.astype(np.float32))


def test_an_aligned_array_is_borrowed_for_as_long_as_it_is_needed():
    host = aligned(1000)
    alive = weakref.ref(host.base)
    x = jax.device_put(host)
    assert x.unsafe_buffer_pointer() == host.ctypes.data
    del host
    gc.collect()
    assert alive() is not None and float(x[999]) == 999
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("count, offset", [(100_000, 16), (10, 0)])
def test_other_arrays_are_copied_at_once(device, count, offset):
    host = aligned(count, offset)
    x = jax.device_put(host)
    host[:] = 0
    assert_array_equal(x, np.arange(count))


def test_numpy_views_a_result_and_outlives_it():
    x = jnp.arange(100_000.0)
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    x.delete()
    del x
    assert float(jnp.zeros(100_000).sum()) == 0  # It would take the block, were that free.
    assert_array_equal(view, np.arange(100_000))


set_first = jax.jit(lambda x: x.at[0].set(-1), donate_argnums=0)


def test_a_donated_array_is_deleted(device):
    x = jnp.arange(1000.0)
    assert_array_equal(set_first(x), [-1, *range(1, 1000)])
    assert x.is_deleted()
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        set_first(x)


def test_a_result_takes_the_donated_memory():
    x = jnp.arange(1000.0)
    address = x.unsafe_buffer_pointer()
    assert set_first(x).unsafe_buffer_pointer() == address


def test_donation_spares_memory_that_others_see():
    x, host = jnp.arange(1000.0), aligned(1000)
    view = np.asarray(x)
    for donor in x, jax.device_put(host), jax.dlpack.from_dlpack(host):
        assert_array_equal(set_first(donor), [-1, *range(1, 1000)])
    assert view[0] == host[0] == 0


def test_an_array_may_be_donated_and_read_in_one_call(device):
    x = jnp.arange(1000.0)
    changed, read = jax.jit(lambda x, y: (x.at[0].set(-1), y[::-1]), donate_argnums=0)(x, x)
    assert (changed[0], read[-1]) == (-1, 0)


def test_dlpack_shares_what_it_can_and_copies_the_rest():
    host = aligned(24, offset=4).reshape(2, 3, 4)
    assert jax.dlpack.from_dlpack(host).unsafe_buffer_pointer() == host.ctypes.data
    for view in host.transpose(1, 2, 0), aligned(24, offset=1), host[:0]:
        assert_array_equal(jax.dlpack.from_dlpack(view) + 0, view)


def test_dlpack_exports_host_memory(device):
    x = jnp.arange(12.0).reshape(3, 4)
    view = np.from_dlpack(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer()
    del x
    assert_array_equal(view, np.arange(12).reshape(3, 4))


def test_arrays_move_between_back_ends_and_memories(device, xla):
    x = jnp.arange(5.0)
    copy = jax.device_put(x, device, may_alias=False)
    x.delete()
    assert_array_equal(jax.device_put(jax.device_put(copy, xla) + 1, device) + 1, np.arange(2, 7))
    pinned = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    for moved in jax.device_put(np.ones(3), pinned), jax.jit(jnp.abs, out_shardings=pinned)(-np.ones(3)):
        assert moved.sharding.memory_kind == "pinned_host"
        assert_array_equal(moved, np.ones(3))


def test_running_out_of_memory_is_an_exception_that_spares_donors(device):
    x = jnp.arange(4.0)
    huge = jax.jit(lambda x: (x + 1, jnp.broadcast_to(x, (1 << 19, 1 << 19, 4))), donate_argnums=0)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED.*out of"):
        huge(x)
    assert_array_equal(x + 1, [1, 2, 3, 4])
