import pandas as pd
import pytest

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"


@pytest.fixture(scope="session")
def colonies():
    data = tm.datasets.load("colonies")
    return tm.tls(f"{ASSAY}; CTmax ~ (1 | colony)", data, time_unit="minutes", temp_unit="C").fit()


@pytest.fixture(scope="session")
def sheet():
    """Two lines with awkward names, a degree apart, and controls."""
    first, second = tm.simulate_tls(phi=30, seed=1), tm.simulate_tls(phi=30, seed=2)
    data = pd.concat([first.assign(line="_wild"), second.assign(line=r"$\a$", temp=second["temp"] + 1)])
    controls = data.groupby("line").head(2).assign(duration=0, survived=[20, 19, 20, 20])
    return pd.concat([data, controls], ignore_index=True)


@pytest.fixture(scope="session")
def fit_assay():
    def fit(data, parts="", **options):
        return tm.tls(ASSAY + parts, data, time_unit="minutes", **options).fit()

    return fit


@pytest.fixture(scope="session")
def lines(sheet, fit_assay):
    return fit_assay(sheet, "; CTmax ~ line", temp_unit="C")
