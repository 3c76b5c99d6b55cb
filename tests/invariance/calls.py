"""How to make each public call, and read its answer in the catalogue's units.

`CALLS` has an entry for every public name of every module and class. An entry takes the member and the
`Analysis`, and returns numbers, words, or dicts of them. If it returns one of our objects, all the members of
that are asked in turn. A subclass uses the entries of its bases.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd
from catalogue import PARENTS
from invariance.analysis import Near
from invariance.changes import BASELINE, CHAIN, CODED, SEEDED
from invariance.figures import drawn
from invariance.units import NONE

import tlsmixed as tm


class Exempt(Enum):
    """The reasons for which a public name has no answer to compare."""

    INTERNAL = "It has no underscore, but the manual does not offer it."
    TYPE = "It is a class that users only catch or test for. Its instances come from other calls."
    REFUSED = "It always raises."


INTERNAL, TYPE, REFUSED = Exempt


@dataclass(frozen=True)
class Only:
    """An entry for the examples that it `suits`."""

    suits: Callable
    read: Callable


def each(names, read):
    return dict.fromkeys(names.split(), read)


def among(*names):
    return lambda a: a.name in names


def mixed(a):
    return a.has("| g")


def latent(a):
    return a.has("latent(")


def unpenalised(a):
    return "priors" not in a.fit_options


def has_line(a):
    return a.is_a(tm.tls) and not a.has("T50")


def counted_assay(a):
    return has_line(a) and a.has("trials") and not (a.example.rule or a.has("trace("))


#: Calls that take no model are made beside one example. So are some costly ones that treat all models alike.
once = among("cold")
one_of_each = among("slopes", "traits", "cold", "inspections", "enzyme", "own curve", "sires and dams")
sampled = among("crossed", "survival", "event times")


def same(value, a):
    return value


def codes(diagnostics, a):
    return sorted(set(diagnostics["code"]))


def labels(call, a):
    return {a.key(target.label): True for target in call()}


def saves(save, a):
    """Under the change that saves, all else is asked of what was loaded."""
    return type(tm.load(a.written(save))) is type(save.__self__)


SAVES = Only(among("slopes", "cold", "event times", "performance"), saves)


def derived(a):
    """Some targets beyond the parameters."""
    name, temp = a.parameter, "temp" in a.plain and a.typical("temp")
    own = [f"{name}[g={a.level}, f=b]"] if mixed(a) and name and a.has(f"{name} ~ x + f + (1") else []
    if a.has("T50"):
        return [f"{name}[f=a, fraction=0.9]", f"{name}[f=b, survival=0.4]", *own]
    if a.is_a(tm.tls):
        level = a.unit("up")(50 if a.name == "percentages" else 0.4)
        return [
            f"LT[f=a, temp={temp}]",
            f"{name}[f=b, x={a.typical('x')}, time={a.time(240)}, survival={level}]",
            f"{name}[f=b] - {name}[f=a]",
            f"T_fail[f=a, rate={a.temp.spread(0.1)}/min, temp={temp}]",
            *(["half_life", "T_incipient[f=a]"] if "repair" in a.options else []),
            f"{name}[f=a, fraction=0.9]",
            *own,
            *["icc"] * mixed(a),
        ]
    if a.is_a(tm.tpc):
        return ["Topt", "rmax[f=b] / rmax[f=a]", "breadth[fraction=0.5]"]
    if a.name == "pedigree":
        return ["heritability(g)"]
    return ["icc"] if a.is_a(tm.glmm) and mixed(a) and not a.has("traits") else []


def profiled(a):
    """A coefficient, an SD and a derived target, as far as the model has them."""
    spreads = sorted(name for name in a.res.params.index if name.startswith("sd("))
    return [a.slope, *spreads[-1:], *derived(a)[:1]]


def confint(call, a):
    wald = pd.concat([call(method="wald"), call([a.slope, *derived(a)], method="wald")])
    return {"wald": a.targets(wald), "profile": a.targets(call(profiled(a)))}


def inspection(call, a):
    return a.about(call(a.slope), a.unit_of(a.slope))


def profile_targets(call, a):
    return a.targets(call().set_index("parm").drop(columns="link_estimate"))


def predict(call, a):
    parameters = call(a.new, "parameters")
    if a.res.model.family.name == "ordinal":  # whose linear predictor has no origin of its own
        shares = call(a.new, "probabilities")
        parameters = shares.set_axis([f"category {label}" for label in shares], axis=1)
    return {
        **{how: a.new_rows(call(a.new, effects=how), a.response) for how in (None, "typical", "marginal")},
        **{name: a.new_rows(parameters[name], parameter_unit(name, a)) for name in parameters},
    }


def parameter_unit(name, a):
    return a.unit("mean" if a.is_a(tm.glmm) else name)


def get_prediction(call, a):
    return {how: call(a.new, how) for how in ([None, "marginal", "new"] if mixed(a) else [None])}


def means(call, a):
    if a.has("trace("):  # traces have no average
        return a.table(call("f", parm=a.parameter), a.unit(a.parameter))
    found = {
        "response": a.table(call("f"), a.response),
        "at": a.table(call(at={"x": a.typical("x")}), a.response),
        "population": a.table(call("f", effects="marginal", weights="proportional"), a.response),
    }
    if a.parameter:
        return found | {"parameter": a.table(call("f", parm=a.parameter), a.unit(a.parameter))}
    return found | {"link": a.table(call("f", scale="link"), a.unit("mean"))}


def slopes(call, a):
    """Each slope over its standard error, which has no unit."""
    table = call("x", "f", parm=a.parameter)
    return a.table(table[["estimate", "lower", "upper"]].div(table["std_error"], axis=0), NONE)


def contrasts(call, a):
    found = {} if a.has("trace(") else {"response": a.table(call(by="f"), a.response.spread)}
    return found | ({"parameter": a.targets(call(a.parameter, "f", reference="a"))} if a.parameter else {})


def hypothesis(a):
    """That the slope is 0.1."""
    return (a.res.fe_params.index == a.slope)[None] * 1.0, [a.unit_of(a.slope)(0.1)]


def t_test(call, a):
    test, unit = call(hypothesis(a)), a.unit_of(a.slope)
    return {"effect": unit.back(test.effect), "sd": unit.back(test.sd), "t": test.tvalue, "p": test.pvalue}


def joint_test(call, a):
    test = call(hypothesis(a))
    return {"statistic": float(test.statistic), "pvalue": float(test.pvalue), "df": test.df_denom}


def tested(table, a):
    """The tests of differences. Whether an intercept is zero depends on where the zero of its unit lies."""
    rows = a.table(table).items()
    return {key: row for key, row in rows if not re.search(r"Intercept$|^trait(\[\w+])?$", key[0])}


def random_effects(by_level, a):
    found = {}
    for level, effects in by_level.items():
        for term, value in effects.items():
            key, unit = a.effect(*(level if isinstance(level, tuple) else ("g", level)), term)
            found[key] = unit.back(value)
    return found


def random_effects_cov(by_level, a):
    return random_effects(
        {level: np.sqrt(pd.Series(np.diag(m), m.index)) for level, m in by_level.items()}, a
    )


def robust(call, a):
    res = call(**a.fit_options, cov_type="cluster", cov_kwds={"groups": "g"})
    return {"params": a.estimates(res), "confint": a.targets(res.confint(a.slope))}


def fit_quietly(call, a):
    found = {}
    if a.name in ("crossed", "survival", "own curve"):
        found["plain"] = a.estimates(call(calibration="none", start_params=nearby(a)))
    return found | ({"robust": robust(call, a)} if a.name != "crossed" else {})


def influences(values, a):
    """One number for each level, whatever the levels are called."""
    return Near(np.sort(values), 2e-3)


def simulate(call, a):
    rows = len(a.plain)
    many = a.fitted_rows(call(200, seed=1, effects="conditional"), a.response).reshape(rows, -1, 200)
    return {
        a.seeded: a.fitted_rows(call(2, seed=1), a.response),
        "means": Near(many.mean(axis=2), 0.7 * many.std(axis=2) + 0.03),
    }


def own_response(a):
    """The response as the user holds it."""
    return a.res.model.endog if a.has("traits") else a.rows[re.match(r"(temp\()?(\w+)", a.example.formula)[2]]


def summary(call, a):
    """The estimates and limits that it prints, to their last digit."""
    found, names = {}, {"Estimate": "estimate", "Coef.": "estimate", "Std.Err.": "std_error"}
    for table in call().tables[1:]:
        table = table.rename(columns=names | {"[0.025": "lower", "0.975]": "upper"})
        for label, cells in table.filter(["estimate", "std_error", "lower", "upper"]).iterrows():
            unit, numbers = a.unit_of(label), pd.to_numeric(cells, errors="coerce")
            for name, value in a.row(numbers, unit).items():
                found[*a.key(label), name] = Near(value, 2e-4 + 0.01 * abs(value))
    return found


def plot_ranef(call, a):
    group, term = next(
        (g, t) for g, t in a.res.ranef()[["group", "term"]].to_numpy()[::-1] if a.label(g) in ("g", "g:step")
    )
    return drawn(call(group, term), (a.unit_of(term).spread, NONE))


def plot_confidence_eye(call, a):
    return drawn(call(a.slope, method="wald"), (a.unit_of(a.slope), NONE))


def plot_residuals(call, a):
    return {SEEDED: drawn(call(seed=1), (NONE, NONE), (a.response, NONE))}


def checks(call, a):
    """Each p-value, on a scale like that of a standardised score."""
    table = call(time="x").set_index("check")
    return {name: np.sqrt(1 - np.log(pvalue)) for name, pvalue in table["pvalue"].items()}


def smooth(a):
    return a.has("s(age")


def plot_smooth(call, a):
    return drawn(call(), (a.unit("age"), a.response))


def nearby(a):
    """A point beside the maximum."""
    return a.res.params + 0.02 * a.res.bse.fillna(0)


def score(call, a):
    slopes = zip(a.res.params.index, call(nearby(a)) * a.res.bse, strict=True)
    return {CODED: {a.key(name): Near(value, 1e-3) for name, value in slopes}}


def hessian(call, a):
    errors, names = a.res.bse.to_numpy(), list(map(a.label, a.res.params.index))
    order = np.argsort(names)
    scaled = (call(a.res.params) * np.outer(errors, errors))[np.ix_(order, order)]
    return {CODED: Near(scaled, 1e-3 * (1 + abs(scaled)))}


def trace(a):
    """Two days that do some harm, as the logger of this analysis would record them."""
    middle, clock = a.plain.temp.mean(), pd.date_range("2024-07-01", periods=97, freq="30min")
    stress = 9 * np.sin(np.pi * np.arange(97) / 48) ** 4 - 12
    return a.temp(pd.Series(middle + stress * (-1 if a.name == "cold" else 1), clock)).iloc[
        a.change.order(97)
    ]


def heat_injury(call, a):
    """With repair where there are no groups. Its own temperatures are always in degrees Celsius."""
    cutoff = a.temp(a.plain.temp.mean() + (8 if a.name == "cold" else -8))
    return call(
        trace(a), {"f": "a"}, cutoff, None if mixed(a) or "repair" in a.options else repair(tm.Repair, a)
    )


def injury_table(frame, a):
    survival = {name: a.unit("up") for name in frame if name.startswith("survival")}
    units = {name: a.unit(name) for name in frame.select_dtypes("number")} | survival
    return {name: unit.back(frame[name].to_numpy()) for name, unit in units.items()}


def performance_table(frame, a):
    """The time that development takes has no other unit to return to, since the sum must reach 1."""
    rates = {name: a.response.back(frame[name].to_numpy()) for name in frame.filter(regex="rate|cumulative")}
    return rates | {name: a.temp.back(frame[name].to_numpy()) for name in frame.filter(like="temp")}


def plot_survival(call, a):
    found = {"first": drawn(call(at={"f": "a"}), (a.temp if a.has(" T50") else a.time, a.unit("up")))}
    if has_line(a) and a.has("time("):
        found["temp"] = drawn(call("temp", at={"f": "b"}, effects="typical"), (a.temp, a.unit("up")))
    return found


def plot_over_temperature(call, a):
    return drawn(call(at={"f": "a"}), (a.temp, a.time))


def tdt(call, a):
    return a.targets(call(time=a.time(120) if has_line(a) else None, method="wald"))


def trait_table(call, a):
    return a.targets(call(method="wald"))


def sample(call, a):
    return call({a.slope: a.normal(a.slope, 0, 0.05)}, draws=200, chains=2, seed=1, tune=100, pilot=0)


def sampled_rows(table):
    """Rows of a posterior's table, each to within its own SD, of which Monte Carlo error is about a tenth."""
    names = ("mean", "sd", "median", "lower", "upper")
    return {key: {name: Near(row[name], row["sd"]) for name in names} for key, row in table.items()}


