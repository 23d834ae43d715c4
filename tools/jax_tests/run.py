"""Runs JAX's own tests on fusee, and holds the outcome against stock XLA:CPU and known_failures.toml.

Each file gets a process, and a new one after a crash. XLA runs only the tests that fusee did not pass.
The status is 1 if XLA passes a test that fusee does not, unless that is a known failure and no crash.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from recorder import Result, append_result, read_record

HERE = Path(__file__).resolve().parent
FILES = """
    lax lax_numpy lax_control_flow nn random random_lax linalg lax_autodiff lax_vmap lax_numpy_operators
    lax_numpy_reducers lax_numpy_indexing lax_numpy_einsum lax_scipy lax_scipy_special_functions fft api
    python_callback debugging_primitives array_interoperability
""".split()
SECONDS_FOR_A_TEST = 900
FINISHED = {pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED}


def run_file(options: argparse.Namespace, name: str, record: Path, baseline_for: Path | None = None) -> None:
    """Runs the tests of a file that `record` lacks, on XLA if `baseline_for` is fusee's record."""
    # -P keeps the checkout's own `jax` folder from hiding the installed package.
    command = [sys.executable, "-P", "-m", "pytest", f"tests/{name}_test.py", "--quiet", "--tb=short"]
    command += ["-p", "recorder", "-p", "no:cacheprovider", f"--record={record}"]
    command += ["-o", f"faulthandler_timeout={SECONDS_FOR_A_TEST}", "-o", "faulthandler_exit_on_timeout=true"]
    command += [f"--baseline-for={baseline_for}"] if baseline_for else []
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu" if baseline_for else options.platform,
        "JAX_ENABLE_X64": str(options.x64),
        "JAX_NUM_GENERATED_CASES": str(options.cases),
        "PYTHONHASHSEED": "0",  # Cases drawn from a set must get the same numbers in every process.
        "PYTHONPATH": os.pathsep.join([str(HERE), *inherited]),
    }
    while True:
        before = read_record(record)
        child = subprocess.run(
            command, cwd=options.checkout, env=environment, capture_output=True, text=True, errors="replace"
        )
        new = [(test, result) for test, result in read_record(record).items() if test not in before]
        if new and new[-1][1].outcome == "crashed":
            append_result(record, new[-1][0], Result("crashed", message=child.stderr))
        elif child.returncode in FINISHED:
            return
        else:
            sys.exit(f"{child.stdout}{child.stderr}pytest ended with status {child.returncode} on {name}")


def keep_only_passes(record: Path) -> None:
    results = read_record(record)
    record.write_text("")
    for test, result in results.items():
        if result.outcome == "passed":
            append_result(record, test, result)


def known_reason(test: str) -> str | None:
    for group in tomllib.loads((HERE / "known_failures.toml").read_text())["failures"]:
        if any(fnmatchcase(test, f"tests/{pattern}") for pattern in group["tests"]):
            return group["reason"]
    return None


def report(ours: dict[str, Result], missed: dict[str, Result]) -> bool:
    """Prints the totals, and returns whether every miss is a known one."""
    print("\nSlowest:")
    for test in sorted(ours, key=lambda test: -ours[test].seconds)[:10]:
        print(f"{ours[test].seconds:6.1f} s  {test}")
    reasons = {test: result.outcome != "crashed" and known_reason(test) for test, result in missed.items()}
    print("\nKnown failures:")
    for reason, count in Counter(filter(None, reasons.values())).most_common():
        print(f"{count:6}  {reason}")
    for test, result in missed.items():
        if not reasons[test]:
            print(f"\nUnexpectedly {result.outcome}: {test}\n{result.message}")
    passed = sum(result.outcome == "passed" for result in ours.values())
    total = passed + len(missed)
    print(f"\nfusee passes {passed} of {total} ({passed / max(total, 1):.2%}).", end=" ")
    print(f"Neither backend passes {len(ours.keys() - missed.keys()) - passed} more.")
    return all(reasons.values())


def run_all(options: argparse.Namespace, folder: Path) -> bool:
    folder = folder.resolve() / f"{options.platform}-{'x64' if options.x64 else 'x32'}-{options.cases}"
    folder.mkdir(parents=True, exist_ok=True)
    everything: dict[str, Result] = {}
    missed: dict[str, Result] = {}
    for name in options.files or FILES:
        record, baseline = folder / f"{name}.jsonl", folder / f"{name}.xla.jsonl"
        keep_only_passes(record)
        run_file(options, name, record)
        ours = read_record(record)
        others = {test for test, result in ours.items() if result.outcome != "passed"}
        if others - read_record(baseline).keys():
            run_file(options, name, baseline, baseline_for=record)
        # XLA may collect tests that fusee does not, having more devices.
        misses = {
            test: ours.get(test, Result("not collected"))
            for test, result in read_record(baseline).items()
            if result.outcome == "passed" and (test in others or test not in ours)
        }
        print(f"{name}: {len(ours) - len(others)} passed, {len(misses)} missed", flush=True)
        everything |= ours
        missed |= misses
    return report(everything, missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="JAX's source, at the tag of the installed version")
    parser.add_argument("files", nargs="*", help="such as `lax` for tests/lax_test.py (default: 20 files)")
    parser.add_argument("--x64", action="store_true", help="enable 64-bit types")
    parser.add_argument("--cases", type=int, default=1, help="JAX_NUM_GENERATED_CASES (default: 1)")
    parser.add_argument("--platform", default="fusee", help="one of fusee's platforms (default: fusee)")
    parser.add_argument("--records", type=Path, help="keep outcomes here, and skip the passes it holds")
    options = parser.parse_intermixed_args()
    if not (options.checkout / "tests" / "lax_test.py").is_file():
        parser.error(f"{options.checkout} is not a checkout of JAX")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if run_all(options, options.records or Path(scratch)) else 1)


if __name__ == "__main__":
    main()
