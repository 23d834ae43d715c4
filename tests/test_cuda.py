"""The CUDA targets as a user meets them, and their PTX and driver table against NVIDIA's own tools.

FUSEE_CORPUS names the archive of XLA's test programs, and FUSEE_SLOW_TESTS=1 also assembles its largest.
"""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from command import CORPUS, FUSEE, IS_SANITIZED, ROOT, check, output_of
from random_programs import write_programs

sys.path.append(str(ROOT / "bench"))
from gpu_workloads import workloads  # noqa: E402

SOFTMAX = ROOT / "examples/softmax.hlo"

PTXAS = shutil.which("ptxas")
SIMULATED_DRIVER = {"LD_LIBRARY_PATH": str(FUSEE.parent / "simulated-driver")}
COUNTS = ["kernels", "blocks", "shared_bytes", "global_bytes_read", "global_bytes_written"]
COUNTS += ["shuffles", "barriers", "atomics", "bank_conflicts"]


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


without_driver = pytest.mark.skipif(has_driver(), reason="a driver is installed")
with_ptxas = pytest.mark.skipif(not PTXAS or IS_SANITIZED, reason="needs ptxas, and one build is enough")
each_architecture = pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])


def refusal(*arguments, **environment):
    done = subprocess.run([FUSEE, *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    return done.stderr


def write_workloads(folder, small):
    for each in workloads(small):
        (folder / f"{each.name}.hlo").write_text(each.text)
    return sorted(folder.glob("*.hlo"))


@without_driver
@pytest.mark.parametrize("verb", ["run", "check", "bench"])
def test_no_driver_is_said_plainly(verb):
    assert "needs an NVIDIA driver, and none was found" in refusal(verb, SOFTMAX, "--target", "cuda")


def test_a_driver_that_lacks_a_function_is_too_old(tmp_path):
    source = "int cuInit(unsigned flags) { return 0; }"
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source, text=True, check=True
    )
    message = refusal("run", SOFTMAX, "--target", "cuda", LD_LIBRARY_PATH=str(tmp_path))
    assert "the NVIDIA driver is too old: it has no cuGetErrorString" in message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("run --target cuda-sim --arch sm_75", "unsupported GPU architecture 'sm_75'"),
        ("run --target cuda-sim:", "unsupported GPU architecture ''"),
        ("run --target cuda-sim --arch sm_100", "the GPU is sm_90, which cannot run code for sm_100"),
        ("run --arch sm_80", "the cpu target takes no architecture"),
        ("run --target cud", "unknown target 'cud'"),
        ("compile --target cuda --emit asm", "unknown form 'asm': expected hlo, kernels, llvm or ptx"),
    ],
)
def test_bad_options(options, message):
    assert message in refusal(*options.split(), SOFTMAX)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("--target cuda --arch sm_80 --emit ptx", r"\.target sm_80"),
        ("--arch sm_86 --target cuda --emit ptx", r"\.target sm_86"),
        ("--target cuda:sm_89 --emit ptx", r"\.target sm_89"),
        ("--target cuda-sim --emit ptx", r"\.target sm_90"),
        pytest.param("--target cuda --emit ptx", r"\.target sm_90", marks=without_driver),
        ("--target cuda --emit llvm", "nvptx64"),
        ("--target cuda --emit kernels", "exponential"),
        ("--target cuda --emit hlo", r"fusion\("),
    ],
)
def test_compiling_needs_no_gpu(options, pattern):
    assert re.search(pattern, output_of("compile", SOFTMAX, *options.split()))


def test_the_simulator_gives_counts_in_place_of_a_time(tmp_path):
    write_workloads(tmp_path, small=True)
    path = tmp_path / "small_kernel_chain.hlo"
    report = json.loads(output_of("bench", path, "--target", "cuda-sim", "--json"))
    assert list(report) == ["parse_ms", "compile_ms", *COUNTS, "per_kernel"]
    assert report["kernels"] == len(report["per_kernel"]) > 1
    for name in COUNTS:
        total = max if name == "shared_bytes" else sum
        assert report[name] == total(kernel[name] for kernel in report["per_kernel"])
    lines = output_of("bench", path, "--target", "cuda-sim").splitlines()
    assert [line.split() for line in lines[2:]] == [[name, str(report[name])] for name in COUNTS]


