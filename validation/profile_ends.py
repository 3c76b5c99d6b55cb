"""Do profiles of performance curves end where they should? Run ``python -m validation.profile_ends FOLDER``.

FOLDER is that of `validation.performance_curves`. Under least squares, an interval is the range of its target
over the curves whose F statistic is below its 95% point. An evolving population of curves searches that set,
without gradients or any of the package's searches. Each curve that it finds beyond an endpoint proves the
interval too short.
"""

import argparse
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import tlsmixed as tm
from tlsmixed.arrays import Floats
from tlsmixed.curves.performance import performance_curves
from tlsmixed.numerics import functions
from validation.performance_curves import OWN, POSITIVE, TEMPERATURES, assays

TARGETS = {
    "Topt": lambda curve, v: curve.optimum(v),
    "breadth": lambda curve, v: curve.breadth(v, None),
}
#: An endpoint is short if a curve lies this many degrees beyond it, plus this share of the interval.
DEGREES, SHARE = 0.05, 0.005
_FIRST, _KEPT, _EXTREME, _CHILDREN = 30_000, 300, 25, 600


class Curves:
    """Curves as rows of parameters on their link scales. Any factor of the whole curve is at its best."""

    def __init__(self, result: tm.Results, temp: Floats, rate: Floats) -> None:
        self.curve, self.fixed, self.temp, self.rate = result.model.curve, result.model.fixed, temp, rate
        free = [each for each in self.curve.parameters if each.name not in self.fixed]
        self.factor = {each.name: 1.0 for each in free if each.name in ("rmax", "r20")}
        self.shape = [each for each in free if each.name not in self.factor]
        self.estimate = np.array([result.params[f"{each.linked}.Intercept"] for each in self.shape])
        self.least, df = ((rate - result.predict().to_numpy()) ** 2).sum(), len(rate) - len(free)
        self.most = self.least * (1 + stats.f.ppf(0.95, 1, df) / df)

    def values(self, rows: Floats) -> dict[str, Floats]:
        own = {each.name: each.link.inverse(rows[:, k]) for k, each in enumerate(self.shape)}
        return own | self.fixed | self.factor

    def squares(self, rows: Floats) -> Floats:
        v = {name: np.asarray(each)[..., None] for name, each in self.values(rows).items()}
        mean = self.curve.mean(functions, v | {"temp": self.temp})
        if self.factor:
            mean /= mean.max(axis=1, keepdims=True)
            mean *= ((mean @ self.rate).clip(0) / (mean**2).sum(axis=1))[:, None]
        is_sane = (np.abs(rows) < [3e4 if each.name == each.linked else 25 for each in self.shape]).all(
            axis=1
        )
        return np.where(is_sane, np.nan_to_num(((mean - self.rate) ** 2).sum(axis=1), nan=np.inf), np.inf)

    def drawn(self, rng: np.random.Generator) -> Floats:
        ranges, columns = POSITIVE | OWN.get(self.curve.name, {}), []
        shares = TEMPERATURES | ({"b": (-1, 1)} if self.curve.name == "rezende" else {})
        for each in self.shape:
            if each.name in shares:
                ends = self.temp.min() + np.ptp(self.temp) * np.array(shares[each.name])
            else:
                ends = each.link.forward(np.array(ranges.get(each.name, (-2, 0)), float))
                ends += np.ptp(ends) * np.array([-0.4, 0.4])
            columns.append(rng.uniform(*ends, _FIRST))
        return np.vstack([self.estimate, np.column_stack(columns)])


