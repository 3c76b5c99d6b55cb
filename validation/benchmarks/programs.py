"""How tlsmixed and each Python peer are called. Each imports its package only when it is the one timed."""

import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .records import OURS, Job


@dataclass(frozen=True)
class Task:
    """``run(prepare())`` is the work, of which only ``run`` is timed. ``answer`` reads what it returned."""

    run: Callable[[Any], Any]
    answer: Callable[[Any], dict[str, Any]] = lambda _: {}
    prepare: Callable[[], Any] = lambda: None


def ours(job: Job, frame: pd.DataFrame) -> Task:
    if job.work in ("readme", "ten_kinds"):
        command = [sys.executable, "-m", f"{__package__}.first_runs", job.work]
        return Task(lambda _: subprocess.run(command, check=True))

    import tlsmixed as tm

    options: dict[str, Any] = {"tref": job.tref} if job.entry == "tls" else {}

    def fit(_: None = None) -> Any:
        if "cov=A" in job.formula:
            A = tm.phylogeny(frame.attrs["tree"]) if frame.attrs else tm.pedigree(frame)
            options["context"] = {"A": A}
        model = getattr(tm, job.entry)(job.formula, frame, family=job.family, **options)
        result = model.fit(job.nagq, reml=job.reml, calibration=job.calibration)
        _ = result.bse
        return result

    def endpoints(table: pd.DataFrame) -> dict[str, Any]:
        return {"endpoints": table[["lower", "upper"]].to_numpy(float).tolist()}

    if job.work == "profile":
        return Task(lambda result: result.confint(job.targets), endpoints, fit)
    if job.work == "sample":
        return Task(lambda result: result.model.sample(seed=1), prepare=fit)
    if job.work == "bootstrap":
        return Task(lambda result: result.bootstrap(job.nboot, seed=1), lambda _: {"llf": fit().llf}, fit)
    return Task(fit, lambda result: {"llf": result.llf})


def rust_glmm(job: Job, frame: pd.DataFrame) -> Task:
    import glmm

    # Satterthwaite's degrees of freedom are not part of the work, so the peer is spared them.
    options = (
        {"reml": job.reml, "satterthwaite": False} if job.family == "gaussian" else {"nagq": job.peer_nodes}
    )
    return Task(
        lambda _: glmm.fit(frame, job.formula, job.family, **options), lambda fit: {"llf": fit.loglik}
    )


def gpboost(job: Job, frame: pd.DataFrame) -> Task:
    from gpboost import GPModel

    response, _, right = job.formula.partition(" ~ ")
    groups, covariates = re.findall(r"\(1 \| (\w+)\)", right), right.partition(" + (")[0].split(" + ")
    likelihood = {"gaussian": "gaussian", "binomial": "bernoulli_logit"}[job.family]

    def fit(_: None) -> Any:
        codes = np.column_stack([frame[name].cat.codes for name in groups])
        model = GPModel(group_data=codes, likelihood=likelihood)
        model.fit(frame[response].to_numpy(float), np.column_stack([np.ones(len(frame)), frame[covariates]]))
        model.get_coef(std_err=True)
        return model

    return Task(fit, lambda model: {"llf": -model.get_current_neg_log_likelihood(), "is_stochastic": True})


def mixedlm(job: Job, frame: pd.DataFrame) -> Task:
    import statsmodels.formula.api as smf

    parts = re.fullmatch(r"([^|]+) \+ \(([^|]+) \| (\w+)\)", job.formula)
    if parts is None:
        raise ValueError(f"MixedLM needs a formula that ends in its only random term, not {job.formula!r}")
    fixed, random, group = parts.groups()

    def fit(_: None) -> Any:
        result = smf.mixedlm(fixed, frame, groups=group, re_formula=random).fit(reml=job.reml)
        _ = result.bse
        return result

    return Task(fit, lambda result: {"llf": result.llf})


PYTHON_PROGRAMS = {OURS: ours, "glmm": rust_glmm, "gpboost": gpboost, "statsmodels": mixedlm}
