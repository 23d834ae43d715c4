"""The command as a user meets it: each verb, and what bad input gets."""

import json
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import FUSEE, IS_SANITIZED, ROOT

SOFTMAX = ROOT / "examples/softmax.hlo"
every_target = pytest.mark.parametrize("target", ["reference", "cpu"])

PAIR = """ENTRY main {
  pair = (f32[2,3]{0,1}, s32[]) parameter(0)
  wide = bf16[4000] parameter(1)
  matrix = f32[2,3]{0,1} get-tuple-element(pair), index=0
  count = s32[] get-tuple-element(pair), index=1
  turned = f32[3,2]{0,1} transpose(matrix), dimensions={1,0}
  square = s32[] multiply(count, count)
  negated = bf16[4000] negate(wide)
  inner = (s32[], bf16[4000]) tuple(square, negated)
  ROOT all = (f32[3,2]{0,1}, (s32[], bf16[4000])) tuple(turned, inner)
}
"""
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
WIDE = np.linspace(-3, 3, 4000).astype(ml_dtypes.bfloat16)
INPUTS = ["--input", "matrix.npy", "--input", "count.npy", "--input", "wide.npy"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pair.hlo").write_text(PAIR)
    np.save("matrix.npy", MATRIX)
    np.save("count.npy", np.int32(-7))
    np.save("wide.npy", WIDE.view("V2"))


def fusee(*arguments, stdout=subprocess.PIPE, **options):
    command = [str(word) for word in (FUSEE, *arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=300, **options)


def succeeds(*arguments, **options):
    done = fusee(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def refuses(message, *arguments, **options):
    """Checks for status 1, one line of explanation, and no trace on standard output or on disk."""
    before = set(Path().rglob("*"))
    done = fusee(*arguments, **options)
    assert done.returncode == 1
    assert re.fullmatch(f"{message}.*\n", done.stderr), done.stderr
    assert not done.stdout
    assert set(Path().rglob("*")) == before


def program(*lines):
    Path("p.hlo").write_text("\n".join(["ENTRY main {", *lines, "}"]))
    return "p.hlo"


@every_target
def test_run_flattens_tuples_and_ignores_layouts(target):
    assert succeeds("run", "pair.hlo", "--target", target, *INPUTS, "--output", "new/out/") == ""
    assert sorted(os.listdir("new/out")) == ["0.npy", "1.npy", "2.npy"]
    np.testing.assert_array_equal(np.load("new/out/0.npy"), MATRIX.T, strict=True)
    np.testing.assert_array_equal(np.load("new/out/1.npy"), np.int32(49), strict=True)
    assert np.load("new/out/2.npy").tobytes() == (-WIDE).tobytes()


@every_target
def test_run_summarises_results(target):
    lines = succeeds("run", "pair.hlo", "--target", target, *INPUTS).splitlines()
    assert lines[:2] == ["0: f32[3,2] {0, 3, 1, 4, 2, 5}", "1: s32[] {49}"]
    assert re.fullmatch(r"2: bf16\[4000\] \{3, .*, \.\.\.\} min -3, max 3, mean 0", lines[2])


@every_target
def test_softmax_is_right_and_the_same_on_any_number_of_threads(target):
    logits = np.random.default_rng(0).normal(0, 5, (256, 1000)).astype(np.float32)
    np.save("x.npy", logits)
    for threads in (1, 3, 8):
        flags = ["--target", target, "--threads", threads, "--input", "x.npy", "--output", threads]
        succeeds("run", SOFTMAX, *flags)
    weights = np.exp(logits.astype(np.float64))
    np.testing.assert_allclose(np.load("1/0.npy"), weights / weights.sum(1, keepdims=True), rtol=1e-5)
    assert len({Path(f"{threads}/0.npy").read_bytes() for threads in (1, 3, 8)}) == 1


def test_random_inputs_follow_the_seed():
    seeds = [[], ["--seed", 0], ["--seed", 1]]
    default, zero, one = (succeeds("run", "pair.hlo", "--target", "reference", *seed) for seed in seeds)
    assert default == zero != one


def test_a_program_may_come_down_a_pipe():
    text = "// padding\n" * 20000 + PAIR
    assert "{49}" in succeeds("run", "/dev/stdin", "--target", "reference", *INPUTS, input=text)


def test_an_elided_constant_gets_a_warning():
    done = fusee("run", program("ROOT c = f32[2] constant({...})"), "--target", "reference")
    assert (done.returncode, done.stdout) == (0, "0: f32[2] {0, 0}\n")
    assert re.match(r"p\.hlo:2:\d+: warning: ", done.stderr)


@every_target
def test_check_counts_files_and_goes_on_after_a_failure(target):
    assert succeeds("check", "pair.hlo", "--target", target, *INPUTS).endswith("\n1 passed, 0 failed\n")
    done = fusee("check", "pair.hlo", program("ROOT x = f32[] frob()"), SOFTMAX, "--target", target)
    assert done.returncode == 1
    assert done.stdout.splitlines()[1:] == ["FAILED p.hlo", f"ok     {SOFTMAX}", "2 passed, 1 failed"]
    assert done.stderr.startswith("p.hlo:2:")


def test_check_reports_a_process_that_dies():
    def limit_time():
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    Path("endless.hlo").write_text("""
        always { s = s32[] parameter(0)  ROOT c = pred[] constant(true) }
        step { s = s32[] parameter(0)  ROOT n = s32[] not(s) }
        ENTRY main { s = s32[] parameter(0)  ROOT w = s32[] while(s), condition=always, body=step }""")
    done = fusee("check", "endless.hlo", "pair.hlo", "--target", "reference", preexec_fn=limit_time)
    assert done.returncode == 1
    assert done.stderr.startswith("endless.hlo: the check crashed: ")
    assert done.stdout.endswith("1 passed, 1 failed\n")


@every_target
def test_bench_reports_its_times(target):
    times = json.loads(succeeds("bench", "pair.hlo", "--target", target, *INPUTS, "--json"))
    assert set(times) == {"parse_ms", "compile_ms", "run_ms", "runs"}
    assert times["runs"] >= 3
    assert "run_ms" in succeeds("bench", "pair.hlo", "--target", target)


@every_target
def test_emitted_hlo_reads_back_and_means_the_same(target):
    Path("again.hlo").write_text(succeeds("compile", "pair.hlo", "--target", target, "--emit", "hlo"))
    first, second = (succeeds("run", name, "--target", "reference") for name in ("pair.hlo", "again.hlo"))
    assert first == second


@pytest.mark.parametrize(("form", "pattern"), [("hlo", r"fusion\("), ("llvm", "define "), ("asm", r"\bret")])
def test_compile_emits_each_form_for_the_cpu(form, pattern):
    assert re.search(pattern, succeeds("compile", SOFTMAX, "--emit", form))


def test_compile_emits_the_cpu_kernels():
    assert "exponential" in succeeds("compile", SOFTMAX, "--emit", "kernels")


@pytest.mark.parametrize("verb", ["run", "check", "bench", "compile"])
def test_help(verb):
    assert verb in succeeds("--help")
    text = succeeds(verb, "--help")
    assert text.startswith(f"Usage: fusee {verb} FILE")
    assert "--target" in text and "--threads" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("walk pair.hlo", "fusee: unknown command 'walk'"),
        ("run", "fusee: expected 'fusee run FILE'"),
        ("run pair.hlo pair.hlo", "fusee: expected 'fusee run FILE'"),
        ("run pair.hlo --json", "fusee: unknown option '--json'"),
        ("run pair.hlo -xy", "fusee: unknown option '-x'"),
        ("run pair.hlo --output", "fusee: --output needs a value"),
        ("run pair.hlo --target tpu", "fusee: unknown target 'tpu'"),
        ("run pair.hlo --threads 0", "fusee: --threads takes a number from 1 to 1024"),
        ("run pair.hlo --threads 2x", "fusee: --threads takes a number"),
        ("run pair.hlo --seed -1", "fusee: --seed takes a number"),
        ("compile pair.hlo", "fusee: expected 'fusee compile FILE --emit FORM'"),
        ("compile pair.hlo --emit ptx", "pair.hlo: unknown form 'ptx'"),
        ("compile pair.hlo --emit asm --target reference", "pair.hlo: the reference target generates no"),
        ("run absent.hlo", "absent.hlo: cannot open: No such file"),
        ("run .", r"\.: cannot read: Is a directory"),
        ("run matrix.npy", r"matrix.npy:1:\d+: "),
        ("run pair.hlo --input matrix.npy", "pair.hlo: the program takes 3 inputs, but --input gave 1"),
    ],
)
def test_bad_command_lines(line, message):
    refuses(message, *line.split())


@pytest.mark.parametrize("verb", ["run --output out", "bench --json", "compile --emit hlo"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ROOT y = f32[2] negate(x", ""),
        ("ROOT y = f32[3] negate(x)", r"f32\[3\]"),
        ("ROOT y = f32[2] frobnicate(x)", "frobnicate"),
        ("ROOT y = f32[2] negate(stranger)", "stranger"),
    ],
)
def test_bad_programs(verb, line, cause):
    refuses(rf"p\.hlo:[34]:\d+: .*{cause}", *verb.split(), program("x = f32[2] parameter(0)", line))


@every_target
@pytest.mark.parametrize("op", ["parameter(0)", "iota(), iota_dimension=0"])
def test_an_array_too_large_for_memory(target, op):
    file = program(f"ROOT x = f32[100000000,100000000] {op}")
    refuses(r"p\.hlo:2:\d+: .* too large: out of memory", "run", file, "--target", target, "--output", "out")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: np.save(path, MATRIX.T),
        lambda path: np.save(path, MATRIX.astype(np.float64)),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(b""),
        lambda path: path.unlink(),
    ],
    ids=["shape", "type", "short", "empty", "absent"],
)
def test_bad_inputs(spoil):
    spoil(Path("matrix.npy"))
    refuses("matrix.npy: ", "run", "pair.hlo", *INPUTS, "--output", "out")