def credible(read):
    """A fit's entry, for a posterior: each row of its tables is the same to within its interval's width."""

    def loosely(answer):
        if "estimate" not in answer:
            return {key: loosely(each) for key, each in answer.items()}
        width = answer["upper"] - answer["lower"]
        return {CHAIN: answer} | {name: Near(answer[name], width) for name in ("estimate", "lower", "upper")}

    return lambda call, a: loosely(read(call, a))


def of_chains(read, suits=lambda a: True):
    """A fit's entry, for a posterior, under the changes that leave its draws as they are."""
    return Only(
        lambda a: suits(a) and (a.change is BASELINE or CHAIN not in a.change.alters),
        lambda call, a: {CHAIN: read(call, a)},
    )


def posterior_prediction(call, a):
    table = a.new_table(call(alpha=0.5))
    spread = {row: table["prediction_upper"][row] - table["prediction_lower"][row] for row in table["mean"]}
    return {
        name: {row: Near(value, spread[row] + table["mean_sd"][row] + 0.1) for row, value in column.items()}
        for name, column in table.items()
    }


def posterior_injury(call, a):
    table = injury_table(heat_injury(lambda *given, **more: call(*given, **more, draws=100), a).final, a)
    return {CHAIN: table, "dose": Near(table["dose"], 0.5 * table["dose"])}


