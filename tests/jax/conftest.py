"""Starts JAX on fusee, on its GPU simulator and on stock XLA, and makes sure which is which."""

import os
import subprocess
import sys
import textwrap

import jax
import pytest

PLATFORMS = ["fusee", "fusee_cuda_sim"]
jax.config.update("jax_platforms", ",".join(PLATFORMS))

# Ends each child, which has then had its chance to configure JAX.
CHECK_BACKEND = """
import os, jax
if os.environ.get("JAX_PLATFORMS", "").startswith("fusee"):
    assert "fusee" in jax.devices()[0].client.platform_version
"""


@pytest.fixture(autouse=True, scope="session")
def runs_on_fusee():
    for platform in [None, *PLATFORMS]:
        assert "fusee" in jax.devices(platform)[0].client.platform_version


@pytest.fixture(params=PLATFORMS)
def device(request):
    """Runs the test on each of fusee's devices, as the default one."""
    (chosen,) = jax.devices(request.param)
    with jax.default_device(chosen):
        yield chosen


@pytest.fixture(scope="session")
def xla():
    (stock,) = jax.devices("xla")
    assert "fusee" not in stock.client.platform_version
    return stock


@pytest.fixture
def run_python(tmp_path):
    """Runs source text in a new interpreter, on fusee unless the keywords, which set variables, say not."""

    def run(source, **environment):
        script = tmp_path / "child.py"
        script.write_text(textwrap.dedent(source) + CHECK_BACKEND)
        environment = {**os.environ, "JAX_PLATFORMS": "fusee", **environment}
        return subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, timeout=300
        )

    return run
