"""Other ways to record, write down or keep the same experiment. A new one goes in `CHANGES`."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
import polars as pl
from invariance.units import Unit, Units

# An answer that carries one of these marks may differ under a change that `alters` it.
#: It depends on how the fixed terms are coded.
CODED = "(coded)"
#: It comes from a seed, whose numbers go to the rows and levels in their order.
SEEDED = "(seeded)"
#: It is a chain of the sampler, which the least rounding sends elsewhere.
CHAIN = "(chain)"


USUAL = Units()


def unchanged(value, *_):
    return value


@dataclass(frozen=True)
class Change:
    """What differs from the catalogue's own way. `+` joins two changes.

    Attributes
    ----------
    units, time_unit, temp_unit
        The units of the data, and the names of two of them.
    order : callable
        From the number of rows to the positions in which they are handed over.
    asked : callable
        From the data to the positions of the rows that are passed as new data. None passes no new data.
    ids : callable
        Relabels the levels of `g`.
    retype : callable
        From a frame and the names of its columns of times, to what is handed over.
    spare_rows : bool
        Whether to add incomplete rows, and others that `subset=` leaves out.
    spellings : callable
        From the example to the pairs of a piece of its formula and what takes its place.
    saved : bool
        Whether each result is saved and loaded before it is asked anything.
    alters : set
        The marks of the answers that rightly differ.
    """

    units: Units = USUAL
    time_unit: str = "minutes"
    temp_unit: str = "C"
    order: Callable = np.arange
    asked: Callable = lambda data: np.argsort(data.x.to_numpy())[:4]
    ids: Callable = unchanged
    retype: Callable = unchanged
    spare_rows: bool = False
    spellings: Callable = lambda example: ()
    saved: bool = False
    alters: frozenset = frozenset({CHAIN})

    def __add__(self, other):
        """Both changes at once."""
        units = replace(self.units, **_differences(other.units))
        return replace(self, **_differences(other) | {"units": units, "alters": self.alters | other.alters})


def _differences(record):
    return {f.name: value for f in fields(record) if (value := getattr(record, f.name)) != f.default}


def as_text(frame, times):
    """As read from a sheet with every cell quoted. Only `x` stays a number: text would make it a factor."""
    text = {name: frame[name].map(repr, na_action="ignore") for name in frame.select_dtypes("number")}
    return frame.assign(**{name: " " + text[name] for name in text.keys() - {"x", "site", "g", "h"}})


def as_categories_and_timedeltas(frame, times):
    return frame.assign(
        f=pd.Categorical(frame.f, ["unused", "a", "b", "c"]),
        g=pd.Categorical(frame.g, range(99, -1, -1)),
        **{name: pd.to_timedelta(frame[name], "min") for name in times},
    )


REORDERS = frozenset({CHAIN, SEEDED})
RECODES = frozenset({CHAIN, CODED})

BASELINE = Change(asked=None)
DAYS = Change(Units(time=Unit(1 / 1440)), "days")
SECONDS = Change(Units(time=Unit(60)), "seconds")
KELVIN = Change(Units(temperature=Unit(1, 273.15)), temp_unit="K")
FAHRENHEIT = Change(Units(temperature=Unit(1.8, 32)), temp_unit="F")
SMALL = Change(Units(level=Unit(1e-6), covariate=Unit(1e6)))
LARGE = Change(Units(level=Unit(1e6, 1e9), covariate=Unit(1e-6)))
SHUFFLED = Change(order=lambda count: np.random.default_rng(1).permutation(count), alters=REORDERS)
TEXT_IDS = Change(ids=lambda g: "id" + (100 - g).astype(str), alters=REORDERS)
FLOAT_IDS = Change(ids=lambda g: g / 8)
SPELLING = Change(spellings=lambda example: example.spellings, alters=REORDERS)
SUM_CODING = Change(
    Units(covariate=Unit(1, 2000)), spellings=lambda _: [("x + f", "C(f, Sum) + x")], alters=RECODES
)
CENTRED = Change(
    spellings=lambda _: [("~ x", "~ I(x - x.mean())"), ("+ f", "+ C(f, Treatment('b'))")], alters=RECODES
)
TEXT = Change(retype=as_text)
CATEGORIES = Change(retype=as_categories_and_timedeltas, alters=REORDERS)
ARROW = Change(retype=lambda frame, _: frame.convert_dtypes(dtype_backend="pyarrow"))
POLARS = Change(retype=lambda frame, _: pl.from_pandas(frame))
REPEATED_LABELS = Change(retype=lambda frame, _: frame.set_axis(np.arange(len(frame))[::-1] // 7))
SPARE_ROWS = Change(spare_rows=True)
SAVED = Change(saved=True, asked=lambda data: np.array([17]), alters=frozenset())

#: Each is tried on every example, with a few of the rows as new data. To save time most join several changes,
#: which can be tried apart to trace a fault.
CHANGES = {
    "days, kelvin, small values, text, spare rows": DAYS + KELVIN + SMALL + TEXT + FLOAT_IDS + SPARE_ROWS,
    "seconds, Fahrenheit, large values, Arrow": SECONDS + FAHRENHEIT + LARGE + ARROW,
    "row order, labels, spelling": SHUFFLED + TEXT_IDS + REPEATED_LABELS + SPELLING,
    "categories, timedeltas, sum coding": CATEGORIES + SUM_CODING,
    "polars, centring": POLARS + CENTRED,
    "saving": SAVED,
}
MAIN_CHANGES = {name: CHANGES[name] for name in CHANGES if name.startswith(("days", "row order", "saving"))}
#: For models of small groups, whose fits cost ten times as much.
FEWER_CHANGES = {
    "all at once": DAYS + FAHRENHEIT + SMALL + SHUFFLED + TEXT_IDS + SPARE_ROWS + TEXT + SPELLING,
    "saving": SAVED,
}