def to_arviz(call, a):
    draws = call().posterior[a.slope].to_numpy()
    draws = a.unit_of(a.slope).back(draws)
    return {CHAIN: draws, "mean": Near(draws.mean(), draws.std())}


def fit_many(call, a):
    """The whole sheet as one batch."""
    data = a.data.assign(batch=1) if isinstance(a.data, pd.DataFrame) else a.data.with_columns(batch=1)
    options = a.options | {"parm": a.slope, "method": "wald", "fit_options": a.fit_options}
    table = call(a.example.entry, a.formula, data, "batch", **options)
    return a.targets(table.set_index("target").drop(columns=["llf", "diagnostics"]))


def compare(call, a):
    table = call(a.smaller, a.res)
    criteria = table[["llf", "aic", "bic", "aicc"]]
    kinds = table["reference"].str.replace(r"[\d.]+\)", "", regex=True)  # the p-value shows the last number
    return a.table(table.assign(**(criteria - criteria.iloc[0]), reference=kinds))


def side_by_side(call, a):
    table = call(a.smaller, a.res, a.slope, method="wald")
    return {side: a.targets(table[side]) for side in ("first", "second", "change")}


def simulate_tls(call, a):
    temps, durations = a.temp(np.array([33.0, 36, 39])), a.time(np.array([0.0, 30, 120]))
    curve = {"ctmax": a.temp(36), "z": a.temp.spread(4), "tref": a.time(60), "sd_ctmax": a.temp.spread(1)}
    return call(temps=temps, durations=durations, n_groups=3, seed=1, **curve)["survived"].to_numpy(float)


