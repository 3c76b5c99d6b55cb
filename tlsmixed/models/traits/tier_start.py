"""Before a model of several traits is fitted: which term is its residual, and where each tier starts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.covariance.declarations import Factors
from tlsmixed.covariance.latent import Latent
from tlsmixed.curves.links import Link
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.formula import Design, RandomDesign
from tlsmixed.formula.trait_design import ScoredDesign, Traits, by_trait
from tlsmixed.likelihood import Likelihood, Start

# At most so many other factorings are tried, each within this deviance of the principal axes.
_MOST_OTHERS, _OTHER_DEVIANCE = 6, 10.0


def with_residual(design: Design, family: Family, link: Link, fixed: Mapping[str, float]) -> Design:
    """The design, with a term that gives each row a variance of its own in the place of a Gaussian sigma."""
    terms = [each for each in design.random if _spans_rows(each)]
    if not terms:
        return design
    term, error, response = terms[0], terms[-1].term.span.error, design.response
    gives = "This term gives each row an effect of its own"
    if len(terms) > 1:
        raise error(f"{gives}, as {term.term.span.text} does, so the two cannot be told apart. Keep one.")
    if "binomial" in family.name and "negative" not in family.name:
        if response.trials is None or response.trials.max() == 1:
            raise error(f"{gives}, whose variance one trial cannot show. Use latent(..., unique=False).")
    elif family.name == "lognormal":
        raise error(
            f"{gives}, which repeats sigma. Take the response's logarithm and use the Gaussian family."
        )
    if (family.name, link.name) != ("gaussian", "identity") or "sigma" in fixed:
        return design
    if "sigma" in design.specified:
        raise error(f"{gives}, so it is the residual. Remove either it or the formula for sigma.")
    if response.weights is not None and not term.unique:
        raise error(f"{gives}, which leaves no residual for weights to act on. Use indep() or latent().")
    random = tuple(each for each in design.random if each is not term or term.rank)
    return replace(design, random=random, residual=term, fixed=design.fixed | {"sigma": by_trait(term)})


def _spans_rows(term: RandomDesign) -> bool:
    """Whether a term can give each row an independent effect, with any variance for each trait."""
    return term.is_per_row and term.known is None and (term.unique or term.rank == len(term.effects))


def trait_starts(design: Design, start: Start, eta: Floats, rows: Flags, is_linear: bool) -> list[Start]:
    """A start with a covariance for every tier, and others with different loadings.

    `eta` is the response on the link scale, and only the given `rows` tell of the mean.
    """
    assert design.traits is not None
    ((name, unit),) = start.units.items()
    residuals = (eta - start.values[name]) * rows
    count = len(design.traits.labels)
    units = _trait_spreads(design.traits, residuals, eta) if is_linear else np.full(count, unit)
    guesses = _starting_tiers(design, residuals, units)
    if isinstance(terms := design.fixed[name], ScoredDesign):  # the axis that the predictors favour
        slopes = terms.whitened[1][terms.n_free :]
        explained = slopes @ start.values[name] @ slopes / design.nobs
        guesses.append(_starting_tiers(design, residuals + 2 * explained, units)[0])
    return [replace(start, trait_units=units, tiers=tiers) for tiers in guesses]


def with_positive_diagonals(likelihood: Likelihood, x: Floats) -> Floats:
    """The same point, with each latent variable reflected so that its first loading is positive."""
    x, mean = x.copy(), likelihood.scored
    for block in likelihood.blocks:
        if isinstance(block.structure, Latent):
            x[block.span], signs = block.structure.reflected(x[block.span])
            if mean and mean.latent is block.structure:
                x[mean.scores] *= np.tile(signs, len(mean.design.predictors))
    return x


def _trait_spreads(traits: Traits, residuals: Floats, response: Floats) -> Floats:
    """Each trait's root mean square about the fixed terms."""
    counts = np.bincount(traits.codes)
    spreads, sizes = (np.sqrt(np.bincount(traits.codes, each**2) / counts) for each in (residuals, response))
    for label in np.array(traits.labels, dtype=object)[spreads <= 1e-13 * sizes]:
        raise DataError(f"The trait {label!r} is constant, or the fixed terms fit it exactly. Leave it out.")
    return spreads