@np.errstate(all="ignore")
def searched_range(result: tm.Results, temp: Floats, rate: Floats, target: str, rounds: int = 250) -> Floats:
    """The least and the greatest value of a target among the curves found within the cutoff.

    The extreme curves survive each round, and so does the best one in each niche: a range of the target, and
    the assay temperatures between which each of the curve's own lies.
    """
    curves, rng, knots = Curves(result, temp, rate), np.random.default_rng(0), np.unique(temp)
    rows, room = curves.drawn(rng), curves.most - curves.least
    spread, rows = rows[1:].std(axis=0), rows[np.argsort(curves.squares(rows))[: 10 * _KEPT]]
    squares, values = curves.squares(rows), TARGETS[target](curves.curve, curves.values(rows))
    centre = np.nanmedian(values)
    for _ in range(rounds):
        squares = np.where(np.isfinite(values), squares, np.inf)
        niche = np.floor(12 * np.arcsinh(8 * (values - centre) / np.ptp(temp)))
        for name, each in curves.values(rows).items():
            niche = (
                40 * niche + np.searchsorted(knots, each) if name in ("Tmin", "Tmax", "Th", "Tl") else niche
            )
        order = np.argsort(squares)[: np.isfinite(squares).sum()]
        best = order[np.sort(np.unique(niche[order], return_index=True)[1])[:_KEPT]]
        inside = np.flatnonzero(squares <= curves.most)
        inside = inside[np.argsort(values[inside])]
        kept = np.union1d(best, np.r_[inside[:_EXTREME], inside[-_EXTREME:]])
        kept = kept[np.argsort(values[kept])]
        rows, squares, values = rows[kept], squares[kept], values[kept]

        chances = np.exp(-(squares - curves.most).clip(0) / room) + 0.01
        parent = rng.choice(len(rows), _CHILDREN, p=chances / chances.sum())
        first, second = (parent + rng.integers(-12, 13, (2, _CHILDREN))).clip(0, len(rows) - 1)
        second, size = np.where(rng.random(_CHILDREN) < 0.5, parent, second), (_CHILDREN, len(spread))
        noise = (
            rng.normal(0, spread, size) * 10 ** rng.uniform(-4, 0, (_CHILDREN, 1)) * (rng.random(size) < 0.6)
        )
        children = rows[parent] + rng.normal(0, 0.7, (_CHILDREN, 1)) * (rows[first] - rows[second]) + noise
        own = curves.squares(children)
        children, own = children[own < curves.most + 6 * room], own[own < curves.most + 6 * room]
        rows, squares = np.r_[rows, children], np.r_[squares, own]
        values = np.r_[values, TARGETS[target](curves.curve, curves.values(children))]
    values = values[squares <= curves.most]
    return np.array([np.nanmin(values), np.nanmax(values)]) if len(values) else np.full(2, np.nan)


def one_profile(curve: str, data: pd.DataFrame, target: str) -> dict[str, float]:
    result = tm.tpc("rate ~ temp(temp)", data, curve=curve).fit_quietly()
    with warnings.catch_warnings(action="ignore"):
        row = result.confint(target).iloc[0]
    found = searched_range(result, data["temp"].to_numpy(), data["rate"].to_numpy(), target)
    miss = np.fmax(np.fmax(row["lower"] - found[0], found[1] - row["upper"]), 0)
    return {
        "failed": "failed" in (row["lower_status"], row["upper_status"]),
        "short": miss > DEGREES + SHARE * np.ptp(found),
        "miss": miss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", choices=list(TARGETS), default="Topt")
    parser.add_argument("--only", default="", metavar="REGEX", help="curves such as '^briere'")
    parser.add_argument("--every", type=int, default=1, help="take one assay in so many")
    options = parser.parse_args()
    for curve in (each for each in performance_curves() if re.search(options.only, each)):
        chosen = dict(list(assays(options.folder))[:: options.every])
        runs = pd.DataFrame([one_profile(curve, data, options.target) for data in chosen.values()], [*chosen])
        short = runs.loc[runs["short"], "miss"].round(2).to_dict()
        print(f"{curve}: {len(runs)} intervals, {runs['failed'].sum()} failed, short by {short}", flush=True)


if __name__ == "__main__":
    main()