def test_a_failed_write_leaves_things_as_they_were():
    def limit_files():  # Room for the first two results only.
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    run = ["run", "pair.hlo", "--target", "reference", "--output"]
    refuses("new/out: .*File too large", *run, "new/out", preexec_fn=limit_files)
    refuses("pair.hlo/out: cannot make the folder", *run, "pair.hlo/out")
    Path("old/2.npy").mkdir(parents=True)
    Path("old/0.npy").write_text("earlier")
    refuses("old: cannot write 2.npy", *run, "old")
    assert Path("old/0.npy").read_text() == "earlier"


@pytest.mark.parametrize("verb", ["run", "compile --emit hlo"])
def test_a_full_standard_output_is_noticed(verb):
    with open("/dev/full", "w") as full:
        refuses("fusee: cannot write", *verb.split(), "pair.hlo", "--target", "reference", stdout=full)


def test_the_library_exports_its_api_and_nothing_else():
    declared = re.findall(r"^FUSEE_API [^(]*?(\w+)\(", (ROOT / "include/fusee.h").read_text(), re.MULTILINE)
    listing = ["nm", "--dynamic", "--defined-only", "--just-symbols", f"{FUSEE.parent}/libfusee.so"]
    assert set(subprocess.check_output(listing, text=True).split()) == {*declared, "fusee_main", "GetPjrtApi"}


@every_target
def test_the_c_example(target):
    assert subprocess.check_output([FUSEE.with_name("matrix_vector"), target], text=True) == "321 654\n"


def test_an_installation_works_after_a_move():
    subprocess.run(["cmake", "--install", FUSEE.parent, "--prefix", "here"], check=True, capture_output=True)
    shutil.move("here", "there")
    assert Path("there/include/fusee.h").is_file()
    assert subprocess.check_output(["there/bin/fusee", "--version"], text=True) == succeeds("--version")


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizers reserve terabytes")
def test_running_out_of_memory_at_any_point_is_an_error():
    def run_within(megabytes):
        limit = (megabytes << 20,) * 2
        done = fusee("run", SOFTMAX, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
        assert done.returncode == 0 or (done.returncode == 1 and "out of memory" in done.stderr), done.stderr
        return done.returncode

    assert {run_within(megabytes) for megabytes in range(66, 330, 4)} == {0, 1}
