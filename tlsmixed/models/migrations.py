"""What a record of format 1 needs, to describe today the model that was fitted then."""

import numpy as np

from tlsmixed.formula.version_1 import TenthPower, with_intercepts_kept
from tlsmixed.storage import Record, migration


@migration("glmm", "nlmm", "tls", "tpc", to=2)
def _beta_moved_all_values(record: Record) -> Record:
    return record | {"clips_all": True}


@migration("glmm", "nlmm", "tls", "tpc", to=2)
def _exp10_was_a_power(record: Record) -> Record:
    return record | {"variables": {"exp10": TenthPower()} | record["variables"]}


@migration("nlmm", "tls", "tpc", to=2)
def _parts_kept_their_intercepts(record: Record) -> Record:
    return record | {"formula": with_intercepts_kept(record["formula"], has_mean=False)}


@migration("glmm", to=2)
def _mean_kept_its_intercept(record: Record) -> Record:
    return record | {"formula": with_intercepts_kept(record["formula"], has_mean=True)}


@migration("bootstrap", to=2)
def _refits_in_other_units(record: Record) -> Record:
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
    slopes = {
        "gradient": refits["gradient"] / ratio,
        "information": refits["information"] / np.outer(ratio, ratio),
    }
    return record | {"refits": refits | slopes | {"x": x}}
