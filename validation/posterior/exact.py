"""Posteriors that are known exactly: a regression under flat priors, and a mixed model on a grid."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats

import tlsmixed as tm
from tlsmixed.priors import Fixed, Flat, HalfNormal

COEFFICIENTS = ["Intercept", "Days"]
SCALES = {"sd(Intercept|Subject)": 50, "sd(Days|Subject)": 10, "sigma": 50}


def regression(data: pd.DataFrame, draws: int) -> pd.DataFrame:
    """Credible and prediction limits for `growth ~ tannin`, beside those of least squares."""
    flat = dict.fromkeys(["Intercept", "tannin", "log_sigma"], Flat())
    posterior = tm.glmm("growth ~ tannin", data).sample(flat, draws=draws, seed=1)
    ols, new = smf.ols("growth ~ tannin", data).fit(), pd.DataFrame({"tannin": [0, 4, 8]})
    ours, theirs = posterior.get_prediction(new).summary_frame(), ols.get_prediction(new).summary_frame()
    limits = np.vstack(
        [
            posterior.summary(["Intercept", "tannin"])[["lower", "upper"]],
            ours[["credible_lower", "credible_upper"]],
            ours[["prediction_lower", "prediction_upper"]],
        ]
    )
    classical = np.vstack([ols.conf_int(), theirs.filter(like="mean_ci"), theirs.filter(like="obs_ci")])
    names = [
        "Intercept",
        "tannin",
        *(f"{what} at {x}" for what in ("mean", "new response") for x in new["tannin"]),
    ]
    table = pd.DataFrame(np.hstack([limits, classical]), names, ["lower", "upper", "ols_lower", "ols_upper"])
    table["gap_in_widths"] = np.abs(limits - classical).max(axis=1) / np.ptp(classical, axis=1)
    return table


def on_a_grid(data: pd.DataFrame) -> pd.DataFrame:
    """The posterior of sleepstudy's three SDs, with everything else integrated out exactly."""
    y = data.pivot(index="Subject", columns="Days", values="Reaction")
    z, y = np.column_stack([np.ones(y.shape[1]), y.columns]), y.to_numpy()
    own = np.linalg.lstsq(z, y.T)[0]  # each subject's line, which is normal around the common one
    residual, (count, days) = ((y.T - z @ own) ** 2).sum(), y.shape
    axes = np.linspace(0.25, 90.25, 121), np.linspace(1.5, 18, 111), np.linspace(18, 36, 61)
    sds = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    between = sds[:, :2, None] ** 2 * np.eye(2) + sds[:, 2, None, None] ** 2 * np.linalg.inv(z.T @ z)
    height = (
        -(count - 1)
        / 2
        * (np.linalg.slogdet(between)[1] + (np.linalg.inv(between) * np.cov(own)).sum((1, 2)))
    )
    height += -count * (days - 2) * np.log(sds[:, 2]) - residual / (2 * sds[:, 2] ** 2)
    height += stats.halfnorm.logpdf(sds, scale=list(SCALES.values())).sum(axis=1)
    weights = np.exp(height - height.max()) / np.exp(height - height.max()).sum()
    means = [*own.mean(axis=1), *weights @ sds]
    variances = [*weights @ between[:, [0, 1], [0, 1]] / count, *weights @ (sds - means[2:]) ** 2]
    return pd.DataFrame({"grid_mean": means, "grid_sd": np.sqrt(variances)}, [*COEFFICIENTS, *SCALES])


def mixed_model(data: pd.DataFrame, draws: int) -> pd.DataFrame:
    """The sampler beside the grid, and how much sampling the SDs widens the coefficients' intervals."""
    model, flat = (
        tm.glmm("Reaction ~ Days + (1 + Days || Subject)", data),
        dict.fromkeys(COEFFICIENTS, Flat()),
    )
    sampled = model.sample(flat | {name: HalfNormal(sd) for name, sd in SCALES.items()}, draws=draws, seed=1)
    estimates = sampled.reference.params
    fixed = model.sample(flat | {name: Fixed(estimates[name]) for name in SCALES}, draws=5 * draws, seed=1)
    table = on_a_grid(data).join(sampled.summary()[["mean", "sd"]])
    table["gap_in_sd"] = (table["mean"] - table["grid_mean"]) / table["grid_sd"]
    return table.join(tm.side_by_side(fixed, sampled, COEFFICIENTS)["change"]["width_ratio"])
