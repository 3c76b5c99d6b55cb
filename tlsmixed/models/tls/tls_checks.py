"""The checks that are particular to thermal assays: a bend in the line, and the shape of the sigmoid."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.fixed_terms import lacking_terms
from tlsmixed.curves.sigmoids import SIGMOIDS, Sigmoid
from tlsmixed.families.censored.event_times import EVENT_TIMES
from tlsmixed.numerics import functions
from tlsmixed.results.residuals import probabilities

#: The shares of the way from `low` to `up` at which sigmoids are compared. The asymptotes take up the rest.
_SHARES = np.linspace(0.02, 0.98, 96)
#: Residuals tell of the errors' shape only while the random effects take less than this share of them.
_MOST_LEVERAGE = 0.15
#: The steps in location and log scale from which a quadratic is fitted.
_STEP = 0.02
_STENCIL = _STEP * np.array([[0, 1, -1, 0, 0, 1], [0, 0, 0, 1, -1, 1]])[..., None]


def bent_line(examination: Examination) -> Iterator[Finding]:
    """Whether z changes with the temperature."""
    if "z" not in examination.likelihood.parameters or not examination.is_free("z"):
        return iter(())
    terms = [("z", each.text, each.columns[0]) for each in examination.axes]
    return lacking_terms(examination, "curvature", terms, lambda _: "The thermal death time line bends")


@functools.cache
def _reshapings(shape: str) -> tuple[list[str], Floats, Floats]:
    """The other sigmoids; the change in log k, at each share, that makes each; and its slope in log |x|."""
    own, others = SIGMOIDS[shape], [name for name in SIGMOIDS if name != shape]
    x = own.quantile(_SHARES)
    changes = np.log([SIGMOIDS[name].quantile(_SHARES) / x for name in others])
    changes = changes[:, len(x) // 2, None] - changes
    return others, changes, x * np.gradient(changes, x, axis=1)


def other_sigmoid(examination: Examination) -> Iterator[Finding]:
    """A one-sided score test towards each other sigmoid, which is this one with a k that changes along it."""
    if not ((expansion := examination.expansion) and examination.is_free("k")):
        return
    curve = examination.likelihood.curve
    others, changes, slopes = _reshapings(curve.shape)  # type: ignore[attr-defined]
    low, up, means = expansion.parameter("low"), expansion.parameter("up"), expansion.distribution[0]
    if (pools := expansion.arrays.pools) is not None:
        means = np.bincount(pools, means) / np.bincount(pools)
    place = ((means - low) / (up - low) - _SHARES[0]) / (_SHARES[1] - _SHARES[0])
    place = np.minimum(np.maximum(place, 0), len(_SHARES) - 1.001)
    at = np.fmax(place, 0).astype(np.intp)
    columns = changes.take(at, axis=1) + (place - at) * (changes[:, 1:] - changes[:, :-1]).take(at, axis=1)
    owners = np.full(len(others), list(examination.likelihood.parameters).index("k"))
    score, variance = expansion.added(owners, columns, examination.of_interest / 2)
    # The columns follow the BLUPs, which follow the rows' errors.
    is_inside = (place > 0) & (place < len(_SHARES) - 1.01)
    score = score - slopes @ np.bincount(at, expansion.leverage * is_inside, len(_SHARES))
    if np.isnan(variance).all():
        return
    z, gains = score / np.sqrt(variance), score - variance / 2
    best = np.fmax(gains if (gains > 0).any() else z, -np.inf).argmax()
    seen = f"Survival falls along the sigmoid {others[best]!r}, rather than {curve.shape!r}"  # type: ignore[attr-defined]
    action = f'curve="{others[best]}"'
    yield Finding("distribution", z[best], special.ndtr(-z[best]), seen, action, gains[best] > 0, len(others))


def other_event_times(examination: Examination) -> Iterator[Finding]:
    """How much better each other family fits the errors, with a location and a scale of its own.

    A likelihood ratio against the true distribution passes r with a chance of at most 1 / r.
    """
    family, expansion = examination.likelihood.family, examination.expansion
    if not expansion or expansion.leverage.sum() > _MOST_LEVERAGE * expansion.frequencies.sum():
        return
    own, counts = family.sigmoid, expansion.frequencies  # type: ignore[attr-defined]
    below, through = probabilities(family, expansion.response, *expansion.distribution)
    if family.is_unbounded and examination.likelihood.curve.sign < 0:  # type: ignore[attr-defined]
        below, through = 1 - through, 1 - below  # on a cooling ramp, a later failure is a lower temperature
    shares = 1 - np.clip([below, through], 1e-15, 1 - 1e-15)
    ends = own.quantile(shares) + np.array([[-1e-3], [1e-3]]) * (shares[0] - shares[1] < 1e-9)
    ends[0, below == 0], ends[1, through == 1] = -40.0, 40.0
    ends[0, (below == 0) & (through == 0)], ends[1, (below == 1) & (through == 1)] = (
        ends[1].min(),
        ends[0].max(),
    )
    centres = np.clip(shares.mean(axis=0), 0.03, 0.97)
    weights, x = counts / counts.sum(), own.quantile(centres)
    fitted, centred, x = _log_likelihood(own, ends, counts), ends - weights @ x, x - weights @ x
    for name, kind in EVENT_TIMES.items():
        if name == family.name:
            continue
        # The other's errors start as the straight line through its quantiles against these.
        y = kind.sigmoid.quantile(centres)
        errors = weights @ y + (weights @ (x * y)) / (weights @ (x * x)) * centred
        gain = float(_log_likelihood(kind.sigmoid, errors, counts) - fitted)
        if examination.thorough or gain > 1:
            gain = _highest(kind.sigmoid, errors, counts) - _highest(own, ends, counts)
        seen = f"The {name} family fits the event times better, by about {2 * gain:.0f} in AIC"
        yield Finding("distribution", 2 * gain, np.exp(-gain), seen, f'family="{name}"')


def _log_likelihood(sigmoid: Sigmoid, ends: Floats, counts: Floats) -> Floats:
    """That of errors between two `ends`, each from the tail in which it keeps its digits."""
    before, through = sigmoid.dying(functions, ends)
    chances, is_late = through - before, before > 0.999
    chances[is_late] = np.subtract(*sigmoid.surviving(functions, ends[:, is_late]))
    return np.log(np.maximum(chances, 1e-300)) @ counts


def _highest(sigmoid: Sigmoid, ends: Floats, counts: Floats) -> float:
    """The log likelihood after a few Newton steps in the errors' location and log scale."""
    best = -np.inf
    for _ in range(5):
        at, right, left, wide, narrow, both = _log_likelihood(
            sigmoid, _STENCIL[0] + np.exp(_STENCIL[1]) * ends[:, None], counts
        )
        if not at > best + 0.01:
            return max(at, best)
        cross = right + wide - both - at
        curvature = np.array([[2 * at - right - left, cross], [cross, 2 * at - wide - narrow]])
        step = _STEP * np.linalg.lstsq(curvature, np.array([right - left, wide - narrow]) / 2)[0]
        shift, stretch = step / max(1.0, 3 * np.abs(step).max())
        best, ends = at, shift + np.exp(stretch) * ends
    return best
