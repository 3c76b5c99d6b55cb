"""Two published posteriors."""

from pathlib import Path

import pandas as pd

import tlsmixed as tm
from tlsmixed.priors import Gamma, Normal, Uniform

MOSQUITO_PRIORS = {
    "Tmin": Normal(5, 2.5),
    "Tmax": Normal(35, 5),
    "rmax": Uniform(0, 150),
    "alpha": Uniform(0, 1),
    "beta": Gamma(0.35, 0.2),
    "sd0": Uniform(0, 100),
    "sd_slope": Normal(0, 0.1),
}
# flexTPC's worked example (Cruz-Loya, Mordecai and Savage), on the data of Shocket et al. (2020).
MOSQUITO = pd.DataFrame(
    {
        "published": [4.56, 40.75, 45.14, 0.150, 0.303, 3.10, 0.043, 10.02],
        "published_sd": [2.45, 2.87, 6.66, 0.088, 0.076, 2.05, 0.016, 3.55],
    },
    [*MOSQUITO_PRIORS, "Topt"],
)
# bayesTLS's medians and 95% intervals (Noble, Arnold, Nakagawa and Pottier), on the data of Li et al. (2023).
APHIDS = pd.DataFrame(
    {
        "CTmax[species=M_dirhodum]": (35.17, 34.97, 35.35),
        "CTmax[species=S_avenae]": (36.51, 36.41, 36.60),
        "CTmax[species=R_padi]": (37.15, 37.04, 37.25),
        "z[species=M_dirhodum]": (4.78, 4.53, 5.04),
        "z[species=S_avenae]": (3.62, 3.47, 3.78),
        "z[species=R_padi]": (3.96, 3.69, 4.25),
    },
    ["published", "published_lower", "published_upper"],
).T


def mosquito(folder: Path) -> tuple[pd.DataFrame, bool]:
    """Every mean must lie within 0.1 posterior SD of the published one."""
    data = pd.read_csv(folder / "mosquito_lifespan.csv").query("species == 'Ctar' and subset == 'Female'")
    model = tm.tpc("lifespan ~ temp(temp)", data, family="gamma_spread")
    ours = model.sample(MOSQUITO_PRIORS, draws=3000, seed=1).summary(list(MOSQUITO.index))
    table = MOSQUITO.join(ours[["mean", "sd", "r_hat", "ess_bulk"]])
    table["gap_in_sd"] = (table["mean"] - table["published"]) / table["published_sd"]
    return table, (table["gap_in_sd"].abs() < 0.1).all()


def aphids(folder: Path) -> tuple[pd.DataFrame, bool]:
    """Under the default priors, every median must lie within half of the published interval's half-width."""
    data = pd.read_csv(folder / "aphid_tdt.csv").query("branch == 'heat' and age == 6 and duration_min > 0")
    formula = (
        "n_surv | trials(n_total) ~ time(duration_min) + temp(temp); CTmax + log_z ~ species; log_k ~ temp"
    )
    ours = tm.tls(formula, data, tref=60).sample(seed=1).summary(list(APHIDS.index))
    table = APHIDS.join(ours[["median", "lower", "upper"]])
    half_width = (table["published_upper"] - table["published_lower"]) / 2
    table["gap_in_half_widths"] = (table["median"] - table["published"]) / half_width
    return table, (table["gap_in_half_widths"].abs() < 0.5).all()
