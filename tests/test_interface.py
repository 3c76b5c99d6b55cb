"""What holds across the whole public interface: arguments, docstrings, and how results show themselves."""

import inspect
import re
from collections import defaultdict
from functools import cached_property

import pandas as pd
import pytest
from assays import AXES

import tlsmixed as tm

# docs/reference.md gives the reason for each.
OWN_DEFAULTS = {
    "method": {"means", "contrasts", "slopes", "plot_tdt", "coverage"},
    "calibration": {"coverage"},
    "nsim": {"simulate"},
    "effects": {"simulate", "means", "slopes", "contrasts", "heat_injury"},
    "scale": {"means", "plot_smooth"},
    "along": {"two_stage"},
    "repair": {"tls", "from_formula"},
    "family": {"tls", "tpc"},
    "curve": {"tpc"},
    "kind": {"flextpc"},
    "correlation": {"phylo_covariance", "phylogeny"},
}


def public():
    named = [(name, getattr(module, name)) for module in (tm, tm.priors) for name in module.__all__]
    classes = [each for _, each in named if inspect.isclass(each) and not issubclass(each, Exception)]
    for owner in classes:
        named += [(name, inspect.getattr_static(owner, name)) for name in dir(owner) if name[0] != "_"]
    kinds = (property, cached_property)
    return [(name, each) for name, each in named if inspect.isroutine(each) or isinstance(each, kinds)]


def test_an_argument_has_one_default():
    defaults = defaultdict(set)
    for name, function in public():
        if callable(function) and name != "simulate_tls":  # whose defaults are an example's values
            for each in inspect.signature(function).parameters.values():
                if each.default is not each.empty and name not in OWN_DEFAULTS.get(each.name, ()):
                    defaults[each.name].add(each.default)
    assert {name: values for name, values in defaults.items() if len(values) > 1} == {}
    assert not {"cores", "workers", "random_state", "level", "conf_level", "n_boot"} & defaults.keys()


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_every_result_shows_itself_and_keeps_names_as_text():
    data = pd.concat(tm.simulate_tls(seed=k).assign(f=f) for k, f in enumerate(["0a", "<b>$x$&"]))
    res = tm.tls(f"{AXES}; CTmax ~ f", data, "binomial", time_unit="minutes").fit()
    trace, target = pd.Series([33.0, 35], pd.to_timedelta([0, 1], "h")), "CTmax[f=<b>$x$&]"
    shown = [
        res,
        res.confint_inspect(target),
        res.bootstrap(5, seed=1),
        res.get_prediction(data.set_index("f", drop=False).tail(2)),
        res.heat_injury(trace),
        tm.two_stage(res),
        tm.coverage(res, target, nsim=2, seed=1),
        res.model.sample(draws=20, chains=2, seed=1),
    ]
    for each in shown:
        page = each._repr_html_()
        assert "<table" in page
        assert "&lt;b&gt;" in page
        assert "<b>$" not in page
    for each in (*shown, res.model, res.model.family, res.model.curve, res.model.design, res.fit):
        assert not re.search("object at 0x|array\\(", repr(each))
