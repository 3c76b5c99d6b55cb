"""A result in a file."""

from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.bayes.adapters import storable
from tlsmixed.curves.linear import Linear
from tlsmixed.errors import StorageError
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.likelihood import Likelihood
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.storage import Record

_PEAK = Peak._fields[1:]


def search_record(fit: Fit, options: Record) -> Record:
    """What puts a fit back at its maximum without a search."""
    searched = fit.unrestricted or fit
    params, priors = searched.likelihood.params, options["priors"] and list(map(storable, options["priors"]))
    return {
        "options": options | {"priors": priors, "solver": fit.problem.solver},
        "maxima": [
            {"params": params(x), **dict(zip(_PEAK, rest, strict=True))} for x, *rest in searched.peaks()
        ],
        "integration": {"nagq": searched.nagq, "error": searched.integration_error},
        "effects": searched.blups,
    }


def results_from_format_1(record: Record) -> Record:
    """Then the rule of integration was the one that the options named."""
    kept = {key: value for key, value in record.items() if key != "rescued"}
    return kept | {"integration": {"nagq": record["options"]["nagq"], "error": 0.0}}


def restored(model: FittedModel, params: pd.Series, bse: pd.Series, llf: float, **search: Any) -> Any:
    """The result, worked out again at its estimates. `bse` is in the file only for other programs."""
    results = model._results_at(names=list(params.index), **search)
    # Another version may give an iterative solver other probes.
    if not np.isclose(results.llf, llf, rtol=1e-9, atol=1e-3 + 10 * (results.fit.marginal.noise or 0)):
        raise StorageError(f"its estimates give the log likelihood {results.llf:.4f}, not its own {llf:.4f}.")
    return results


def gives_same_fit(record: Record, fit: Fit) -> bool:
    """Whether a record plainly has a fit's own arrays and estimates, so that it need not be worked out again.

    That can be told for a linear predictor with independent levels, and without priors or robust errors.
    """
    own, other = fit.likelihood, record["model"].likelihood
    is_plain = isinstance(own.curve, Linear) and not (own.problem.has_known_covariance or own.scored)
    if not is_plain or fit.penalty or fit.sandwich or own.design.correlation:
        return False
    ours, theirs = map(_essentials, (own, other))
    if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
        return False
    return np.allclose(other.coordinates(record["params"].to_numpy()), fit.x, rtol=1e-9, atol=1e-9)


def _essentials(likelihood: Likelihood) -> list[Any]:
    """All that decides such a likelihood. One combination of the design's columns stands for them all."""
    problem = likelihood.problem
    arrays = [np.sqrt(np.arange(problem.n_fixed) + np.pi) @ problem.design, problem.lower, problem.upper]
    arrays += [*likelihood.data, *problem.codes, *(term.z for term in problem.terms)]
    return [likelihood.names, likelihood.family.key, likelihood.link.name, *arrays]


def bootstrap_from_format_1(record: Record) -> Record:
    """The engine's coordinates take their units from the start, which for some models has changed since."""
    likelihood = record["results"].fit.likelihood
    refits = record["refits"]
    saved = record["params"].to_numpy()
    if np.allclose(likelihood.params(refits["x"]), saved, rtol=1e-6, atol=1e-9, equal_nan=True):
        return record
    old, new = refits["x"], np.array([likelihood.coordinates(each) for each in saved])
    signless = likelihood.problem.is_theta  # a root's sign is lost in `params`
    before, after = (np.where(signless, np.abs(each), each) for each in (old, new))
    moved = before.std(axis=0) > 0
    ratio = np.divide(after.std(axis=0), before.std(axis=0), out=np.ones(len(moved)), where=moved)
    x = ratio * old + np.where(signless & moved, 0, (after - ratio * before).mean(axis=0))
    derivatives = {
        "gradient": refits["gradient"] / ratio,
        "information": refits["information"] / np.outer(ratio, ratio),
    }
    return record | {"refits": refits | derivatives | {"x": x}}
