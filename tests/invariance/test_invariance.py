"""Every public call, put to every example, gives the same answer however the experiment was recorded."""

import functools
import re
from pathlib import Path

import pytest
from catalogue import CATALOGUE, EXAMPLES
from invariance.analysis import Analysis
from invariance.answers import Answers, Uncovered, differences
from invariance.calls import CALLS, INTERNAL
from invariance.changes import BASELINE, CHANGES, FEWER_CHANGES, MAIN_CHANGES, SMALL

import tlsmixed as tm

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    return functools.cache(lambda name: Answers(tm, Analysis(name, BASELINE, folder)))


def require_none(lines):
    if lines := list(lines):
        pytest.fail("\n".join([f"{len(lines)} are wrong:", *lines[:40]]), pytrace=False)


def pytest_generate_tests(metafunc):
    """To keep CI short, models beyond the main `EXAMPLES` get only some changes by default."""

    def changes(name):
        if CATALOGUE[name].rule:
            return FEWER_CHANGES
        return CHANGES if name in EXAMPLES or metafunc.config.getoption("all_changes") else MAIN_CHANGES

    if "change" in metafunc.fixturenames:
        cases = [
            pytest.param(name, change, id=f"{name}: {label}")
            for name in CATALOGUE
            for label, change in changes(name).items()
        ]
        metafunc.parametrize(("name", "change"), cases)


def test_no_answer_depends_on(name, change, baseline, tmp_path):
    analysis = Analysis(name, change, tmp_path)
    require_none(differences(Answers(tm, analysis), baseline(name), analysis))
    assert analysis.example.rule in (None, analysis.res.fit.nagq)


@pytest.mark.parametrize("name", EXAMPLES)
def test_nor_does_the_fit_of_other_data(name, tmp_path):
    names = ["converged", "llf", "params", "bse", "fittedvalues"]
    for seed, change in enumerate(CHANGES.values(), 1):
        plain, changed = (Analysis(name, each, tmp_path, seed) for each in (BASELINE, change))
        assert changed.res.converged
        require_none(differences(*(Answers(a.res, a, names) for a in (changed, plain)), changed))


def test_every_spelling_is_of_its_formula():
    assert all(old in each.formula for each in CATALOGUE.values() for old, _ in each.spellings)
    assert all("x + f" in each.formula for each in CATALOGUE.values())


def test_the_entries_and_the_public_names_are_the_same(baseline):
    answers = ((name, *each) for name in CATALOGUE for each in baseline(name).items())
    require_none(
        f"{name}, {path}: {value!r}" for name, path, value in answers if isinstance(value, Exception)
    )
    used = set().union(*(baseline(name).used for name in CATALOGUE))
    assert {(owner, name) for owner in CALLS for name in CALLS[owner]} - used == set()


def test_every_class_of_the_reference_is_reached_and_the_manual_offers_nothing_internal():
    pages = {path.name: path.read_text("utf-8") for path in (Path(__file__).parents[2] / "docs").glob("*.md")}
    classes = set(re.findall(r"^::: tlsmixed\.\S*?\b([A-Z]\w+)$", pages["reference.md"], re.MULTILINE))
    assert classes - CALLS.keys() - set(tm.__all__) == set()
    internal = {name for entries in CALLS.values() for name, read in entries.items() if read is INTERNAL}
    offered = re.findall(r"\b(?:res|model|post|boot)\.(\w+)\b(?!\()", " ".join(pages.values()))
    assert internal & set(offered) == set()


def test_a_new_public_name_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(tm.GLMM, "novel", 1, raising=False)
    answers = Answers(tm, Analysis("ols", BASELINE, tmp_path))
    uncovered = [path for path, value in answers.items() if isinstance(value, Uncovered)]
    assert uncovered == [("glmm", "model", "novel")]


def test_an_answer_that_ignores_its_unit_fails(baseline, monkeypatch, tmp_path):
    expected, analysis = baseline("ols"), Analysis("ols", SMALL, tmp_path)
    monkeypatch.setattr(tm.Results, "resid_pearson", tm.Results.resid)
    (line,) = differences(Answers(tm, analysis), expected, analysis)
    assert line.startswith("glmm > resid_pearson: ")
