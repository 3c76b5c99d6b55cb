"""The simulated designs, and the coverage that each must show."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
SD = "sd(CTmax.Intercept|colony)"
CONTRAST = "CTmax[treatment=b] - CTmax[treatment=a]"
CURVE = {"CTmax": 36.0, "z": 4.0, "k": 5.0, "low": 0.02, "up": 0.98}
EFFECT = 1.0

# The assay of each treatment, by the residual degrees of freedom that two of them leave after 7 parameters.
ASSAYS: dict[int, dict[str, Any]] = {
    11: {"temps": (32, 35, 38), "durations": (30, 120, 480), "replicates": 1},
    35: {"durations": (30, 120, 480), "replicates": 1},
    101: {"temps": (30, 32, 34, 36, 38, 40), "durations": (30, 120, 480), "replicates": 3},
}


@dataclass(frozen=True)
class Cell:
    """One design, and one model that serves all of its `targets`."""

    name: str
    targets: tuple[str, ...]
    colonies: int = 0
    sd: float = 0.0
    df: int = 0
    phi: float = np.inf

    @property
    def has_treatments(self) -> bool:
        return "contrast" in self.targets

    @property
    def labels(self) -> dict[str, str]:
        """Each target's short name, by its text."""
        critical = "CTmax[treatment=a]" if self.has_treatments else "CTmax"
        texts = {"CTmax": critical, "z": "z", "contrast": CONTRAST, "SD": SD}
        return {texts[name]: name for name in self.targets}

    def model(self) -> tm.TLS:
        """The model on this design. Its response is a placeholder, which every data set replaces."""
        if self.colonies:
            data = tm.simulate_tls(n_groups=self.colonies, seed=0)
            data["treatment"] = np.where(pd.factorize(data["colony"])[0] % 2, "b", "a")
        else:
            data = pd.concat(tm.simulate_tls(**ASSAYS[self.df], seed=0).assign(treatment=t) for t in "ab")
        terms = ("treatment" if self.has_treatments else "1") + (" + (1 | colony)" if self.colonies else "")
        family = "binomial" if self.colonies else "beta_binomial"
        return tm.tls(f"{ASSAY}; CTmax ~ {terms}", data, family, tref=60)

    def params(self, model: tm.TLS) -> dict[str, float]:
        true = {"CTmax.treatment[T.b]": EFFECT, SD: self.sd, "phi": self.phi}
        for each in model.curve.parameters:
            true[f"{each.linked}.Intercept"] = each.link.forward(CURVE[each.name])
        return {name: true[name] for name in model.likelihood.names}

    def goal(self, target: str, method: str) -> tuple[float, float] | None:
        """The range for the default calibration's coverage, where one is claimed."""
        if target == "SD":
            return (0.93, 1.0) if method == "profile" and self.colonies >= 5 else None
        if self.colonies == 3 and self.sd < 1:
            return (0.92, 1.0) if method == "profile" else None
        return 0.93, 0.975 if self.df == min(ASSAYS) else 0.97


def cells() -> Iterator[Cell]:
    for sd in (1.5, 0.3, 0.1):
        # Two treatments would leave 3 colonies one degree of freedom, so CTmax gets a design without them.
        yield Cell(f"3 colonies, SD {sd}", ("CTmax", "z"), 3, sd)
        yield Cell(f"2+1 colonies, SD {sd}", ("contrast",), 3, sd)
        for colonies in (5, 8, 14, 30):
            yield Cell(f"{colonies} colonies, SD {sd}", ("CTmax", "z", "contrast", "SD"), colonies, sd)
    for df in ASSAYS:
        for phi in (5, 50, 200):
            yield Cell(f"{df} df, phi {phi}", ("CTmax", "z", "contrast"), df=df, phi=phi)
