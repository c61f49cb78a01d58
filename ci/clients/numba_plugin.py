"""A pytest plugin that runs numba-cuda's tests from its wheel, and records each outcome as it comes."""

import json
import os
from pathlib import Path
from typing import Any

import pytest


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: Any) -> None:
    """The suite's own conftest, which is not in the wheel, has this."""
    request.cls._dump_failed_filechecks = False


def pytest_collection_modifyitems(items: list[Any]) -> None:
    if only := os.environ.get("KEEL_NUMBA_ONLY"):
        wanted = set(Path(only).read_text().splitlines())
        items[:] = [
            item for item in items if item.nodeid in wanted or item.nodeid.partition("::")[0] in wanted
        ]


def _record(report: Any) -> None:
    if "PYTEST_XDIST_WORKER" not in os.environ:
        outcome = "xfailed" if hasattr(report, "wasxfail") and report.skipped else report.outcome
        with open(os.environ["KEEL_NUMBA_RECORD"], "a") as record:
            print(json.dumps([report.nodeid, outcome, report.longreprtext.strip()]), file=record)


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        _record(report)


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        _record(report)
