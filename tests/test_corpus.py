"""StableHLO's own test programs, on the CPU and the simulator. FUSEE_CORPUS names their archive.

Some hold the rounding of the library that wrote them. On those fusee must be at least as close to the true
values, or within a margin for those in LEVEL. `python tests/test_corpus.py` prints the errors.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import CORPUS, FUSEE, IS_SANITIZED
from mlir_text import run

pytestmark = [pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")]


def grouped_convolution(x, kernel):
    taps = np.stack([x[..., 2 * tap :][..., :5] for tap in range(3)], -1)
    return (np.repeat(taps, 4, 1) * kernel).sum(-1)


# What each file computes, for arrays of long doubles.
TRUE_VALUES: dict[str, Callable] = {
    "asin_complex64_20_20_chlo": np.arcsin,
    "conv_general_dilated_float32_2_3_9_float32_12_1_3": grouped_convolution,
    "cosh_float32_20_20_chlo": np.cosh,
    "cumsum_bfloat16_8_9": lambda x: x.cumsum(0),
    "dot_general_bfloat16_4_3_complex128_3_6": np.matmul,
    "dot_general_bfloat16_4_3_complex64_3_6": np.matmul,
    "dot_general_float16_4_3_complex128_3_6": np.matmul,
    "dot_general_float16_4_3_complex64_3_6": np.matmul,
    "dot_general_int16_4_3_complex64_3_6": np.matmul,
    "dot_general_int64_4_3_complex64_3_6": np.matmul,
    "dot_general_uint16_4_3_complex64_3_6": np.matmul,
    "dot_general_uint32_4_3_complex128_3_6": np.matmul,
    "fft_complex64_14_15_16_17": partial(np.fft.irfftn, axes=(1, 2, 3)),
    "fft_float32_14_15_16_17": np.fft.rfft,
    "fft_float64_14_15_16_17": np.fft.rfft,
    "pow_complex64_20_30_complex64_20_30": np.power,
    "sin_complex64_20_20": np.sin,
    "sinh_float32_20_20_chlo": np.sinh,
}


# Both results are within a few roundings of the truth, but the file's is a little closer.
LEVEL = """dot_general_bfloat16_4_3_complex128_3_6 dot_general_int16_4_3_complex64_3_6
    fft_complex64_14_15_16_17 fft_float32_14_15_16_17 fft_float64_14_15_16_17 sin_complex64_20_20""".split()


def unpack(folder):
    subprocess.run(["tar", "-xf", CORPUS, "-C", folder, "stablehlo"], check=True)
    return {
        path.stem if path.parent.name == "testdata" else f"{path.parent.name}/{path.stem}": path
        for path in sorted(folder.glob("stablehlo/*/*.mlir"))
    }


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("corpus"))


def results_of(folder, text, function, target):
    text = re.sub("(?m)^.*@check.*", "", text).replace("@main", "@whole").replace(f"@{function}", "@main")
    arrays = run(folder, text, target=target)
    arrays = [array.view(ml_dtypes.bfloat16) if array.dtype.kind == "V" else array for array in arrays]
    return [array.astype(np.result_type(array, np.float64)) * np.longdouble(1) for array in arrays]


def errors_of(folder, path, target):
    """The worst error and the root mean square, first of fusee's values and then of the file's."""
    text = path.read_text()
    true = TRUE_VALUES[path.stem](*results_of(folder, text, "inputs", "reference"))
    # The error of a sum goes by the size of its terms, and not by its own.
    is_sum = path.stem.startswith(("conv", "cumsum", "dot", "fft"))
    size = np.sqrt(np.mean(abs(true) ** 2)) if is_sum else abs(true)
    values = [
        results_of(folder, text, "whole", target)[0],
        results_of(folder, text, "expected", "reference")[0],
    ]
    errors = [abs(value - true) / size for value in values]
    return [np.array([error.max(), np.sqrt(np.mean(error**2))], float) for error in errors]


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_assertions_hold_unless_fusee_is_closer_to_the_truth(programs, target, tmp_path):
    paths = list(programs.values())[:: 25 if IS_SANITIZED else 1]
    done = subprocess.run([FUSEE, "check", "--target", target, *paths], capture_output=True, text=True)
    failed = [Path(line[7:]) for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert done.stdout.splitlines()[-1] == f"{len(paths) - len(failed)} passed, {len(failed)} failed"
    for path, cause in zip(failed, done.stderr.splitlines(), strict=True):
        assert path.stem in TRUE_VALUES and re.search(r"check\.\w+ fails", cause), cause
        ours, theirs = errors_of(tmp_path, path, target)
        assert (ours <= theirs * ([1.6, 1.1] if path.stem in LEVEL else 1)).all(), cause


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        paths = unpack(Path(name))
        for stem in TRUE_VALUES:
            ours, theirs = errors_of(Path(name), paths[stem], "cpu")
            print(f"| `{stem}` | {ours[0]:.2g} | {theirs[0]:.2g} | {ours[1]:.2g} | {theirs[1]:.2g} |")
