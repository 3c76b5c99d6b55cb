"""Published thermal assays, reanalysed with an interval on every number.

Run ``python -m validation.case_studies FOLDER [NAME ...] [--plots DIR]``. The data are not shipped. FOLDER
holds the files that each study names. Unless it says otherwise, they are the data sets of the R package
freqTLS, saved as CSV files with the column names used here.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tlsmixed as tm

#: A heading, and a table or a figure.
Steps = Iterator[tuple[str, Any]]


def aphids(folder: Path) -> Steps:
    """Three cereal aphids under heat and cold: aphid_tdt.csv.

    Li et al. 2023, Dryad 10.5061/dryad.mcvdnck4j, CC0.
    """
    data, axes = (
        pd.read_csv(folder / "aphid_tdt.csv"),
        "n_surv | trials(n_total) ~ time(duration_min) + temp(temp)",
    )
    heat, cold = (data.query("branch == @branch") for branch in ("heat", "cold"))
    formula = f"{axes}; CTmax + log_z ~ species; log_k ~ temp"
    res = tm.tls(formula, heat.query("age == 6"), time_unit="minutes").fit()
    yield "Heat, at 6 days old", res.tdt()
    yield "Differences in CTmax", res.contrasts("CTmax", by="species", method="profile")
    yield "Beside the two-stage method", tm.two_stage(res).frame
    yield "survival", res.plot_survival()
    by_age = tm.tls(formula.replace("species", "species * C(age)"), heat, time_unit="minutes").fit()
    yield "Heat, by age", by_age.confint(["CTmax", "z"])
    chilled = tm.tls(
        f"{axes}; CTmin + log_z ~ species", cold.query("age == 6"), time_unit="minutes", stress="cold"
    )
    yield "Cold, at 6 days old", chilled.fit().tdt()
    hours = np.arange(0, 72.5, 0.5)
    trace = pd.Series(26 + 9 * np.sin(2 * np.pi * (hours - 9) / 24), pd.to_timedelta(hours, unit="h"))
    injury = res.heat_injury(trace, cutoff=30)
    yield "Three simulated days that peak at 35 degrees", injury.final
    yield "injury", injury.plot()


def zebrafish(folder: Path) -> Steps:
    """Zebrafish by oxygen level, zebrafish_o2.csv, and by life stage, zebrafish_lethal.csv.

    Saruhashi et al. 2026, Zenodo 20075355, and bayesTLS (Noble, Arnold, Nakagawa and Pottier); CC BY 4.0.
    """
    data = pd.read_csv(folder / "zebrafish_o2.csv").query(
        "ploidy == 'diploid' and oxygen != 'hypoxia' and duration_min > 0"
    )
    formula = "n_surv | trials(n_total) ~ time(duration_min) + temp(temp); CTmax + log_z + low ~ oxygen"
    res = tm.tls(formula, data, time_unit="minutes").fit()
    yield "Diploid larvae, by oxygen", res.tdt()
    yield "Hyperoxia less normoxia", res.confint("CTmax[oxygen=hyperoxia] - CTmax[oxygen=normoxia]")
    formula = (
        "n_surv | trials(n_total) ~ time(duration_h) + temp(assay_temp); CTmax + log_z + up ~ life_stage"
    )
    stages = tm.tls(formula, pd.read_csv(folder / "zebrafish_lethal.csv"), time_unit="hours").fit()
    yield "By life stage", stages.tdt()
    yield "tdt", stages.plot_tdt()


def snowgum(folder: Path) -> Steps:
    """Photosystem II of snow-gum leaves that recovered in the dark or the light: snowgum_psii.csv.

    Arnold et al. 2026, doi 10.64898/2026.04.09.717599, CC BY-NC 4.0.
    """
    data = pd.read_csv(folder / "snowgum_psii.csv")
    formula = "fvfm_prop ~ time(Time) + temp(Temp); CTmax ~ recovery + (1 | plant); log_z ~ recovery"
    targets = ["CTmax", "z", "CTmax[recovery=Dark] - CTmax[recovery=Light]", "sd(CTmax.Intercept|plant)"]
    for family, how in (
        ("beta", "Zeros moved to 0.001"),
        ("inflated_beta", "Zeros as they are"),
    ):
        res = tm.tls(formula, data, family, time_unit="minutes").fit()
        yield how, res.confint(targets)
    yield "survival", res.plot_survival()


def flies(folder: Path) -> Steps:
    """Death, coma and offspring of Drosophila suzukii: dsuzukii.csv, and dsuzukii_cells.csv, pooled by cell.

    Orsted et al. 2024, Zenodo 10602268, CC BY 4.0. `coma_time` is the time of coma, or the whole exposure
    where there was none, and `censored` flags the latter.
    """
    cells, flies = pd.read_csv(folder / "dsuzukii_cells.csv"), pd.read_csv(folder / "dsuzukii.csv")
    formula = (
        "n_surv | trials(n_total) ~ time(time) + temp(temp); CTmax + log_z ~ sex; low + up + log_k ~ temp"
    )
    deaths = tm.tls(formula, cells, time_unit="minutes").fit()
    yield "Death: half of all flies, in four hours", deaths.confint(["CTmax[time=4h, survival=0.5]", "z"])
    coma = tm.tls(
        "coma_time | cens(censored) ~ temp(temp); CTmax + log_z ~ sex", flies, time_unit="minutes"
    ).fit()
    yield "Coma, from each fly's own time", coma.tdt()
    yield "coma", coma.plot_tdt()
    offspring = tm.glmm("prod ~ sex + np.log(time); hu ~ temp + np.log(time)", flies, "hurdle_gamma").fit()
    yield "Offspring: how many, and the odds of none", offspring.confint(offspring.params.index)
    fertile = tm.tls(
        "I(prod > 0) ~ time(time) + temp(temp); CTmax + log_z ~ sex", flies, time_unit="minutes"
    ).fit()
    yield "Having any offspring", fertile.tdt()


def shrimp(folder: Path) -> Steps:
    """Death and knockdown of shrimp: shrimp_lethal.csv and shrimp_sublethal.csv.

    bayesTLS (Noble, Arnold, Nakagawa and Pottier), CC BY 4.0.
    """
    data, axes = (
        pd.read_csv(folder / "shrimp_lethal.csv"),
        "n_surv | trials(n_total) ~ time(hours) + temp(temp)",
    )
    res = tm.tls(axes, data, time_unit="hours").fit()
    yield "Death", pd.concat([res.tdt(), res.confint(["CTmax[time=4, survival=0.5]", "LT[temp=31]"])])
    yield "surface", res.plot_surface()
    crossed = tm.tls(f"{axes}; CTmax ~ 1 + (1 | date) + (1 | tank)", data, time_unit="hours").fit()
    yield "Death, with dates crossed with tanks", crossed.confint()
    formula = (
        "time_to_event ~ temp(assay_temp); CTmax ~ 1 + (1 | date_experiment) + (1 | tank_ID) + (1 | cup_ID)"
    )
    yield (
        "Knockdown",
        tm.tls(formula, pd.read_csv(folder / "shrimp_sublethal.csv"), time_unit="minutes").fit().tdt(),
    )


def corals(folder: Path) -> Steps:
    """Fv/Fm of 60 coral genotypes after a short heat stress at four temperatures: coral_fvfm.csv.

    The example of github.com/reefgenomics/CBASSED50, MIT, with its columns renamed. Only one temperature lies
    on the falling part of each curve, so the groups share a steepness.
    """
    formula = "fvfm ~ temp(temp); T50 + up ~ group + (1 | genotype)"
    res = tm.tls(
        formula, pd.read_csv(folder / "coral_fvfm.csv"), "gaussian", fixed={"low": 0}, temp_unit="C"
    ).fit()
    yield "ED50 and ED5", pd.concat([res.tdt(), res.tdt(fraction=0.95)])
    yield "The five hardiest genotypes", res.tdt(by="genotype").nlargest(5, "estimate")
    yield "fvfm", res.plot_survival()


def cold_treatment(folder: Path) -> Steps:
    """Eggs and larvae of two fruit flies after days of cold storage: fruit_fly_cold.csv.

    `HawCon` of the R package qra, GPL-3, with its columns renamed. There are no controls, and many die
    whatever the treatment, so each stage and replicate has a plateau of its own.
    """
    formula = "alive | trials(alive + dead) ~ time(days); log_LT50 + up ~ stage + (1 | replicate)"
    res = tm.tls(
        formula, pd.read_csv(folder / "fruit_fly_cold.csv"), fixed={"low": 0}, time_unit="days"
    ).fit()
    yield "LT50, and LT99 of those that would have lived", pd.concat([res.tdt(), res.tdt(fraction=0.01)])
    yield "survival", res.plot_survival()
    yield "replicates", res.plot_survival(by="replicate")


def fluctuating(folder: Path) -> Steps:
    """Static and fluctuating knockdown of Drosophila: melanogaster_knockdown.csv and melanogaster_traces.csv.

    Jorgensen et al. 2021, Scientific Reports 11:12840, from github.com/gbullard87/Beyond_Mean_TDT_2025.
    """
    data, logs = (pd.read_csv(folder / f"melanogaster_{name}.csv") for name in ("knockdown", "traces"))
    traces = {name: part.set_index("time")["temp"] for name, part in logs.groupby("trace")}
    formula = "time ~ temp(temp) + trace(regime, start=entry); CTmax ~ sex + (1 | run); log_z ~ sex"
    options: dict[str, Any] = {"family": "loglogistic", "traces": traces, "time_unit": "minutes"}
    res = tm.tls(formula, data, **options).fit()
    yield "Static and fluctuating assays together", res.tdt()
    static = tm.tls(formula, data, subset=data["regime"].isna(), **options).fit()
    yield "Static assays alone", static.confint(["CTmax", "z"])
    yield "Checks", res.check()
    mended = tm.tls(formula, data, repair=True, **options).fit()
    yield "With repair", mended.confint(["half_life", "T_incipient"])
    yield "tdt", res.plot_tdt()
    yield "survival", res.plot_survival()
    yield "residuals", res.plot_residuals()


STUDIES = {
    study.__name__: study
    for study in (aphids, zebrafish, snowgum, flies, shrimp, corals, cold_treatment, fluctuating)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(STUDIES)}")
    parser.add_argument("--plots", type=Path, help="a folder for the figures")
    options = parser.parse_args()
    if unknown := set(options.names) - set(STUDIES):
        parser.error(f"no study is called {unknown.pop()!r}")
    warnings.showwarning = lambda message, *_: print(f"  ! {message}")
    for name in options.names or STUDIES:
        print(f"\n# {' '.join((STUDIES[name].__doc__ or '').split())}")
        for heading, found in STUDIES[name](options.folder):
            if isinstance(found, pd.DataFrame):
                print(f"\n{heading}\n{found.to_string(float_format='{:.3f}'.format)}\n")
            elif options.plots:
                options.plots.mkdir(parents=True, exist_ok=True)
                found.savefig(options.plots / f"{name}_{heading}.png")


if __name__ == "__main__":
    main()
