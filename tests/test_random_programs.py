"""Random programs agree with the reference, and give the same bits on any number of threads.

FUSEE_RANDOM_COUNT and FUSEE_RANDOM_SEED set how many programs there are and the first seed. Each file is
named for its seed in tests/random_programs.py.
"""

import os
import re
import sys

import pytest
from command import IS_SANITIZED, ROOT, check, output_of
from generator import generate
from generator.computation import Program
from generator.shrink import shrink
from random_programs import write_programs

FIRST_SEED = int(os.environ.get("FUSEE_RANDOM_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("FUSEE_RANDOM_COUNT", 300)))
BATCH = 50


def batches(seeds):
    parts = [seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)]
    return pytest.mark.parametrize("seeds", parts, ids=lambda part: f"{part[0]}-{part[-1]}")


@batches(SEEDS)
def test_cpu_agrees_with_the_reference(seeds, tmp_path):
    check(write_programs(seeds, tmp_path))


@pytest.mark.parametrize("cpu", ["avx2", "sse2"])
@batches(SEEDS[::5])
def test_older_processors_agree(seeds, cpu, tmp_path):
    check(write_programs(seeds, tmp_path), FUSEE_CPU=cpu)


@batches(SEEDS)
def test_small_arrays_agree_when_tiled_like_large_ones(seeds, tmp_path):
    check(write_programs(seeds, tmp_path), FUSEE_CPU="miniature")


@pytest.mark.parametrize(("architecture", "first"), [("sm_90", 0), ("sm_80", 1)])
@batches(SEEDS)
def test_the_simulated_gpu_agrees(seeds, architecture, first, tmp_path):
    share = seeds[first :: 10 if IS_SANITIZED else 2]
    check(write_programs(share, tmp_path), "--target", "cuda-sim", "--arch", architecture)


@batches(SEEDS[1::3])
def test_the_reference_lies_within_its_own_bounds(seeds, tmp_path):
    check(write_programs(seeds, tmp_path), "--target", "reference")


@batches(SEEDS)
def test_any_number_of_threads_gives_the_same_bits(seeds, tmp_path):
    for path in write_programs(
        [seed for seed in seeds if Program(seed).is_large or seed % 25 == 0], tmp_path
    ):
        outputs = {}
        for threads in (1, 2, 3, 8):
            output_of("run", path, "--threads", threads, "--output", tmp_path / "results")
            outputs[threads] = {result.name: result.read_bytes() for result in tmp_path.glob("results/*")}
            for result in tmp_path.glob("results/*"):
                result.unlink()
        assert outputs[1]
        differing = [threads for threads, output in outputs.items() if output != outputs[1]]
        assert not differing, f"seed {path.stem}: {differing} threads differ from one"


def test_the_generator_reaches_every_op_and_type():
    texts = "".join(generate(seed) for seed in range(1500))
    rows = r'X\(\w+, +"([\w-]+)"'
    names = re.findall(rows, (ROOT / "src/ir/op.h").read_text() + (ROOT / "src/ir/type.h").read_text())
    missing = {name for name in names if f" {name}(" not in texts and f" {name}[" not in texts}
    # Only passes make these, but for the last, whose handlers only JAX has.
    assert missing == {
        "fusion",
        "fma",
        "multiply-tf32",
        "multiply-until",
        "dot-halves",
        "dot-bytes",
        "slide",
        "prefix-scan",
        "argsort",
        "custom-call",
    }


def test_shrinking_keeps_the_failure_and_a_valid_program(tmp_path):
    text = next(text for text in map(generate, range(100)) if " reverse(" in text and text.count("\n") > 40)
    fails_on_reverse = [
        sys.executable,
        "-Sc",
        "import sys; sys.exit(' reverse(' in open(sys.argv[1]).read())",
    ]
    smaller = shrink(text, fails_on_reverse)
    assert " reverse(" in smaller
    assert smaller.count("\n") < text.count("\n") // 2
    (tmp_path / "smaller.hlo").write_text(smaller)
    output_of("check", "--target", "reference", tmp_path / "smaller.hlo")
    assert shrink(smaller, ["true"]) is None


@batches(SEEDS[2::3])
def test_the_optimised_module_reads_back_and_still_agrees(seeds, tmp_path):
    paths = write_programs(seeds, tmp_path)
    for path in paths:
        path.write_text(output_of("compile", path, "--emit", "hlo"))
    check(paths)
