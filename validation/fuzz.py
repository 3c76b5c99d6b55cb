"""Fuzz the formula and target parsers: ``python -m validation.fuzz [--count 20000] [--seed 0]``.

Inputs are valid texts, spliced and mutated token by token. Each must quickly give a model or a target,
a FormulaError, or a DataError where it is the data that cannot serve.
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tlsmixed as tm

ASSAY = "survived | trials(total) ~ time(duration) + temp(temp)"
FORMULAS = {
    "tls": [
        f"{ASSAY}; CTmax ~ f * x + (1 | g)",
        f"{ASSAY}\nCTmax + z ~ C(f, Treatment('b')) + (1 | p | g); log_k ~ temp",
        "cbind(survived, total - survived) ~ temp(temp + 0) + time(duration / 60); up ~ f; log_phi ~ 1",
        "duration | cens(cut, duration * 2) ~ temp(temp); log_sigma ~ f + (1 || g:h)",
    ],
    "glmm": [
        "y ~ x + f + (1 + x | g) + (1 | h/f)",
        "np.log(y) | weights(total) ~ (x + f + temp)**2 - 1 + offset(x / 2); log_sigma ~ bs(x, df=4)",
        "y ~ 0 + f:center(x) + I(x**2) + Q('odd name') + `odd name`:f + poly(x, 2) + (0 + f || gr(g, cov=A))",
        "traits(y, x, temp) ~ f + latent(1 | g, d=1, unique=False, lv='h') + indep(1 | h)",
        "y ~ 0 + f + dep(0 + f | g) + {x * k} + x %in% f",
    ],
    "tpc": ["y ~ temp(temp); Tmax ~ f; log_rmax ~ 1 + (1 | g)"],
    "nlmm": ["y ~ a * expit((temp - 30) / b) ^ 2 + sqrt(abs(x)) - 1e-3 * pi; a ~ f + (1 | g)"],
}
TARGETS = [
    "CTmax[f=a, x=0.5] - CTmax[f='b']",
    "exp(log_z.Intercept) / (2 * z) ** -1.5",
    "LT[temp=31, survival=0.5, f=c]",
    "CTmax[time=4h, survival=0.1, Q('x')=1e-2]",
    "sqrt(sd(CTmax.Intercept|g)^2 + 1) * T_crit[rate=1, f=a]",
    "z[temp=33, survival=0.9]",
    "logit(up) + CTmax.f[T.b]:x",
]
ODD_TOKENS = [
    *"()[]{}|~;:,+-*/^=.'\"`\\#@%!<>&\n\t\0 é∞\u202e\ud800",
    *(
        "||",
        "**",
        "0",
        "1",
        "-1",
        "1e400",
        "9**9**9",
        "10**12",
        "9" * 5000,
        "nan",
        "inf",
        "True",
        "None",
        "''",
    ),
    *(
        "lambda",
        "for",
        "if",
        "not",
        ":=",
        "...",
        "1j",
        "b'a'",
        "f'{x}'",
        "d=",
        "df=",
        "cov=",
        "time=",
        "ramp",
    ),
]
_TOKEN = re.compile(r"\s*(?:[\w.]+|\*\*|\|\||%in%|'[^']*'|`[^`]*`|\S)")


class Outcome(NamedTuple):
    kind: str
    text: str
    result: str
    seconds: float


def example_data() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = tm.simulate_tls(n_groups=4, replicates=1, durations=(30, 120, 480), sd_ctmax=1, seed=0)
    g, rows = pd.factorize(data.pop("colony"))[0], len(data)
    made = {"g": g, "h": g % 2, "f": rng.choice(list("abc"), rows), "cut": rng.integers(0, 3, rows)}
    return data.assign(**made, **{name: rng.uniform(1, 2, rows) for name in ("x", "y", "odd name")})


def mutated(rng: Random, texts: list[str], donors: list[str]) -> str:
    tokens = _TOKEN.findall(rng.choice(texts))
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 6])):
        first, other = rng.randrange(len(tokens) + 1), _TOKEN.findall(rng.choice(donors))
        end, start = first + rng.choice([0, 1, 1, 1, 2, 5]), rng.randrange(len(other))
        if rng.random() < 0.5 and first < len(tokens):  # a word for a word gets past the syntax
            is_word = tokens[first][-1:].isalnum()
            tokens[first] = rng.choice([each for each in other if each[-1].isalnum() == is_word])
            continue
        own, times = tokens[first:end], rng.choice([2, 3, 40, 1500])
        opening, closing = rng.choice(["()", "()", "[]", ("I(", ")"), ("-", ""), ("exp(", ")"), ("x*", "")])
        tokens[first:end] = rng.choices(
            [
                [],
                [rng.choice(ODD_TOKENS)],
                other[start : start + rng.choice([1, 1, 2, 4, 9])],
                own * times,
                [opening] * (times - 1) + own + [closing] * (times - 1),
            ],
            [3, 5, 8, 1, 1],
        )[0]
    return "".join(tokens)


def readers() -> dict[str, Callable[[str], Any]]:
    data, given = example_data(), {"context": {"A": pd.DataFrame(0.5 * np.eye(4) + 0.5), "k": 2}}
    res = tm.tls(FORMULAS["tls"][0], data, "binomial", time_unit="minutes").fit_quietly()

    def named(entry: Callable[..., Any], formula: str, **options: Any) -> Any:
        return entry(formula, data, **given, **options).likelihood.names

    return {
        "tls": partial(named, tm.tls, tref=60),
        "glmm": partial(named, tm.glmm),
        "tpc": partial(named, tm.tpc),
        "nlmm": partial(named, tm.nlmm, start={"a": 1.5, "b": 3}),
        "target": lambda text: res.confint(text, method="wald"),
    }


def outcomes(count: int, seed: int) -> Iterator[Outcome]:
    rng, read = Random(seed), readers()
    texts, formulas = FORMULAS | {"target": TARGETS}, [text for each in FORMULAS.values() for text in each]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for kind in rng.choices(list(texts), [len(each) for each in texts.values()], k=count):
            text, began = mutated(rng, texts[kind], TARGETS if kind == "target" else formulas), process_time()
            try:
                read[kind](text)
                result = "accepted"
            except (tm.FormulaError, tm.DataError) as error:
                result = type(error).__name__
            except Exception as error:
                result = f"FAULT {type(error).__name__}: {str(error)[:100]}"
            yield Outcome(kind, text, result, process_time() - began)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    found = list(outcomes(options.count, options.seed))
    faults = [each for each in found if each.result.startswith("FAULT") or each.seconds > 2]
    for each in {
        each.result[:50]: each for each in sorted(faults, key=lambda each: -len(each.text))
    }.values():
        print(f"{each.kind} {each.text[:200]!r}: {each.result} ({each.seconds:.1f} s)")
    print(dict(Counter(each.result.split()[0] for each in found)))
    print(f"The slowest took {max(each.seconds for each in found):.2f} s.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
