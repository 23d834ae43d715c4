"""Which backends each setting starts, and that none falls back to XLA in silence."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import fusee
import jax
import pytest

DESCRIBE = """
import json, sys, jax

def kind(name):
    try:
        version = jax.devices(name)[0].client.platform_version
    except RuntimeError:
        return None
    return version.split("fusee")[1].split()[2] if "fusee" in version else "xla"

names = [None, "cpu", "xla", "fusee", "gpu"]
print(json.dumps([[kind(name) for name in names], "fusee" in sys.modules]))
"""


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", ["xla", "xla", None, None, None]),
        ("cpu", ["xla", "xla", None, None, None]),
        ("fusee", ["cpu", "cpu", "xla", "cpu", None]),
        ("xla,fusee", ["xla", "cpu", "xla", "cpu", None]),
        ("fusee,cpu", ["cpu", "xla", "xla", "cpu", None]),
        ("fusee_cuda_sim", ["cuda-sim", "cpu", "xla", "cpu", "cuda-sim"]),
        ("fusee_cuda_sim,cpu", ["cuda-sim", "xla", "xla", None, "cuda-sim"]),
    ],
)
def test_a_setting_starts_the_right_backends(run_python, setting, expected):
    done = run_python(DESCRIBE, JAX_PLATFORMS=setting)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == [expected, "fusee" in setting]


TRY_TWICE = """
import jax
for attempt in range(2):
    try:
        print("ran on", jax.numpy.ones(3).device)
    except RuntimeError as error:
        print(error)
raise SystemExit
"""


def assert_refused(done, reason):
    assert done.returncode == 0, done.stderr
    assert "ran on" not in done.stdout
    assert done.stdout.count("Unable to initialize backend") == 2
    assert reason in done.stdout


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"JAX_NUM_CPU_DEVICES": "2"}, "several devices, and jax_num_cpu_devices asks for 2"),
        ({"XLA_FLAGS": "--xla_force_host_platform_device_count=8"}, "several devices"),
        ({"JAX_PLATFORMS": "fusee_gpu"}, "fusee_gpu"),
        ({"JAX_PLATFORMS": "fusee_cuda", "CUDA_VISIBLE_DEVICES": ""}, "fusee: "),
    ],
)
def test_what_cannot_start_is_an_error(run_python, environment, reason):
    assert_refused(run_python(TRY_TWICE, **environment), reason)


def test_a_missing_library_is_an_error(run_python, tmp_path):
    shutil.copytree(Path(fusee.__file__).parent, tmp_path / "fusee", ignore=shutil.ignore_patterns("lib"))
    assert_refused(run_python(TRY_TWICE), "libfusee.so")


def test_the_command_comes_with_the_package():
    done = subprocess.run([sys.executable, "-m", "fusee", "--version"], capture_output=True, text=True)
    assert done.returncode == 0
    assert done.stdout.strip() in jax.devices()[0].client.platform_version


def test_only_fusee_gets_unrolled_random_bits(device, xla):
    draw = jax.jit(lambda seed: jax.random.bits(jax.random.key(seed), (100,)))
    ours, stock = (jax.device_put(7, where) for where in (device, xla))
    assert "while" not in draw.lower(ours).as_text()
    assert "while" in draw.lower(stock).as_text()
    assert draw(ours).tolist() == draw(stock).tolist()
