"""Every public function has a full numpydoc docstring. pytest runs their examples as doctests."""

import inspect
import re
from functools import cached_property

import tlsmixed as tm

WITH_EXAMPLES = """
    tls tpc glmm nlmm compare average side_by_side fit_many coverage two_stage simulate_tls simulate_traits
    cohort_times pedigree phylogeny
    phylo_covariance load Model.fit Model.sample Results.summary Results.confint Results.predict
    Results.get_prediction Results.means Results.contrasts Results.bootstrap Results.ranef Results.simulate
    Results.compare_lr_test TLSResults.tdt TLSResults.heat_injury
""".split()  # noqa: SIM905


def public():
    """The functions, classes, methods and properties that users can reach, by name."""
    found = {name: getattr(module, name) for module in (tm, tm.priors) for name in module.__all__}
    found["datasets.load"] = tm.datasets.load
    for title, owner in list(found.items()):
        if inspect.isclass(owner) and not issubclass(owner, Exception):
            found |= {f"{title}.{name}": getattr(owner, name) for name in dir(owner) if name[0] != "_"}
    return {
        name: each
        for name, each in found.items()
        if inspect.isroutine(each) or isinstance(each, property | cached_property | type)
    }


def section(function, title):
    found = re.search(
        rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", inspect.getdoc(function) or "", re.M | re.S
    )
    return found[1] if found else ""


def functions():
    return {name: each for name, each in public().items() if inspect.isroutine(each) and callable(each)}


def test_everything_public_has_a_docstring():
    assert [name for name, each in public().items() if not inspect.getdoc(each)] == []


def test_every_parameter_is_described():
    lacking = {}
    for name, function in functions().items():
        entries = re.findall(r"^(\S[^:\n]*?)(?: :.*)?\n {4}\S", section(function, "Parameters"), re.M)
        described = {word for entry in entries for word in re.findall(r"\w+", entry)}
        if missing := set(inspect.signature(function).parameters) - {"self"} ^ described:
            lacking[name] = missing
    assert lacking == {}


def test_every_function_says_what_it_returns():
    returning = (name for name, each in functions().items() if inspect.signature(each).return_annotation)
    assert [name for name in returning if not section(functions()[name], "Returns")] == []


def test_the_fronts_and_the_main_methods_have_examples():
    found = public()
    assert [name for name in WITH_EXAMPLES if ">>>" not in section(found[name], "Examples")] == []
