"""A pytest plugin that logs each test's outcome as it goes, so that a run can resume after a crash.

A record has a line of JSON for each event, and the last line about a test holds. A test is logged as
crashed just before it starts.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest


@dataclass
class Result:
    outcome: str  # passed, skipped, failed or crashed
    seconds: float = 0
    message: str = ""


def read_record(path: Path) -> dict[str, Result]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {test: Result(**result) for test, result in map(json.loads, lines)}


def append_result(path: Path, test: str, result: Result) -> None:
    with path.open("a") as record:
        print(json.dumps([test, asdict(result)]), file=record)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", type=Path, help="the log; tests that it has already are left out")
    parser.addoption("--baseline-for", type=Path, help="run on XLA what this log of fusee has not as passed")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(config.option.record, config.option.baseline_for))


class Recorder:
    def __init__(self, record: Path, baseline_for: Path | None) -> None:
        self.record = record
        self.baseline_for = baseline_for
        self.result = Result("passed")

    def pytest_collection(self) -> None:
        # Once the backend has started, a file's request for several devices is ignored. XLA gets them.
        if not self.baseline_for:
            import jax

            if "fusee" not in jax.devices()[0].client.platform_version:
                pytest.exit("JAX does not run on fusee", pytest.ExitCode.USAGE_ERROR)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        left_out = set(read_record(self.record))
        if self.baseline_for:
            ours = read_record(self.baseline_for)
            left_out |= {test for test, result in ours.items() if result.outcome == "passed"}
        items[:] = [item for item in items if item.nodeid not in left_out]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        append_result(self.record, nodeid, Result("crashed"))
        self.result = Result("passed")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_subtest = isinstance(report, pytest.SubtestReport)
        if not is_subtest:
            self.result.seconds += report.duration
        if self.result.outcome != "failed" and (report.failed or (report.skipped and not is_subtest)):
            self.result.outcome = report.outcome
            self.result.message = report.longreprtext

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        append_result(self.record, nodeid, self.result)