def test_the_cuda_target_runs_through_libcuda(tmp_path):
    check(write_programs(range(3), tmp_path), "--target", "cuda", **SIMULATED_DRIVER)
    ours = output_of("run", tmp_path / "0.hlo", "--target", "cuda", **SIMULATED_DRIVER)
    assert ours == output_of("run", tmp_path / "0.hlo", "--target", "cuda-sim")
    times = json.loads(
        output_of("bench", tmp_path / "0.hlo", "--target", "cuda", "--json", **SIMULATED_DRIVER)
    )
    assert list(times) == ["parse_ms", "compile_ms", "run_ms", "runs"]


@pytest.mark.skipif(IS_SANITIZED, reason="one build is enough")
def test_the_gpu_script_has_sound_workloads(tmp_path):
    check(write_workloads(tmp_path, small=True), "--target", "cuda-sim")


@with_ptxas
def test_the_driver_table_matches_the_toolkit():
    """C++ compares the two declarations of each function, argument by argument, for size and kind."""
    source = """
        #include <cublasLt.h>
        #include <cudaTypedefs.h>
        #include <type_traits>
        #include "cuda/blas_table.h"
        // CUDA 13 declares only a later version, which drivers before 12.3 lack.
        extern "C" std::remove_pointer_t<PFN_cuStreamGetCaptureInfo_v11030> cuStreamGetCaptureInfo_v2;
        template <class R, class S, class... A, class... B> constexpr bool alike(R (*)(A...), S (*)(B...)) {
            return ((sizeof(A) == sizeof(B)) && ...) &&
                   ((std::is_pointer_v<A> == std::is_pointer_v<B> || std::is_same_v<B, uint64_t>) && ...);
        }
        #define TEXT(symbol) #symbol
        #define AS_CHECK(field, symbol, parameters) \\
            static_assert(alike(&symbol, (int (*) parameters)nullptr)); \\
            static_assert(!__builtin_strcmp(#symbol, TEXT(symbol)), "the header maps it to a newer version");
        FOR_EACH_DRIVER_FUNCTION(AS_CHECK)
        FOR_EACH_BLAS_FUNCTION(AS_CHECK)
        static_assert(sizeof(CudaLaunch) == sizeof(CUDA_KERNEL_NODE_PARAMS));
        static_assert(sizeof(BlasChoice) == sizeof(cublasLtMatmulHeuristicResult_t));
    """
    errors = re.search(r"enum \{(.*?)\}", (ROOT / "src/cuda/driver.h").read_text(), re.S)
    assert errors
    for name in re.findall(r"CUDA_(\w+) =", errors[1]):
        source += f"static_assert(+CUDA_{name} == +CUDA_ERROR_{name});\n"
    headers = Path(str(PTXAS)).resolve().parent.parent / "include"
    if not (headers / "cublasLt.h").exists() or not shutil.which("c++"):
        pytest.skip("needs the toolkit's headers and a C++ compiler")
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{headers}", f"-I{ROOT}/src", "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def assemble(path, architecture, may_spill):
    ptx = path.with_suffix(f".{architecture}.ptx")
    ptx.write_text(output_of("compile", path, "--target", "cuda", "--arch", architecture, "--emit", "ptx"))
    command = [str(PTXAS), "--verbose", "-arch", architecture, ptx, "-o", ptx.with_suffix(".cubin")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{path.name}: {done.stderr}"
    assert may_spill or not re.search(r"[1-9]\d* bytes spill", done.stderr), f"{path.name}: {done.stderr}"


@with_ptxas
@pytest.mark.parametrize(("architecture", "seeds"), [("sm_80", range(12)), ("sm_90", range(12, 24))])
def test_ptxas_accepts_random_programs(architecture, seeds, tmp_path):
    for path in write_programs(seeds, tmp_path):
        assemble(path, architecture, may_spill=True)


@with_ptxas
def test_ptxas_accepts_the_full_sized_workloads_with_no_spills(tmp_path):
    for path in write_workloads(tmp_path, small=False):
        assemble(path, "sm_90", may_spill=False)


@with_ptxas
@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
@each_architecture
def test_ptxas_accepts_the_corpus(architecture, tmp_path):
    with tarfile.open(CORPUS) as archive:
        for member in archive:
            is_slow = re.search("/models/|large_loop", member.name) and not os.environ.get("FUSEE_SLOW_TESTS")
            if re.fullmatch(r"xla/.*\.hlo", member.name) and not is_slow:
                text = archive.extractfile(member)
                assert text
                path = tmp_path / Path(member.name).name
                path.write_bytes(text.read())
                assemble(path, architecture, may_spill="/kernels/" not in member.name)
    assert list(tmp_path.glob("*.cubin"))
