"""Size and power of the default tests in zero-inflated and hurdle models, beside the uncalibrated tests'.

The designs are simulated surveys of several species at each site, half of the sites disturbed. Species and
disturbance act on both the mean and the zeros, which leaves the zero model weakly determined. Each tested
term is absent in half of the data sets. The disturbance, which is large, is tested against its true value.
Run as ``python -m validation.zero_models``.
"""

import argparse
import re
import sys
import warnings
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

import tlsmixed as tm

MEANS = np.array([1.4, 0.7, 1.0, 0.4, 1.3, 0.8, -0.1])  # of each species, on the log scale
ZEROS = np.array([-2.5, -3.5, -2.5, -0.6, -2.2, -1.6, -0.5])  # and on the logit scale
DISTURBANCE = -1.4  # its effect on the mean


@dataclass(frozen=True)
class Survey:
    family: str
    sites: int
    species: int = 7
    visits: int = 4
    sd: float = 0.4  # between sites, in the mean; without it the model has no random term
    zero_sd: float = 0.0

    @property
    def name(self) -> str:
        random = "no random term" if not self.sd else "sites in both parts" if self.zero_sd else "sites"
        return f"{self.family}, {self.sites} x {self.species * self.visits} rows, {random}"

    @property
    def share(self) -> str:
        return "hu" if self.family.startswith("hurdle") else "zi"

    @property
    def terms(self) -> dict[str, str]:
        labels = {"x": "within sites", "w": "between sites", "visit": "factor"}
        return labels | {f"{self.share}.x": "zeros, within", f"{self.share}.w": "zeros, between"}

    def data(self, rng: np.random.Generator, effect: float) -> pd.DataFrame:
        """With `effect` 1, each tested term lies two to three standard errors from zero."""
        site, species, visit = np.indices((self.sites, self.species, self.visits)).reshape(3, -1)
        x, w = rng.normal(size=len(site)), rng.normal(size=self.sites)[site]
        within, disturbed = effect / np.sqrt(len(site)), site % 2
        between = np.hypot(4 * within, 2.5 * effect * self.sd / np.sqrt(self.sites))
        eta = MEANS[species] + DISTURBANCE * disturbed + self.sd * rng.normal(size=self.sites)[site]
        mean = np.exp(eta + within * (3.5 * x + 10 * (visit == 0)) + between * w)
        logit = ZEROS[species] + 2.5 * disturbed + self.zero_sd * rng.normal(size=self.sites)[site]
        mixed = mean * rng.gamma(1.5, 1 / 1.5, len(site))
        y = {
            "zero_inflated_poisson": rng.poisson(mean),
            "zero_inflated_negative_binomial": rng.poisson(mixed),
            "hurdle_gamma": mixed,
            "hurdle_lognormal": rng.lognormal(np.log(mean)),
        }[self.family] * (rng.random(len(site)) > special.expit(logit + 10 * within * (x + w)))
        factors = {"species": species.astype(str), "visit": visit.astype(str)}
        return pd.DataFrame({"y": y, "x": x, "w": w, "site": site, "disturbed": disturbed} | factors)

    def fit(self, data: pd.DataFrame, nagq: int | str) -> tm.Results:
        shared, site = "species + disturbed + x + w", " + (1 | site)"
        formula = f"y ~ {shared} + visit{site * bool(self.sd)}; {self.share} ~ {shared}"
        return tm.glmm(formula + site * bool(self.zero_sd), data, self.family).fit_quietly(nagq=nagq)


SURVEYS = [
    Survey("zero_inflated_negative_binomial", 23),
    Survey("zero_inflated_negative_binomial", 23, sd=0),
    Survey("zero_inflated_negative_binomial", 8, species=4),
    Survey("zero_inflated_poisson", 23),
    Survey("zero_inflated_poisson", 10, species=3, zero_sd=0.7),
    Survey("hurdle_gamma", 23),
    Survey("hurdle_gamma", 6, species=3, sd=0),
    Survey("hurdle_lognormal", 10, species=3, zero_sd=0.7),
]


def wald_rejections(survey: Survey, results: tm.Results) -> pd.Series:
    """Which tests reject at 5%. One that is not available does not."""
    p, names = results.pvalues, results.model.exog_names
    p["visit"] = results.f_test(np.eye(len(names))[[name.startswith("visit") for name in names]]).pvalue
    lower, upper = results.confint("disturbed", method="wald").iloc[0][["lower", "upper"]]
    found = p[list(survey.terms)].rename(survey.terms) < 0.05
    found["large, missed"] = lower > DISTURBANCE or upper < DISTURBANCE
    return found


def profile_rejections(survey: Survey, results: tm.Results) -> pd.Series:
    """Which profile intervals of the zero model's terms exclude zero."""
    limits = results.confint([name for name in survey.terms if "." in name]).rename(survey.terms)
    return (limits["lower"] > 0) | (limits["upper"] < 0)


def rejections(survey: Survey, results: tm.Results, profile: bool) -> pd.DataFrame:
    """By term and calibration."""
    plain = replace(results, fit=results.fit.calibrated("none"))
    test = profile_rejections if profile else wald_rejections
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tm.IdentificationWarning)
        return pd.DataFrame({"default": test(survey, results), "none": test(survey, plain)})


def judged(size: pd.DataFrame, power: pd.DataFrame, nsim: int) -> pd.DataFrame:
    """A size or a loss of power passes if it is at most two Monte Carlo errors above 0.05."""
    most = 0.05 + 2 * np.sqrt(0.05 * 0.95 / nsim)
    kept = size <= most
    weak = kept["none"] & (power["none"] - power["default"] > most) & (size.index != "large, missed")
    verdict = np.select([~kept["default"], weak], ["SIZE", "POWER"], "ok")
    return pd.concat(
        {"size": size, "power": power, "verdict": pd.DataFrame({"": verdict}, size.index)}, axis=1
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m validation.zero_models", description=__doc__)
    parser.add_argument("--nsim", type=int, default=400, help="data sets for each size, and for each power")
    parser.add_argument("--only", default="", metavar="REGEX", help="designs such as '^hurdle'")
    parser.add_argument(
        "--profile", action="store_true", help="test the zero model's terms by their profiles"
    )
    parser.add_argument("--nagq", type=int, help="a number of nodes, in place of the default rule")
    options, verdicts = parser.parse_args(), []
    for survey in (each for each in SURVEYS if re.search(options.only, each.name)):
        rng = np.random.default_rng(zlib.crc32(survey.name.encode()))
        fits = (
            (survey.fit(survey.data(rng, effect), options.nagq or "auto") for _ in range(options.nsim))
            for effect in (0, 1)
        )
        size, power = (
            sum(rejections(survey, fit, options.profile) for fit in each) / options.nsim for each in fits
        )
        table = judged(size, power, options.nsim)
        verdicts += list(table["verdict"])
        print(survey.name, table.to_string(float_format="{:.3f}".format), sep="\n", end="\n\n", flush=True)
    print(f"{verdicts.count('ok')} of {len(verdicts)} tests keep their size and their power.")
    return int(set(verdicts) != {"ok"})


if __name__ == "__main__":
    sys.exit(main())
