"""One example under one change: what its user would pass, and how to read the answers in the usual units."""

import copy
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from catalogue import CATALOGUE, PARENTS
from invariance.changes import CODED, SEEDED
from invariance.units import NONE, Quantities

import tlsmixed as tm

#: The columns of any table that are in its quantity's unit, and those in the unit of its differences.
PLACES = re.compile(r"(\w+_)?(estimate|lower|upper)|mean|median|truth|profile|wald|value|[01]")
SPREADS = re.compile(r"(\w+_)?(sd|se)|std_error|shift|(bias|rmse|\w+_width)(_mcse)?")
#: Words for people, which quote the data.
PROSE = {"message", "action", "formula", "prior", "note", "profile_note"}
SPELT = re.compile(r"""\b[QCI]\(['"]?(\w+)(?:[^()]|\([^()]*\))*\)""")
SETTING = re.compile(r"\b(temp|time|x|survival|rate(?==[^,]*/))=([-+.\de]+)(?=[],/])")


@dataclass(frozen=True)
class Near:
    """A Monte Carlo estimate, and how far another run's may lie from it."""

    value: object
    tolerance: object


@dataclass(frozen=True)
class About:
    """A public object, with the analysis in which to read it."""

    subject: object
    analysis: "Analysis"


class Analysis:
    #: The unit of the object that is being read, for one that is about a single quantity.
    own = NONE

    def __init__(self, name, change, folder, seed=0):
        self.name, self.example, self.change, self.folder = name, CATALOGUE[name], change, folder
        self.quantities = Quantities(change.units, self.example.dimensions)
        self.unit = self.quantities.named
        self.response, self.time, self.temp = map(self.unit, ["response", "time", "temp"])
        self.plain = self.example.data(seed)
        self.order = change.order(len(self.plain))
        self.asked = np.arange(len(self.plain)) if change.asked is None else change.asked(self.plain)

    # What the user passes.

    def recorded(self, frame):
        """Any rows of the catalogue's kind, in this analysis's units, labels and types."""
        frame = frame.assign(**{name: self.unit(name)(frame[name]) for name in frame})
        times = [name for name in ("t", "upper", "duration") if name in frame and self.is_a(tm.tls)]
        return self.change.retype(frame.assign(g=self.change.ids(frame.g)), times)

    @cached_property
    def rows(self):
        """The rows that are fitted."""
        return self.recorded(self.plain.iloc[self.order])

    @cached_property
    def data(self):
        if not self.change.spare_rows:
            return self.rows
        incomplete, unwanted = self.plain.head(3).assign(x=np.nan), self.plain.tail(3).assign(f="d", g=98)
        parts = (
            incomplete.set_axis([-3, -2, -1]),
            self.plain.iloc[self.order],
            unwanted.set_axis([-6, -5, -4]),
        )
        return self.recorded(pd.concat(parts))

    @cached_property
    def new(self):
        return None if self.change.asked is None else self.recorded(self.plain.iloc[self.asked])

    def spelt(self, formula):
        for old, new in self.change.spellings(self.example):
            formula = formula.replace(old, new)
        return formula

    @cached_property
    def formula(self):
        return self.spelt(self.example.formula)

    @cached_property
    def options(self):
        options = dict(self.example.options)
        for key in options.keys() & {"start", "fixed"}:
            options[key] = {name: self.quantities.target(name)(v) for name, v in options[key].items()}
        if "bounds" in options:
            options["bounds"] = tuple(map(self.response, options["bounds"]))
        if "traces" in options:
            traces = options["traces"].items()
            options["traces"] = {
                name: self.temp(each).set_axis(self.time(each.index)) for name, each in traces
            }
        if "context" in options:
            options["context"] = {name: self._known(A) for name, A in options["context"].items()}
        if self.is_a(tm.tls):
            options["time_unit"] = self.change.time_unit
        if "tref" in options:
            options["tref"] = self.time(options["tref"])
        if self.is_a(tm.tls, tm.tpc) and "temp" in self.plain:
            options["temp_unit"] = self.change.temp_unit
        if self.change.spare_rows:
            options["subset"] = self.data.f != "d"
        return options

    def _known(self, covariance):
        if isinstance(covariance, tm.Pedigree):
            return tm.pedigree(PARENTS.apply(self.change.ids).iloc[self.change.order(len(PARENTS))])
        order, labels = self.change.order(len(covariance)), self.change.ids(covariance.index)
        return covariance.set_axis(labels).set_axis(labels, axis=1).iloc[order, order]

    @cached_property
    def fit_options(self):
        options = dict(self.example.fit_options)
        if "priors" in options:
            options["priors"] = {
                name: self.normal(name, p.mean, p.sd) for name, p in options["priors"].items()
            }
        return options

    def normal(self, name, mean, sd):
        unit = self.quantities.target(self.label(name))
        return tm.priors.Normal(unit(mean), unit.spread(sd))

    def build(self, formula=None):
        return self.example.entry(formula or self.formula, self.data, **self.options)

    @cached_property
    def res(self):
        return self.kept(self.build().fit(**self.fit_options))

    @cached_property
    def smaller(self):
        """The fit without the fixed factor."""
        formula = self.spelt(self.example.formula.replace("x + f", "x"))
        return self.kept(self.build(formula).fit(**self.fit_options))

    def written(self, save):
        save(self.folder / "saved")
        return self.folder / "saved"

    def kept(self, result):
        return tm.load(self.written(result.save)) if self.change.saved else result

    def about(self, subject, unit):
        other = copy.copy(self)
        other.own = unit
        return About(subject, other)

    def is_a(self, *entries):
        return self.example.entry in entries

    def has(self, *pieces):
        """Whether the example's formula holds any of these."""
        return any(piece in self.example.formula for piece in pieces)

    @cached_property
    def slope(self):
        """The name of the first coefficient of `x`."""
        return next(name for name in self.res.params.index if re.search(r"\bx$", self.label(name)))

    @cached_property
    def parameter(self):
        """The curve's parameter that depends on `x` and `f`, or None for a linear model."""
        return self.slope.partition(".")[0].removeprefix("log_") if not self.is_a(tm.glmm) else None

    def typical(self, column):
        """A value inside the range of a column."""
        return float(self.unit(column)(round(self.plain[column].mean())))

    # How the answers are read.

    def label(self, text):
        """A target's label as the catalogue would spell it, with its settings in the usual units."""

        def setting(match):
            unit = (
                self.temp.spread if match[1] == "rate" else self.unit(match[1])
            )  # that of a ramp, by the minute
            return f"{match[1]}={round(unit.back(float(match[2])), 2) + 0:g}"

        text = str(text).replace(f"[g={self.level},", "[g=2,") if "[g=" in str(text) else str(text)
        return SETTING.sub(setting, SPELT.sub(r"\1", text))

    @cached_property
    def level(self):
        """The name of the random factor's third level."""
        return str(self.recorded(self.plain[self.plain.g == 2])["g"].to_list()[0]).strip()

    @property
    def spared(self):
        """The marks of the baseline's answers that this analysis need not match."""
        return self.change.alters | {f"row {k}" for k in np.setdiff1d(self.order, self.asked)}

    @property
    def seeded(self):
        """The marks of new random effects. Those of a slope and its intercept are drawn as they are coded."""
        return (SEEDED, CODED) if self.has("x | g") else SEEDED

    def key(self, text):
        label = self.label(text)
        coefficient = re.search(r"(^|[.:])(Intercept|cut\d|f|f\[.*|trait\[\w+])$", label)
        beside_slope = self.has("x | g") and "Intercept" in label
        return (label, CODED) if coefficient or beside_slope else (label,)

    def unit_of(self, text):
        return self.quantities.target(self.label(text))

    def row(self, cells, unit):
        """The cells of a table that are about one quantity."""
        return {
            str(name): unit.back(value) if PLACES.fullmatch(str(name))
            else unit.spread.back(value) if SPREADS.fullmatch(str(name))
            else value
            for name, value in cells.items()
            if name not in PROSE
        }  # fmt: skip

    def table(self, frame, unit=NONE):
        """A table whose rows are all in one unit."""
        rows = zip(frame.index, frame.to_dict("records"), strict=True)
        return {self.key(label): self.row(cells, unit) for label, cells in rows}

    def targets(self, frame):
        """A table that is indexed by targets."""
        rows = zip(frame.index, frame.to_dict("records"), strict=True)
        return {self.key(label): self.row(cells, self.unit_of(label)) for label, cells in rows}

    def draws(self, frame):
        """A table with a column for each target."""
        return {self.key(name): self.unit_of(name).back(frame[name].to_numpy()) for name in frame}

    def matrix(self, frame):
        """A covariance between targets, or between random effects."""
        scales = [self.unit_of(name if "(" in name else name.partition("|")[0]).scale for name in frame]
        keys, values = [self.key(name) for name in frame], frame.to_numpy() / np.outer(scales, scales)
        return {
            (*first, *second): values[i, j] for i, first in enumerate(keys) for j, second in enumerate(keys)
        }

    def _by_position(self, values, frame, positions):
        """Values as an array with one row for each position, after checking that they bear its label."""
        if isinstance(values, pd.Series | pd.DataFrame):
            labels = frame.index if isinstance(frame, pd.DataFrame) else range(len(frame))
            expected = np.repeat(labels, len(values) // len(positions))
            assert list(values.index.get_level_values(0)) == list(expected)
        return np.reshape(np.asarray(values, float), (len(positions), -1))

    def fitted_rows(self, values, unit):
        return unit.back(self._by_position(values, self.rows, self.order)[np.argsort(self.order)])

    def new_rows(self, values, unit):
        rows = self._by_position(values, self.rows if self.new is None else self.new, self.asked)
        return {f"row {k}": row for k, row in zip(self.asked, unit.back(rows), strict=True)}

    def new_table(self, frame):
        """Columns for the new rows, which are about the response."""
        return {
            name: self.new_rows(
                frame[name], self.response.spread if SPREADS.fullmatch(name) else self.response
            )
            for name in frame
        }

    @cached_property
    def _ids(self):
        usual = pd.Series(np.union1d(self.plain.g, PARENTS))
        return dict(zip(map(str, self.change.ids(usual)), map(str, usual), strict=True))

    def effect(self, group, level, term):
        """The key and the unit of one random effect."""
        group, (first, *rest) = self.label(group), str(level).split(":")
        first = first if group == "h" else self._ids[first]
        marks = [CODED] * (self.has("x | g") and term == "Intercept")
        return (group, first, *rest, term, *marks), self.unit_of(term).spread

    def effects(self, frame):
        """A table of random effects by group, level and term."""
        rows = frame.to_dict("records")
        named = (self.effect(*map(cells.pop, ("group", "level", "term"))) for cells in rows)
        return {key: self.row(cells, unit) for (key, unit), cells in zip(named, rows, strict=True)}

    def likelihood(self, value, times=1):
        """A multiple of a log likelihood, less the response's Jacobian and, for REML, the coefficients'."""
        res, observed = self.res, np.ones(self.res.nobs)
        if "cut" in self.plain:
            observed = (self.plain.cut == 0) * self.plain.get("count", 1)
        elif "hurdle" in self.options.get("family", ""):
            observed = self.plain.y > 0
        jacobian = -observed.sum() * np.log(self.response.scale)
        if not res.reml:
            return Near(value - times * jacobian, 1e-4)
        jacobian += sum(np.log(self.unit_of(name).scale) for name in res.fe_params.index)
        return {CODED: Near(value - times * jacobian, 1e-4)}

    def estimates(self, res):
        """Enough of another fit to tell whether it is the same one."""
        return self.targets(pd.DataFrame({"estimate": res.params, "std_error": res.bse}))
