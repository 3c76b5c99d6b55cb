"""Settings for every test: no screen, quiet diagnostics, and no stray floating-point warnings."""

import os
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="remake the manual's outputs and pictures")
    parser.addoption(
        "--all-changes", action="store_true", help="put every change to every model's invariance"
    )


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::tlsmixed.DiagnosticWarning")
    # Here, unlike on the command line, the module is a regular expression.
    config.addinivalue_line("filterwarnings", r"error::RuntimeWarning:tlsmixed\b")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Skip what needs the sampler, on a Python for which the test extra cannot install it."""
    report = yield
    if sys.version_info >= (3, 15) and report.failed and "Sampling needs nutpie" in report.longreprtext:
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "nutpie is not installed")
    return report


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
