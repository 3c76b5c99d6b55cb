"""The summary of a fit, as a statsmodels Summary. Import this module late: statsmodels is slow to load."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary2

from tlsmixed.errors import Diagnostic
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.components import summary_interval
from tlsmixed.intervals.own_levels import with_predictions
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.smooths import smooth_table
from tlsmixed.targets.catalogue import Catalogue

_HTML = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "$": "<span>$</span>"}
_LATEX = (
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
_MOST_NATURAL_ROWS = 60


class Summary(summary2.Summary):
    """A Summary in which the user's text stays text in HTML and LaTeX."""

    def _escaped(self, escapes: Mapping[str, str], render: Callable[[Any], str]) -> str:
        # Special characters pass through statsmodels, which escapes only some, as private-use stand-ins.
        hide = {ord(character): 0x10FF00 + k for k, character in enumerate(escapes)}

        def hidden(text: Any) -> str:
            return str(text).translate(hide)

        plain = summary2.Summary()
        plain.add_title(self.title)
        for table, settings in zip(self.tables, self.settings, strict=True):
            plain.add_df(table.map(hidden).rename(index=hidden, columns=hidden), **settings)
        for text in self.extra_txt:
            plain.add_text(hidden(text))
        return render(plain).translate(dict(zip(hide.values(), escapes.values(), strict=True)))

    def as_html(self) -> str:
        return self._escaped(_HTML, summary2.Summary.as_html)

    def as_latex(self, label: str = "") -> str:
        return self._escaped(_LATEX, lambda summary: summary2.Summary.as_latex(summary, label))


def _number(value: float) -> str:
    """At least three significant digits, and all those before the point."""
    if np.isnan(value):
        return ""
    if 1e7 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.4f}" if value == 0 or 1e-2 <= abs(value) < 1e7 else f"{value:.3e}"


def _df(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f}"


def summarise(
    model: FittedModel,
    fit: Fit,
    catalogue: Catalogue,
    params: pd.DataFrame,
    priors: pd.DataFrame | None,
    criteria: Mapping[str, str],
    diagnostics: Sequence[Diagnostic],
    alpha: float,
) -> Summary:
    """Lay a fit out. `params` has the `estimate`, `std_error`, `df`, `t`, `pvalue`, `lower` and `upper`."""
    summary, limits = Summary(), _limit_names(alpha)
    summary.add_title(model.title + ", penalised" * bool(fit.penalty))
    summary.add_dict({f"{key}:": value for key, value in _facts(model, fit, criteria).items()})
    tables = [
        _natural(fit, catalogue, alpha),
        _coefficients(params.iloc[: len(model.exog_names)], fit.calibration, limits),
        _components(model, fit, params, limits),
        _smooths(fit),
    ]
    for table in tables if priors is None else [*tables, _priors(priors)]:
        if len(table):
            summary.add_df(table)
    for line in [
        *_notes(model, fit, catalogue),
        *(f"* {each.message} {each.action}" for each in diagnostics),
    ]:
        summary.add_text(line)
    return summary


def _facts(model: FittedModel, fit: Fit, criteria: Mapping[str, str]) -> dict[str, str]:
    method = "penalised " * bool(fit.penalty) + ("REML" if fit.reml else "ML")
    if fit.marginal.rule_name:
        method += f", {fit.marginal.rule_name}"
    return {"Response": model.endog_names} | model._description() | {
        "Method": method,
        **({} if fit.marginal.noise is None else {"Solver": "iterative"}),
        "Calibration": fit.calibration,
        **({"Covariance": "cluster-robust"} if fit.sandwich else {}),
        "Observations": f"{model.nobs:,}",
        "Rows dropped": f"{sum(model.design.dropped.values()):,}",
        **criteria,
        "Converged": "yes" if fit.optimum.converged else "NO",
    }  # fmt: skip