def simulate_traits(call, a):
    unit = a.change.units.level
    spreads = {
        "loadings": unit.spread(np.array([0.9, -0.5])),
        "unique_sd": unit.scale,
        "within_sd": unit.scale,
    }
    return unit.back(call(5, means=unit(1.0), seed=1, **spreads)["value"].to_numpy())


def cohort_times(call, a):
    scored = pd.DataFrame(
        {"g": [0, 0, 0, 1, 1], "f": "a", "t": [10.0, 20, 40, 10, 30], "left": [9, 6, 6, 4, 0]}
    )
    times = pd.DataFrame(
        call(a.recorded(scored.iloc[a.change.order(5)]), time="t", alive="left", by="g", total=10)
    )
    ends = times[["lower", "upper"]].apply(
        lambda t: t / pd.Timedelta("1min") if t.dtype.kind == "m" else a.time.back(t)
    )
    return np.array(sorted(np.c_[ends.fillna(0), times[["cens", "count"]]].astype(float).round(6).tolist()))


def phylo_covariance(call, a):
    clades = np.array(["(a:{0},b:{0}):{1}", "(c:{1},d:{1}):{0}", "e:{2}"])[a.change.order(3)]
    tree = f"({','.join(clades)});".format(*a.time(np.array([1.0, 2, 3])))
    ordered = {
        scaled: call(tree, scaled).sort_index().sort_index(axis=1).to_numpy() for scaled in (True, False)
    }
    return {"correlation": ordered[True], "covariance": a.time.back(ordered[False])}


def phylogeny(call, a):
    return call("((a:{0},b:{0}):{1},c:{2});".format(*a.time(np.array([1.0, 2, 3]))))


def repair(make, a):
    return make(r_ref=0.01, ta=8000, t_low=10, tal=5e4, t_high=32, tah=1e5)


def prior_on_time(arguments):
    """An entry for a distribution of a time, which `arguments` gives in that unit."""
    return Only(once, lambda make, a: a.about(make(*arguments(a.time)), a.time))


def prior_on_share(*arguments):
    return Only(once, lambda make, a: a.about(make(*arguments), NONE))


def log_kernel(call, a):
    return np.diff(call(a.own(np.array([0.3, 0.6]))))


def penalty(suits, arguments):
    return Only(suits, lambda make, a: {CODED: a.estimates(a.res.model.fit(priors=make(*arguments(a))))})


def prior_draws(call, a):
    """The defaults follow the starting values, which are alike in all units to about a hundredth."""
    draws = a.draws(call(a.res.model, {a.slope: a.normal(a.slope, 0, 0.05)}, draws=8, seed=1))
    return {(SEEDED, CODED): {key: Near(each, 0.02 * each.std() + 1e-9) for key, each in draws.items()}}