def _starting_tiers(design: Design, residuals: Floats, units: Floats) -> list[dict[RandomDesign, Factors]]:
    """A start for every tier, followed by others that each give one latent term another set of axes."""
    options = {
        term: [
            Factors(each.loadings * units[:, None], each.unique * units**2)
            for each in _candidates(term, moment)
        ]
        for term, moment in _moments(design, residuals, units).items()
    }
    first = {term: each[0] for term, each in options.items()}
    return [first, *(first | {term: other} for term, each in options.items() for other in each[1:])]


def _moments(design: Design, residuals: Floats, units: Floats) -> dict[RandomDesign, Floats]:
    """Each tier's rough covariance in the traits' units, from the level means of what coarser tiers leave."""
    assert design.traits is not None
    terms = design.tiers
    sharing, traits, size = Counter(term.group for term in terms), design.traits.codes, len(units)
    left, moments = residuals / units[traits], {}
    for term in sorted({term.group: term for term in terms}.values(), key=lambda each: each.n_observed):
        cells = term.codes * size + traits
        counts = np.bincount(cells, minlength=term.n_observed * size)
        means = np.bincount(cells, left, len(counts)) / np.maximum(counts, 1)
        left, table = left - means[cells], means.reshape(-1, size)
        table = table / np.sqrt(np.count_nonzero(counts.reshape(-1, size), axis=0))
        moments[term.group] = table.T @ table / sharing[term.group] + 0.02 * np.eye(size)
    return {term: moments[term.group] for term in terms}


def _candidates(term: RandomDesign, moment: Floats) -> list[Factors]:
    """The principal axes, and then the other factorings that fit the moments nearly as well.

    A factor model's further maxima take a lesser axis for the last, or give one axis over to a single trait.
    """
    first, size = _principal_axes(moment, term.rank, term.unique), len(moment)
    if not 0 < term.rank < size:
        return [first]
    others = [_principal_axes(moment, term.rank, term.unique, skip=1)]
    for axis in moment / np.sqrt(1.05 * moment.diagonal()[:, None]) if term.unique else ():
        rest = _principal_axes(moment - np.outer(axis, axis), term.rank - 1, unique=True)
        others.append(Factors(np.column_stack([rest.loadings, axis]), rest.unique))
    loadings = np.array([each.loadings for each in (first, *others)])
    fitted = loadings @ loadings.swapaxes(1, 2)
    fitted += np.eye(size) * np.maximum(moment - fitted, 0.02)
    misfit = np.linalg.slogdet(fitted)[1] + (np.linalg.inv(fitted) * moment).sum(axis=(1, 2))
    deviances = term.n_observed * (misfit[1:] - misfit[0])
    return [
        first,
        *(others[k] for k in np.argsort(deviances)[:_MOST_OTHERS] if deviances[k] < _OTHER_DEVIANCE),
    ]


def _principal_axes(covariance: Floats, rank: int, unique: bool, skip: int = 0) -> Factors:
    """Factor analysis by a few steps of Lawley's iteration, or without unique parts, principal components."""
    total, size = covariance.diagonal(), len(covariance)
    if not rank:
        return Factors(np.empty((size, 0)), total)
    axes = -1 - np.append(np.arange(rank - 1), min(rank - 1 + skip, size - 1))
    psi = total / 2
    for _ in range(4 if unique else 1):
        roots, vectors = np.linalg.eigh(covariance / np.sqrt(psi * psi[:, None]))
        loadings = np.sqrt(psi)[:, None] * vectors[:, axes] * np.sqrt(np.maximum(roots[axes] - unique, 0.05))
        psi = np.maximum(total - (loadings**2).sum(axis=1), 0.1 * total)
    return Factors(loadings, psi * unique)