def _limit_names(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _natural(fit: Fit, catalogue: Catalogue, alpha: float) -> pd.DataFrame:
    likelihood, repeated = fit.likelihood, set()
    if all(each.linked == each.name for each in likelihood.curve.parameters):  # no link is left to undo
        own = (likelihood.predictors[each.name] for each in likelihood.curve.parameters)
        repeated = {each.parameter.name for each in own if each.names and each.design.constant}
    listed = catalogue.summary_targets()
    targets = [each for each in listed if not (each.in_params or each.label in repeated)][:_MOST_NATURAL_ROWS]
    rows = []
    intervals = with_predictions(
        fit,
        targets,
        [alpha] * len(targets),
        lambda own, _: [summary_interval(fit, each, alpha) for each in own],
    )
    for row in intervals:
        limits = ["held", ""] if row.lower_status == "fixed" else [_number(row.lower), _number(row.upper)]
        rows.append([_number(row.estimate), *limits, _df(row.df)])
    return pd.DataFrame(rows, [target.label for target in targets], ["Estimate", *_limit_names(alpha), "df"])


def _coefficients(params: pd.DataFrame, calibration: str, limits: list[str]) -> pd.DataFrame:
    letter = "z" if calibration == "none" else "t"
    columns = {
        "Coef.": params["estimate"].map(_number),
        "Std.Err.": params["std_error"].map(_number),
        "df": params["df"].map(_df),
        letter: params["t"].map(lambda value: "" if np.isnan(value) else f"{value:.2f}"),
        f"P>|{letter}|": params["pvalue"].map(
            lambda p: "" if np.isnan(p) else f"{p:.4f}" if p >= 5e-5 else "<0.0001"
        ),
        limits[0]: params["lower"].map(_number),
        limits[1]: params["upper"].map(_number),
    }
    return pd.DataFrame(columns).drop(columns=["df"] if letter == "z" else [])


def _components(model: FittedModel, fit: Fit, params: pd.DataFrame, limits: list[str]) -> pd.DataFrame:
    likelihood = fit.likelihood
    levels = {
        name: f"{b.design.n_observed:,}"
        for b in likelihood.blocks
        if not b.design.term.is_smooth
        for name in b.structure.sd_names + b.structure.names
    }
    numbers = params[["estimate", "std_error", "lower", "upper"]]
    rows = {
        name: [*map(_number, numbers.loc[name]), levels.get(name, "")]
        for name in likelihood.names[len(likelihood.coefficient_names) :]
    }
    for name, value in model.fixed.items():
        if name not in likelihood.parameters or likelihood.parameters[name].spread:
            rows[name] = [_number(value), "held", "", "", levels.get(name, "")]
    table = pd.DataFrame(rows, ["Estimate", "Std.Err.", *limits, "Groups"]).T
    return table if levels else table.drop(columns="Groups")


def _smooths(fit: Fit) -> pd.DataFrame:
    table = smooth_table(fit)
    shown = {
        "Effective df of the smooth": table["edf"].map("{:.2f}".format),
        "At most": table["max_df"].map(str),
    }
    return pd.DataFrame(shown)


def _priors(priors: pd.DataFrame) -> pd.DataFrame:
    table = priors.rename_axis(None)
    shares = table["share"].map(lambda share: "" if np.isnan(share) else f"{share:.0%}")
    return table.assign(share=shares).set_axis(["Prior", "Share of information"], axis=1)


def _notes(model: FittedModel, fit: Fit, catalogue: Catalogue) -> list[str]:
    design = model.design
    follows = fit.calibration == "auto" and not fit.likelihood.problem.is_mean.all()
    variances = ", but those of variances follow the profile" * follows
    robust = "robust " * bool(fit.sandwich)
    notes = [
        f"Formula: {model.formula}",
        f"Limits are Wald limits{variances}; confint() gives {robust}profile intervals.",
    ]
    if fit.sandwich:
        name, count = fit.sandwich.clusters.name, len(fit.sandwich.clusters.levels)
        kind = "CR2" if fit.calibration == "auto" else "CR1"
        notes.append(f"Errors, tests and limits are cluster-robust ({kind}), by {count:,} levels of {name}.")
    if fit.penalty:
        notes.append(
            "Estimates and limits come from the penalised likelihood, and so rest on the priors too."
        )
    numeric = [v.name for v in catalogue.settings.variables(catalogue.natural_names) if v.levels is None]
    if numeric:
        notes.append(f"Natural-scale parameters are at the mean of {', '.join(numeric)}.")
    if design.smooths:
        notes.append(
            "The coefficients of a smooth's covariate, and their tests, are those of its straight part."
        )
    if design.dropped:
        notes.append(
            "Rows dropped: "
            + ", ".join(f"{count:,} for {why}" for why, count in design.dropped.items())
            + "."
        )
    return notes