def plot_curves(call, a):
    """Only a survival curve's axis is compared: its default priors agree just roughly between units."""
    if a.is_a(tm.nlmm):
        return {CODED: drawn(call(a.res.model, along="age", lines=2, seed=1), (a.time, a.response))}
    (line, *_) = drawn(call(a.res.model, along="duration", lines=1, seed=1), (a.time, NONE))[
        "panel 0"
    ].values()
    return line["x"]


def flextpc(call, a):
    limits = {"Tmin": tuple(map(a.temp, (0, 10))), "Tmax": tuple(map(a.temp, (35, 45)))}
    priors = call("informative", rmax=a.response(10), **limits)
    return {name: a.unit(name).back(np.array(prior.interval())) for name, prior in priors.items()}


def front(entry):
    """The function that builds an example's model. What it fits is the result that is asked everything."""
    return Only(lambda a: a.is_a(entry), lambda call, a: a.res)


CALLS = {
    "tlsmixed": {
        **{name: front(getattr(tm, name)) for name in ("glmm", "nlmm", "tls", "tpc")},
        **each(
            "GLMM NLMM TLS TPC Model Estimates Results Posterior TLSEstimates TLSResults TLSPosterior "
            "TPCEstimates TPCResults TPCPosterior TraitEstimates TraitResults TraitPosterior Prediction "
            "Average AveragedPrediction NLMMEstimates NLMMResults NLMMPosterior TracePerformance "
            "PosteriorPrediction Bootstrap Influence Inspection Injury TwoStage Coverage Pedigree Phylogeny",
            TYPE,
        ),
        **each(
            "BoundaryWarning DataError DataWarning DesignWarning DiagnosticWarning FormulaError "
            "IdentificationWarning MisfitWarning StorageError",
            TYPE,
        ),
        "priors": same,
        "datasets": Only(once, same),
        "load": Only(one_of_each, lambda call, a: a.estimates(call(a.written(a.res.save)))),
        "compare": Only(unpenalised, compare),
        "average": Only(among("ols", "slopes", "performance"), lambda call, a: call(a.smaller, a.res)),
        "side_by_side": side_by_side,
        "fit_many": Only(one_of_each, fit_many),
        "coverage": Only(
            among("slopes", "survival", "event times", "own curve"),
            lambda call, a: {
                a.seeded: a.about(call(a.res, a.slope, method="wald", nsim=2, seed=1), a.unit_of(a.slope))
            },
        ),
        "two_stage": Only(counted_assay, lambda call, a: call(a.res, method="wald")),
        "simulate_tls": Only(once, simulate_tls),
        "simulate_traits": Only(once, simulate_traits),
        "cohort_times": Only(once, cohort_times),
        "phylo_covariance": Only(once, phylo_covariance),
        "phylogeny": Only(once, phylogeny),
        "pedigree": Only(once, lambda call, a: call(PARENTS.iloc[a.change.order(len(PARENTS))])),
        "Repair": Only(once, repair),
    },
    "Ancestry": {
        "labels": lambda labels, a: list(map(str, labels)),
        "covariance": lambda call, a: call().to_numpy(),
        "simulate": lambda call, a: call(2, seed=1).to_numpy(),
    },
    "Pedigree": {"inbreeding": lambda values, a: values.to_numpy()},
    "tlsmixed.datasets": {
        "names": lambda call, a: call(),
        "load": lambda call, a: call("colonies").select_dtypes("number").to_numpy(float),
    },
    "tlsmixed.priors": {
        "Distribution": TYPE,
        **each("Normal Laplace Gamma", prior_on_time(lambda time: (time(2), time(0.5)))),
        **each("HalfNormal Exponential Fixed", prior_on_time(lambda time: [time(2)])),
        "StudentT": prior_on_time(lambda time: (4, time(2), time(0.5))),
        "Uniform": prior_on_time(lambda time: (time(0.1), time(2))),
        "GammaPrecision": prior_on_time(lambda time: (3, time(2) ** 2)),
        "Beta": prior_on_share(2, 3),
        "LKJ": prior_on_share(2),
        "Flat": prior_on_share(),
        "MultivariateNormal": prior_on_time(
            lambda time: (time(np.ones(2)), time(1) ** 2 * (np.eye(2) + 0.5))
        ),
        "Ridge": penalty(among("slopes", "survival"), lambda a: [a.unit(a.parameter or "mean").spread(0.1)]),
        "Chung": penalty(among("slopes", "event times"), lambda a: []),
        "Firth": penalty(among("quadrature"), lambda a: []),
        "by_weight": Only(
            among("crossed", "event times"),
            lambda call, a: {CODED: a.estimates(a.res.model.fit(priors=call(a.res, 0.3, 0.3)))},
        ),
        "flextpc": Only(among("performance"), flextpc),
        "draw": Only(lambda a: not a.has("lv="), prior_draws),
        "plot_curves": Only(among("own curve", "cold"), plot_curves),
    },
    "Distribution": {
        **each("mean sd scale lower upper value", lambda value, a: a.own.back(value)),
        **each("df shape a b eta proper", same),
        "rate": lambda value, a: (a.own * a.own).back(value),
        "support": lambda ends, a: a.own.back(np.array(ends)),
        "interval": lambda call, a: a.own.back(np.array(call())),
        "from_interval": lambda call, a: a.own.back(call(a.own(1), a.own(3)).sd),
        "scipy": lambda frozen, a: frozen.cdf(a.own(0.5)),
        "log_kernel": log_kernel,
        "plot": lambda call, a: drawn(call(), (a.own, NONE / a.own)),
    },
    "Flat": each("interval scipy plot", REFUSED),
    "Fixed": each("scipy log_kernel plot", REFUSED),
    "MultivariateNormal": {
        "mean": lambda value, a: a.own.back(value),
        "cov": lambda value, a: (a.own * a.own).back(value),
        "whitener": INTERNAL,
        "from_data": same,
        "marginal": lambda call, a: a.own.back(call(1).sd),
    },
    "Repair": {
        **each("r_ref ta tal tah t_ref t_low t_high", same),
        "temperatures": INTERNAL,
        "rate": lambda call, a: call(np.array([5.0, 20, 35])),
    },
    "Model": {
        **each(
            "curve design family likelihood link options posterior_class results_class",
            INTERNAL,
        ),
        **each("endog_names nobs title", same),
        "formula": lambda text, a: re.sub(r"[\s;]", "", text) == re.sub(r"[\s;]", "", a.formula),
        "exog_names": lambda names, a: {a.key(name): True for name in names},
        "exog": Only(
            lambda a: not a.has("lv="), lambda matrix, a: matrix.shape == (a.res.nobs, len(a.res.fe_params))
        ),
        "data": lambda data, a: data.param_names == list(a.res.params.index),
        "endog": lambda values, a: a.fitted_rows(values, a.response),
        **each(
            "fixed start", lambda values, a: {name: a.unit_of(name).back(v) for name, v in values.items()}
        ),
        "tref": lambda value, a: a.time.back(value) if has_line(a) else value is None,
        "time_unit": lambda name, a: name == a.change.time_unit,
        "temp_unit": lambda name, a: name == a.options.get("temp_unit"),
        "from_formula": lambda call, a: call.__func__ is a.example.entry.__func__,
        "fit": Only(
            among("slopes", "counts", "cold"), lambda call, a: a.estimates(call(reml=not a.res.reml))
        ),
        "fit_quietly": Only(
            among("crossed", "survival", "own curve", "slopes", "counts", "event times"), fit_quietly
        ),
        "with_response": lambda call, a: a.fitted_rows(call(own_response(a)).endog, a.response),
        "loglike": lambda call, a: {CODED: a.likelihood(call(nearby(a)))},
        "score": score,
        "hessian": hessian,
        "sample": Only(sampled, sample),
    },
    "Estimates": {
        "catalogue": INTERNAL,
        "concerns": lambda found, a: sorted({each.code for each in found}),
        "targets": labels,
        "diagnostics": codes,
        "confint": confint,
        "means": means,
        "slopes": slopes,
        "summary_frame": lambda call, a: a.targets(
            call().filter(["estimate", "std_error", "lower", "upper"])
        ),
        "contrasts": contrasts,
        "predict": predict,
        "get_prediction": get_prediction,
        "plot_confidence_eye": Only(one_of_each, plot_confidence_eye),
        "plot_ranef": Only(mixed, plot_ranef),
        "plot_residuals": plot_residuals,
        "plot_smooth": Only(smooth, plot_smooth),
    },
    "Results": {
        "fit": INTERNAL,
        **each("converged cov_type df_modelwc df_resid model nobs penalised reml", same),
        **each("params fe_params", lambda values, a: a.targets(values.to_frame("estimate"))),
        **each("bse bse_fe", lambda values, a: a.targets(values.to_frame("std_error"))),
        "dfs": lambda values, a: a.table(values.to_frame("df")),
        **each("tvalues pvalues", lambda values, a: tested(values.to_frame("test"), a)),
        "cov_params": lambda call, a: a.matrix(call()),
        "cov_re": lambda frame, a: a.matrix(frame),
        "conf_int": lambda call, a: a.targets(call()),
        **each("llf penalised_llf", lambda value, a: a.likelihood(value)),
        **each("aic bic", Only(unpenalised, lambda value, a: a.likelihood(value, times=-2))),
        "priors": lambda frame, a: a.table(frame),
        "fit_options": lambda options, a: options | {"priors": bool(options["priors"])},
        "summary": summary,
        "save": SAVES,
        "confint_inspect": Only(among("slopes", "counts", "survival", "own curve"), inspection),
        "profile_targets": profile_targets,
        "bootstrap": lambda call, a: {a.seeded: call(4, seed=1)},
        "t_test": t_test,
        **each("f_test wald_test", joint_test),
        "anova": lambda call, a: a.table(call()),
        "wald_test_terms": lambda call, a: tested(call().table, a),
        "compare_lr_test": Only(unpenalised, lambda call, a: np.array(call(a.smaller), float)),
        "r_squared": lambda call, a: np.asarray(call(), float),
        "ranef": lambda call, a: a.effects(call()),
        "random_effects": random_effects,
        "random_effects_cov": Only(among("slopes", "crossed", "survival"), random_effects_cov),
        "scale": Only(
            among("ols", "slopes", "own curve"), lambda value, a: a.response.spread.back(value**0.5)
        ),
        "deviance": Only(among("counts", "survival"), same),
        "influence": Only(among("slopes", "survival", "own curve"), lambda call, a: call("g")),
        "fittedvalues": lambda values, a: a.fitted_rows(values, a.response),
        "resid": lambda values, a: a.fitted_rows(values, a.response.spread),
        "resid_deviance": Only(one_of_each, lambda values, a: a.fitted_rows(values, NONE)),
        "resid_quantile": lambda values, a: {SEEDED: a.fitted_rows(values, NONE)},
        "check": checks,
        "resid_pearson": lambda values, a: a.fitted_rows(values, NONE),
        "simulate": simulate,
        "refit": lambda call, a: a.estimates(call(own_response(a))),
    },
    "TLSEstimates": {
        "tdt": tdt,
        "heat_injury": Only(has_line, heat_injury),
        "plot_survival": plot_survival,
        **each("plot_surface plot_tdt", Only(has_line, plot_over_temperature)),
    },
    "NLMMEstimates": {
        "plot_fit": Only(among("own curve"), lambda call, a: drawn(call(), (a.time, a.response)))
    },
    "TPCEstimates": {
        "performance": lambda call, a: call(trace(a)),
        "plot_performance": lambda call, a: drawn(call(), (a.temp, a.response)),
    },
    "TracePerformance": {
        "trace": INTERNAL,
        **each("alpha groups", same),
        "assayed": lambda value, a: a.temp.back(np.array(value)),
        "time_unit": lambda name, a: name is None,
        "temp_unit": lambda name, a: name == a.change.temp_unit,
        **each("frame final", performance_table),
        "diagnostics": codes,
        "plot": lambda call, a: len(call().axes),
        "save": SAVES,
    },
    "TraitEstimates": {
        **each("correlations repeatability", trait_table),
        "communality": Only(latent, trait_table),
        **each("lv_effects phylo_signal", Only(among("species"), trait_table)),
        "loadings": Only(latent, lambda call, a: a.response.spread.back(call().to_numpy())),
        "plot_loadings": Only(latent, lambda call, a: drawn(call(), (NONE, NONE))),
        "plot_correlations": lambda call, a: drawn(call(method="wald"), (NONE, NONE)),
    },
    "Prediction": {"df": lambda values, a: a.new_rows(values, NONE)},
    "PredictedRows": {
        "rows": INTERNAL,
        "effects": Only(mixed, same),
        "row_labels": lambda labels, a: a.new_rows(pd.Series(0, labels), NONE),
        "predicted_mean": lambda values, a: a.new_rows(values, a.response),
        "se_mean": lambda values, a: a.new_rows(values, a.response.spread),
        "conf_int": lambda call, a: a.new_rows(call(alpha=0.2), a.response),
        "band": Only(one_of_each, lambda call, a: a.new_rows(call(0.2).T, a.response)),
        "summary_frame": lambda call, a: a.new_table(call()),
    },
    "Average": {
        "results": lambda fits, a: len(fits),
        "table": lambda frame, a: a.table(frame[["n_params", "weight"]]),
        **each("weights tail_weights", lambda series, a: series.to_numpy()),
        "confint": lambda call, a: a.targets(call(a.slope, method="wald")),
        "predict": lambda call, a: a.new_rows(call(a.new), a.response),
        "get_prediction": Only(among("ols"), lambda call, a: call(a.new)),
        "plot_performance": Only(among("performance"), lambda call, a: drawn(call(), (a.temp, a.response))),
        "save": SAVES,
    },
    "Influence": {
        "cooks_distance": influences,
        "dfbetas": lambda frame, a: influences(frame[a.slope], a),
        "summary_frame": lambda call, a: influences(call()[f"dfb_{a.slope}"], a),
        "plot": lambda call, a: influences([bar.get_width() for bar in call().axes[0].patches], a),
    },
    "Inspection": {
        **each("alpha cutoff diagnostics", same),
        "parm": lambda label, a: a.label(label),
        "estimate": lambda value, a: a.own.back(value),
        **each("bounds curve", lambda frame, a: a.table(frame, a.own)),
        "plot": lambda call, a: drawn(call(), (a.own, NONE)),
        "save": SAVES,
    },
    "Bootstrap": {
        **each("nboot failures", same),
        "results": lambda res, a: a.estimates(res),
        "params": lambda frame, a: a.draws(frame),
        "draws": lambda call, a: a.draws(call(profiled(a))),
        "confint": lambda call, a: a.targets(call(profiled(a), alpha=0.5)),
        "save": SAVES,
    },
    "Injury": {
        "trace": INTERNAL,
        "alpha": same,
        "groups": same,
        **each("assayed cutoff", lambda value, a: a.temp.back(np.array(value))),
        "time_unit": lambda name, a: name in (None, a.change.time_unit),
        "temp_unit": lambda name, a: name == a.change.temp_unit,
        **each("frame final", injury_table),
        "diagnostics": codes,
        "plot": lambda call, a: drawn(call(), (NONE, a.temp), (NONE, NONE), (NONE, a.unit("up"))),
        "save": SAVES,
    },
    "TwoStage": {
        "concerns": INTERNAL,
        "frame": lambda frame, a: a.targets(frame),
        **each(
            "lethal_times left_out",
            lambda frame, a: a.table(
                frame.assign(temp=a.temp.back(frame["temp"]), LT50=a.time.back(frame.get("LT50", np.nan)))
            ),
        ),
        "joint": lambda res, a: a.estimates(res),
        "save": SAVES,
    },
    "Coverage": {
        "alpha": same,
        "replicates": lambda frame, a: a.table(frame.drop(columns="target"), a.own),
        "summary": lambda call, a: a.table(call().reset_index(drop=True), a.own),
        "save": SAVES,
    },
    "Posterior": {
        **each("concerns main noise_seed", INTERNAL),
        "targets": labels,
        **each("cut_off method", same),
        "model": lambda model, a: model.nobs,
        "reference": lambda res, a: a.estimates(res),
        "priors": lambda frame, a: {CODED: a.table(frame)},
        "diagnostics": lambda frame, a: {CHAIN: codes(frame, a)},
        **each("draws pilot", lambda frame, a: {CHAIN: a.draws(frame)}),
        "draws_of": lambda call, a: {CHAIN: a.draws(call(profiled(a)))},
        "summary": lambda call, a: sampled_rows(
            a.targets(pd.concat([call(alpha=0.5), call(profiled(a), 0.5)]))
        ),
        "ranef": lambda call, a: sampled_rows(a.effects(call(0.5))),
        "get_prediction": lambda call, a: call(a.new),
        "confint": credible(confint),
        "means": credible(means),
        "slopes": credible(slopes),
        "summary_frame": of_chains(lambda call, a: a.targets(call())),
        "contrasts": credible(contrasts),
        "predict": of_chains(predict),
        "plot_confidence_eye": of_chains(plot_confidence_eye),
        "plot_ranef": of_chains(plot_ranef, mixed),
        "plot_residuals": of_chains(plot_residuals),
        "to_arviz": to_arviz,
        "save": SAVES,
    },
    "TLSPosterior": {
        "tdt": credible(tdt),
        "heat_injury": posterior_injury,
        "plot_survival": of_chains(plot_survival),
        **each("plot_surface plot_tdt", of_chains(plot_over_temperature)),
    },
    "PosteriorPrediction": {
        "rows": INTERNAL,
        "row_labels": lambda labels, a: a.new_rows(pd.Series(0, labels), NONE),
        "predicted_mean": lambda values, a: {CHAIN: a.new_rows(values, a.response)},
        "se_mean": lambda values, a: {CHAIN: a.new_rows(values, a.response.spread)},
        "conf_int": of_chains(lambda call, a: a.new_rows(call(alpha=0.2), a.response)),
        "band": of_chains(lambda call, a: a.new_rows(call(0.2).T, a.response)),
        "effects": same,
        "draws": lambda frame, a: {CHAIN: a.new_rows(frame.T, a.response)},
        "summary_frame": posterior_prediction,
    },
}
