"""``python -m validation.model_checks [DATA SETS] [WORDS ...]`` runs the designs with any of the words."""

import sys
from collections import Counter

import numpy as np
import pandas as pd

import tlsmixed as tm

from .designs import AXES, RIGHT, WRONG


def raised(results):
    return [each.code for each in results.concerns if each.category is tm.MisfitWarning]


def fits(draw, count):
    for rng in np.random.default_rng(15).spawn(count):
        try:
            yield draw(rng).fit_quietly()
        except tm.DataError:  # such as a small data set that holds nothing but zeros
            continue


def rates(draw, count):
    """The share of fits that raise any check's diagnostic, and the count of each."""
    codes = [raised(results) for results in fits(draw, count)]
    each = Counter(code for found in codes for code in found)
    return {"fits": len(codes), "raised": np.mean([bool(found) for found in codes]), "checks": dict(each)}


def coverage_of_z(count):
    """Before and after following the action of `omitted_effect`, wherever it is raised."""
    rows = []
    for results in fits(WRONG["omitted_effect: z varies, SD 0.1"], count):
        mended = results
        if "omitted_effect" in raised(results):
            action = results.check().set_index("check").loc["omitted_effect", "action"]
            mended = tm.tls(f"{AXES}; {action}", results.model.design.frame, tref=60).fit_quietly()
        limits = (each.confint("z").iloc[0] for each in (results, mended))
        rows.append([each["lower"] < 4 < each["upper"] for each in limits])
    return pd.DataFrame(rows, columns=["as first fitted", "after the action"]).mean()


if __name__ == "__main__":
    count, words = int(sys.argv[1]) if sys.argv[1:] else 400, sys.argv[2:]
    for title, designs in ("Right models", RIGHT), ("Wrong models", WRONG):
        print(title)
        rows = []
        for name in (name for name in designs if not words or any(word in name for word in words)):
            row = rates(designs[name], count)
            print(f"  {name:<52}{row['fits']:>5} fits {row['raised']:7.1%}  {row['checks']}", flush=True)
            rows.append(row)
        if designs is RIGHT and rows:
            total = sum(row["fits"] for row in rows)
            share = sum(row["fits"] * row["raised"] for row in rows) / total
            print(f"  {f'All {len(rows)} designs':<52}{total:>5} fits {share:7.2%}")
    if not words or "coverage" in words:
        print(f"Coverage of z\n{coverage_of_z(count).to_string()}")
