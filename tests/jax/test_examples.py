"""Programs that know nothing of fusee give XLA's results on it, and the README's example runs."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
on_each_platform = pytest.mark.parametrize("platform", ["fusee", "fusee_cuda_sim"])


@functools.cache
def results_of(example, platform):
    done = subprocess.run(
        [sys.executable, ROOT / "examples/jax" / example],
        env=os.environ | {"JAX_PLATFORMS": platform},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert ("fusee" in results.pop("backend")) == (platform != "cpu")
    return {name: np.array(value) for name, value in results.items()}


@on_each_platform
def test_flax_with_optax(platform):
    ours, stock = results_of("flax_training.py", platform), results_of("flax_training.py", "cpu")
    np.testing.assert_allclose(ours["losses"], stock["losses"], rtol=1e-4)
    assert ours["accuracy"] == stock["accuracy"] > 0.9


@on_each_platform
def test_equinox_with_diffrax(platform):
    ours, stock = results_of("diffrax_fit.py", platform), results_of("diffrax_fit.py", "cpu")
    # Rounding can change the solver's steps, and so its results by its own tolerance.
    np.testing.assert_allclose(ours["ends"], stock["ends"], atol=1e-4)
    np.testing.assert_allclose(ours["losses"], stock["losses"], rtol=1e-3)
    assert ours["losses"][-1] < ours["losses"][0] / 5


@on_each_platform
def test_numpyro_nuts(platform):
    ours, stock = results_of("numpyro_nuts.py", platform), results_of("numpyro_nuts.py", "cpu")
    standard_error = np.sqrt(sum(side["std"] ** 2 / side["n_eff"] for side in (ours, stock)))
    assert np.all(abs(ours["mean"] - stock["mean"]) < 5 * standard_error)
    np.testing.assert_allclose(ours["std"], stock["std"], rtol=0.25)
    assert ours["n_eff"].min() > 300


def test_the_readme_example_prints_what_it_says(run_python):
    source = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    done = run_python(source, JAX_PLATFORMS="")  # The example selects fusee itself.
    assert done.returncode == 0, done.stderr
    weights, backend = done.stdout.split("\n", 1)
    assert f"# {weights}\n" in source
    assert "fusee" in backend
