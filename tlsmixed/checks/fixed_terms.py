"""Checks for fixed terms that a model lacks: a bend in its mean, or a change in its spread."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.expansion import SPANNED, inverse_of
from tlsmixed.checks.tails import explained_tail

#: For a diagnostic, the least squared score a row. A normal SD then changes by a tenth in a covariate's SD.
_MATERIAL_SPREAD = 0.015


def lacking_terms(
    examination: Examination, check: str, terms: Sequence[tuple[str, str, Floats]], seen: Callable[[int], str]
) -> Iterator[Finding]:
    """The strongest of the score tests of some terms: each a parameter of the mean, a text and a column.

    The columns are those of the expansion's rows. `seen` says what the failure of a term, by number, means.
    """
    if not (terms and (expansion := examination.expansion)):
        return
    fit, names = examination.fit, list(examination.likelihood.parameters)
    owners, columns = (
        np.array([names.index(each[0]) for each in terms]),
        np.array([each[2] for each in terms]),
    )
    total = len(expansion.firsts) - len(expansion.owners) * fit.reml
    df = len(expansion.firsts) - len(expansion.owners) - 1
    is_linear = examination.likelihood.is_linear
    score, variance = expansion.added(owners, columns, examination.of_interest * (df > 50 or not is_linear))
    squares = np.fmax(score**2 / variance, -1.0)
    best, tests = int(squares.argmax()), int(np.count_nonzero(squares >= 0))
    if not tests or df < 1:
        return
    # A linear model's sigma has taken up the term's sum of squares, so the exact test is known.
    pvalue = explained_tail(squares[best] / total, df) if is_linear else special.chdtrc(1, squares[best])
    action = examination.lines.with_term(*terms[best][:2]) if examination.is_of_interest(pvalue) else ""
    yield Finding(check, squares[best], pvalue, action and seen(best), action, tests=tests)


def curvature(examination: Examination) -> Iterator[Finding]:
    """The square of each numeric term."""
    names = (name for _, name in examination.curve_parameters)
    numbers = [(name, each) for name in names for each in examination.covariates(name, with_factors=False)]

    def seen(k: int) -> str:
        return (
            f"The effect of {numbers[k][1].text} on {examination.lines.shown(numbers[k][0])} is not straight"
        )

    squares = [(name, _squared(each.text), each.columns[0] ** 2) for name, each in numbers]
    return lacking_terms(examination, "curvature", squares, seen)


def _squared(term: str) -> str:
    inner = term[1:] if term.startswith("I(") else f"({term[1:-1]})" if term.startswith("{") else term
    return f"I({inner}**2)"


def unequal_spread(examination: Examination) -> Iterator[Finding]:
    """Each covariate as a term of the dispersion, by Koenker's (1981) form of the score test."""
    likelihood, expansion = examination.likelihood, examination.expansion
    spreads = [(k, name) for k, (name, each) in enumerate(likelihood.parameters.items()) if each.spread]
    if not (expansion and spreads and examination.is_free(spreads[0][1])) or likelihood.strata:
        return
    (k, name), arrays, counts = spreads[0], expansion.arrays, expansion.frequencies
    effects = (
        each for _, parameter in examination.curve_parameters for each in examination.covariates(parameter)
    )
    covariates = {each.text: each.columns for each in (*examination.axes, *effects)}
    texts, columns = [text for text, block in covariates.items() for _ in block], list(covariates.values())
    if arrays.joint:
        scores = arrays.averaged[k]
    else:
        scores = expansion.scores[0] ** 2 / expansion.weights[0, 0] - 1 + expansion.leverage
    is_normal = likelihood.family.name == "gaussian" and likelihood.design.response.cens is None
    if is_normal and (means := _positive_means(examination)) is not None:
        texts, columns = [*texts, ""], [*columns, np.log(means)[None]]
    if not texts or len(scores) < 10:
        return
    given, whole = arrays.design[arrays.problem.owners == k], np.concatenate(columns)
    weighted = given * counts
    left = whole - np.dot(whole @ weighted.T @ inverse_of(weighted @ given.T), given)
    sizes, noise = left * left, scores * scores / counts
    own, pooled = sizes @ noise, sizes @ counts * (noise.sum() / counts.sum())
    if is_normal:  # every row tells as much of the spread
        variance = np.maximum(pooled, (2 * pooled + own) / 3)
    else:
        variance = np.maximum(np.maximum(pooled, own), sizes @ arrays.weights[k, k])
    is_new = sizes.sum(axis=1) > SPANNED * np.vecdot(whole, whole)
    if not is_new.any():
        return
    squares = np.where(is_new, (left @ scores) ** 2 / variance, -1.0)
    best = squares.argmax()
    pvalue, action = special.chdtrc(1, squares[best]), ""
    if examination.is_of_interest(pvalue):
        action = examination.lines.with_term(name, texts[best]) if texts[best] else 'family="gaussian_power"'
    seen = f"The spread of the response changes with {texts[best] or 'its mean'}"
    is_material = squares[best] > _MATERIAL_SPREAD * counts.sum()
    yield Finding("unequal_spread", squares[best], pvalue, seen, action, is_material, int(is_new.sum()))


def _positive_means(examination: Examination) -> Floats | None:
    """The fitted means of a normal response, if its SD could be a power of them."""
    expansion, likelihood = examination.expansion, examination.likelihood
    if not expansion or "gaussian_power" not in examination.families:
        return None
    means = likelihood.design.response.value[expansion.firsts]
    means = (
        expansion.distribution[0]
        if expansion.arrays.joint
        else means - expansion.scores[0] / expansion.weights[0, 0]
    )
    return means if means.min() > 0 else None
