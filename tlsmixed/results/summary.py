"""The summary of a fit, as a statsmodels Summary. Import this module late: statsmodels is slow to load."""

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.iolib import summary2

from tlsmixed.intervals.components import quick_interval

if TYPE_CHECKING:
    from tlsmixed.results.results import Results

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

        stand_in = copy.copy(self)
        stand_in.tables = [table.map(hidden).rename(index=hidden, columns=hidden) for table in self.tables]
        stand_in.extra_txt = [hidden(text) for text in self.extra_txt]
        return render(stand_in).translate(dict(zip(hide.values(), escapes.values(), strict=True)))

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


def summarise(results: "Results", alpha: float) -> Summary:
    summary = Summary()
    summary.add_title(results.model.title + ", penalised" * results.penalised)
    summary.add_dict({f"{key}:": value for key, value in _facts(results).items()})
    limits = results.conf_int(alpha).set_axis(_limit_names(alpha), axis=1)
    tables = [_natural(results, alpha), _coefficients(results, limits), _components(results, limits)]
    for table in [*tables, _priors(results)] if results.penalised else tables:
        if len(table):
            summary.add_df(table)
    for line in _notes(results):
        summary.add_text(line)
    return summary


def _facts(results: "Results") -> dict[str, str]:
    fit, model = results.fit, results.model
    method = "penalised " * results.penalised + ("REML" if fit.reml else "ML")
    criteria = (
        {"Penalised objective": f"{results.penalised_llf:.3f}"}
        if results.penalised
        else {"AIC": f"{results.aic:.2f}", "BIC": f"{results.bic:.2f}"}
    )
    if fit.marginal.rule_name:
        method += f", {fit.marginal.rule_name}"
    return {"Response": model.endog_names} | model.description() | {
        "Method": method,
        "Calibration": fit.calibration,
        "Observations": f"{results.nobs:,}",
        "Rows dropped": f"{sum(model.design.dropped.values()):,}",
        "Log-likelihood": f"{results.llf:.3f}",
        **criteria,
        "Converged": "yes" if results.converged else "NO",
    }  # fmt: skip


def _limit_names(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _natural(results: "Results", alpha: float) -> pd.DataFrame:
    likelihood, repeated = results.fit.likelihood, set()
    if all(each.linked == each.name for each in likelihood.curve.parameters):  # no link is left to undo
        own = (likelihood.predictors[each.name] for each in likelihood.curve.parameters)
        repeated = {each.parameter.name for each in own if each.names and each.design.constant}
    listed = results.catalogue.listed()
    targets = [each for each in listed if not (each.direct or each.label in repeated)][:_MOST_NATURAL_ROWS]
    rows = []
    for target in targets:
        row = quick_interval(results.fit, target, alpha)
        limits = ["held", ""] if row.lower_status == "fixed" else [_number(row.lower), _number(row.upper)]
        rows.append([_number(row.estimate), *limits, _df(row.df)])
    return pd.DataFrame(rows, [target.label for target in targets], ["Estimate", *_limit_names(alpha), "df"])


def _coefficients(results: "Results", limits: pd.DataFrame) -> pd.DataFrame:
    names = results.model.exog_names
    letter = "z" if results.fit.calibration == "none" else "t"
    columns = {
        "Coef.": results.params.map(_number),
        "Std.Err.": results.bse.map(_number),
        "df": results.dfs.map(_df),
        letter: results.tvalues.map(lambda value: "" if np.isnan(value) else f"{value:.2f}"),
        f"P>|{letter}|": results.pvalues.map(
            lambda p: "" if np.isnan(p) else f"{p:.4f}" if p >= 5e-5 else "<0.0001"
        ),
    } | {name: limits[name].map(_number) for name in limits}
    return pd.DataFrame(columns).loc[names].drop(columns=["df"] if letter == "z" else [])


def _components(results: "Results", limits: pd.DataFrame) -> pd.DataFrame:
    likelihood = results.fit.likelihood
    levels = {
        name: f"{b.design.n_levels:,}"
        for b in likelihood.blocks
        for name in b.structure.sd_names + b.structure.names
    }
    rows = {
        name: [
            *map(_number, (results.params[name], results.bse[name], *limits.loc[name])),
            levels.get(name, ""),
        ]
        for name in likelihood.names[len(likelihood.coefficient_names) :]
    }
    for name, value in results.model.fixed.items():
        if name not in likelihood.parameters or likelihood.parameters[name].spread:
            rows[name] = [_number(value), "held", "", "", levels.get(name, "")]
    table = pd.DataFrame(rows, ["Estimate", "Std.Err.", *limits, "Groups"]).T
    return table if levels else table.drop(columns="Groups")


def _priors(results: "Results") -> pd.DataFrame:
    table = results.priors.rename_axis(None)
    shares = table["share"].map(lambda share: "" if np.isnan(share) else f"{share:.0%}")
    return table.assign(share=shares).set_axis(["Prior", "Share of information"], axis=1)


def _notes(results: "Results") -> list[str]:
    design = results.model.design
    follows = results.fit.calibration == "auto" and not results.fit.likelihood.problem.is_mean.all()
    variances = ", but those of variances follow the profile" * follows
    notes = [
        f"Formula: {results.model.formula}",
        f"Limits are Wald limits{variances}; confint() gives profile intervals.",
    ]
    if results.penalised:
        notes.append(
            "Estimates and limits come from the penalised likelihood, and so rest on the priors too."
        )
    numeric = [
        v.name
        for v in results.catalogue.settings.variables(results.catalogue.natural_names)
        if v.levels is None
    ]
    if numeric:
        notes.append(f"Natural-scale parameters are at the mean of {', '.join(numeric)}.")
    if design.dropped:
        notes.append(
            "Rows dropped: "
            + ", ".join(f"{count:,} for {why}" for why, count in design.dropped.items())
            + "."
        )
    return notes + [f"* {concern.message} {concern.action}" for concern in results.concerns]
