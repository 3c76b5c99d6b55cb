"""Every family against scipy, and its sampler, moments, cdf and score against its density."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

import tlsmixed as tm
from tlsmixed.families import family_named

TRIALS = 9


class Law(NamedTuple):
    """A distribution from scipy, mixed with point masses."""

    body: Any
    atoms: dict = {}  # noqa: RUF012

    @property
    def weight(self):
        return 1 - sum(self.atoms.values())

    def mass(self, y):
        own = self.body.pmf(y) if hasattr(self.body, "pmf") else 0.0
        return self.weight * own + sum(p * (y == at) for at, p in self.atoms.items())

    def density(self, y):
        if hasattr(self.body, "pmf"):
            return self.mass(y)
        return np.where(self.mass(y) > 0, self.mass(y), self.weight * self.body.pdf(y))

    def cdf(self, y):
        return self.weight * self.body.cdf(y) + sum(p * (y >= at) for at, p in self.atoms.items())

    def moment(self, k):
        own = self.body.mean() if k == 1 else self.body.var() + self.body.mean() ** 2
        return self.weight * own + sum(p * at**k for at, p in self.atoms.items())


def beta(p, phi):
    return stats.beta(p * phi, (1 - p) * phi)


def with_ends(p, phi, c0, c1, keeps_mean):
    zero, one = 1 - expit(logit(p) - c0), expit(logit(p) - c1)
    return Law(beta((p - one) / (1 - zero - one) if keeps_mean else p, phi), {0: zero, 1: one})


def negative_binomial(mu, shape):
    return stats.nbinom(shape, shape / (shape + mu))


class Listed:
    """A distribution on a few whole numbers, with the methods of scipy's that `Law` reads."""

    def __init__(self, values, weights):
        body = stats.rv_discrete(values=(values, weights / np.sum(weights)))
        self.pmf, self.cdf, self.mean, self.var = body.pmf, body.cdf, body.mean, body.var


def truncated(body):
    return Listed(np.arange(1, 300), body.pmf(np.arange(1, 300)))


class GammaSum:
    """The positive part of a Tweedie distribution: the sum of a Poisson number of gammas, term by term."""

    def __init__(self, mu, phi, p):
        count, self.number = np.arange(1, 3000), mu ** (2 - p) / (phi * (2 - p))
        self.weights = stats.poisson.pmf(count, self.number) / -np.expm1(-self.number)
        self.terms = stats.gamma(count * (2 - p) / (p - 1), scale=phi * (p - 1) * mu ** (p - 1))

    def pdf(self, y):
        return self.terms.pdf(np.maximum(y, 1e-300)[:, None]) @ self.weights

    def cdf(self, y):
        return self.terms.cdf(y[:, None]) @ self.weights

    def mean(self):
        return self.terms.mean() @ self.weights

    def var(self):
        return (self.terms.var() + (self.terms.mean() - self.mean()) ** 2) @ self.weights


def tweedie(mu, phi, power):
    body = GammaSum(mu, phi, power)
    return Law(body, {0: np.exp(-body.number)})


# name -> the mean, the other parameters on their natural scales, and the distribution that they define
CASES = {
    "gaussian": (1.5, {"sigma": 0.7}, Law(stats.norm(1.5, 0.7))),
    "student_t": (1.5, {"sigma": 0.7, "nu": 9}, Law(stats.t(9, 1.5, 0.7))),
    "binomial": (0.3, {}, Law(stats.binom(TRIALS, 0.3))),
    "beta_binomial": (0.3, {"phi": 4}, Law(stats.betabinom(TRIALS, 1.2, 2.8))),
    "beta": (0.4, {"phi": 9}, Law(beta(0.4, 9))),
    "inflated_beta": (0.4, {"phi": 9, "c0": -2, "c1": 1}, with_ends(0.4, 9, -2, 1, True)),
    "ordered_beta": (0.6, {"phi": 9, "c0": 0.2, "c1": 2}, with_ends(0.6, 9, 0.2, 2, False)),
    "poisson": (2.5, {}, Law(stats.poisson(2.5))),
    "negative_binomial": (25, {"shape": 1.3}, Law(negative_binomial(25, 1.3))),
    "gamma": (2.5, {"shape": 3}, Law(stats.gamma(3, scale=2.5 / 3))),
    "lognormal": (-0.4, {"sigma": 0.5}, Law(stats.lognorm(0.5, scale=np.exp(-0.4)))),
    "zero_inflated_poisson": (2.5, {"zi": 0.3}, Law(stats.poisson(2.5), {0: 0.3})),
    "zero_inflated_negative_binomial": (4, {"shape": 2, "zi": 0.3}, Law(negative_binomial(4, 2), {0: 0.3})),
    "negative_binomial_1": (6, {"shape": 0.5}, Law(negative_binomial(6, 3))),
    "hurdle_poisson": (0.8, {"hu": 0.3}, Law(truncated(stats.poisson(0.8)), {0: 0.3})),
    "hurdle_negative_binomial": (
        2,
        {"shape": 0.7, "hu": 0.3},
        Law(truncated(negative_binomial(2, 0.7)), {0: 0.3}),
    ),
    "zero_inflated_binomial": (0.3, {"zi": 0.3}, Law(stats.binom(TRIALS, 0.3), {0: 0.3})),
    "tweedie": (2.0, {"phi": 1.8, "power": 1.4}, tweedie(2.0, 1.8, 1.4)),
    "gaussian_power": (-4.0, {"sigma": 0.2, "power": 0.5}, Law(stats.norm(-4, 0.4))),
    "hurdle_gamma": (2.5, {"shape": 3, "hu": 0.3}, Law(stats.gamma(3, scale=2.5 / 3), {0: 0.3})),
    "hurdle_lognormal": (
        0.4,
        {"sigma": 0.5, "hu": 0.3},
        Law(stats.lognorm(0.5, scale=np.exp(0.4)), {0: 0.3}),
    ),
}
every_family = pytest.mark.parametrize("name", CASES)


def working(name):
    family, natural = family_named(name), CASES[name][1]
    own = {each.name: each.working(float(natural[each.name])) for each in family.parameters}
    return own | {"trials": TRIALS, "precision": 1.0}


def draw(name, size):
    return family_named(name).sample(np.random.default_rng(1), np.full(size, CASES[name][0]), working(name))


def model_of(name, y, **options):
    """A random-intercept model, so that the tests of a family share one compiled kernel."""
    left = "y | trials(n)" if "trials" in family_named(name).accepts else "y"
    data = {"y": y, "n": np.full(len(y), TRIALS), "g": np.arange(len(y)) % 8}
    return tm.glmm(f"{left} ~ 1 + (1 | g)", data, name, **options)


def params_of(model, sd):
    mean, natural, _ = CASES[model.family.name]
    known = {"Intercept": model.link.forward(mean), "sd(Intercept|g)": sd} | natural
    known |= {f"{share}.Intercept": logit(natural[share]) for share in ("zi", "hu") if share in natural}
    return np.array([known[each] for each in model.likelihood.names], dtype=float)


@every_family
def test_density_equals_scipys(name):
    y = draw(name, 80)
    model = model_of(name, y).fit_quietly(nagq=1, reml=False).model  # exact where the SD is zero
    assert model.loglike(params_of(model, 0)) == pytest.approx(
        np.log(CASES[name][2].density(y)).sum(), abs=1e-9
    )


@every_family
def test_moments_are_those_of_the_density(name):
    family, (mean, _, law) = family_named(name), CASES[name]
    size = TRIALS if "trials" in family.accepts else 1
    assert family.expectation(mean, working(name)) == pytest.approx(law.moment(1) / size)
    assert family.variance(mean, working(name)) == pytest.approx(
        (law.moment(2) - law.moment(1) ** 2) / size**2
    )


@every_family
def test_expectation_takes_a_complex_step(name):
    family, mean, v = family_named(name), CASES[name][0], working(name)

    def moved(step):
        return family.expectation(mean + step, {key: value + step for key, value in v.items()})

    assert moved(1e-30j).imag / 1e-30 == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, abs=1e-7)


@every_family
def test_cdf_and_sampler_follow_the_density(name):
    (mean, _, law), y = CASES[name], np.sort(draw(name, 40_000))
    points = y[::200]
    below, through = family_named(name).cdf(points, np.full(len(points), mean), working(name))
    assert through == pytest.approx(law.cdf(points), abs=1e-12)
    assert through - below == pytest.approx(law.mass(points), abs=1e-12)
    # Kolmogorov's bound at the 0.001 level
    assert np.searchsorted(y, points, "right") / len(y) == pytest.approx(through, abs=1.95 / np.sqrt(len(y)))


@every_family
def test_score_is_the_slope_of_the_likelihood(name):
    model = model_of(name, draw(name, 80))
    params = params_of(model, 0.5)
    steps = 1e-4 * np.eye(len(params))
    numeric = [(model.loglike(params + step) - model.loglike(params - step)) / 2e-4 for step in steps]
    assert model.score(params) == pytest.approx(numeric, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("negative_binomial", "poisson"),
        ("zero_inflated_poisson", "poisson"),
        ("zero_inflated_negative_binomial", "poisson"),
        ("beta_binomial", "binomial"),
        ("negative_binomial_1", "poisson"),
        ("hurdle_negative_binomial", "hurdle_poisson"),
        ("zero_inflated_binomial", "binomial"),
    ],
)
def test_underdispersed_counts_reach_the_simpler_family_exactly(name, limit):
    y = np.random.default_rng(2).integers(3, 6, 80)
    wide, simple = model_of(name, y).fit(), model_of(limit, y).fit()
    assert wide.converged
    assert wide.llf == pytest.approx(simple.llf, abs=1e-9)
    assert np.isinf(wide.params.filter(["shape", "phi"])).all()


def test_negative_binomial_at_its_limit_is_the_poisson():
    family, y, mean = family_named("negative_binomial"), np.arange(12.0), np.full(12, 3.0)
    assert family.cdf(y, mean, {"shape": 0.0})[1] == pytest.approx(stats.poisson.cdf(y, 3), abs=1e-12)
    drawn = family.sample(np.random.default_rng(0), np.full(40_000, 3.0), {"shape": 0.0})
    assert (drawn.mean(), drawn.var()) == pytest.approx((3, 3), rel=0.03)


@pytest.mark.parametrize(
    ("mu", "phi", "power"),
    [(1e-4, 0.05, 1.5), (30, 0.02, 1.2), (5, 1, 1.011), (5, 0.5, 1.989), (1e6, 300, 1.7)],
)
def test_tweedie_is_its_sum_far_from_the_usual_values(mu, phi, power):
    family, law, v = family_named("tweedie"), tweedie(mu, phi, power), {"phi": phi, "power": power}
    y = family.sample(np.random.default_rng(3), np.full(40, mu), v)
    assert model_of("tweedie", y).loglike([np.log(mu), 0, phi, power]) == pytest.approx(
        np.log(law.density(y)).sum(), abs=1e-8
    )
    assert family.cdf(y, np.full(40, mu), v)[1] == pytest.approx(law.cdf(y), abs=1e-10)


@pytest.mark.parametrize("mu", [1e-12, 1e-3, 40])
@pytest.mark.parametrize("shape", [0.5, 1e4])
def test_truncated_counts_keep_their_digits(mu, shape):
    counts = np.arange(1, 4000)
    steps = np.log((shape + counts - 1) / counts * mu / (shape + mu))
    weights = np.exp(steps.cumsum() - steps.cumsum().max())
    weights /= weights.sum()
    family, v = family_named("hurdle_negative_binomial"), {"shape": 1 / shape, "hu": 0.0}
    assert family.expectation(mu, v) == pytest.approx(counts @ weights, rel=1e-10)
    assert family.cdf(counts[:60], mu, v)[1] == pytest.approx(weights.cumsum()[:60], abs=1e-10)
    y = counts[:16].astype(float)
    llf = model_of("hurdle_negative_binomial", y).loglike([np.log(mu), -50, 0, shape])
    assert llf == pytest.approx(np.log(weights[:16]).sum(), rel=1e-9)


def test_tweedie_comes_to_rest_beside_the_gamma():
    y = np.random.default_rng(2).lognormal(size=80)
    res = model_of("tweedie", y).fit_quietly()
    assert res.converged
    assert res.params["power"] == pytest.approx(1.99)
    with pytest.raises(ValueError, match="between 1 and 2"):
        model_of("tweedie", y, fixed={"power": 2.5})


def test_a_power_of_the_mean_needs_a_mean():
    data = {"t": np.arange(8.0), "y": [0, 1.1, 1.9, 3.3, 3.8, 5.4, 5.5, 7.6]}
    with pytest.raises(tm.DataError, match="exactly 0 in 1 rows"):
        tm.glmm("y ~ 0 + t", data, "gaussian_power")


def test_ordered_beta_without_zeros_or_ones_is_the_beta():
    y = draw("beta", 80)
    ordered, plain = model_of("ordered_beta", y).fit(), model_of("beta", y).fit()
    assert list(ordered.params.index) == list(plain.params.index)
    assert ordered.llf == pytest.approx(plain.llf, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("poisson", 1.5, "whole number.*offset"),
        ("negative_binomial", -1, "whole number"),
        ("zero_inflated_poisson", 0.5, "whole number"),
        ("gamma", 0, "not positive.*hurdle_gamma"),
        ("lognormal", -2, "not positive.*hurdle_lognormal"),
        ("hurdle_gamma", -1, "negative"),
        ("hurdle_poisson", 0.5, "whole number"),
        ("tweedie", -1, "negative"),
        ("zero_inflated_binomial", 10, "exceeds"),
        ("ordered_beta", 40, "outside 0 to 1.*percentages"),
        ("binomial", 10, "exceeds"),
    ],
)
def test_an_impossible_response_is_named(name, bad, message):
    y = draw(name, 16)
    y[3] = bad
    with pytest.raises(tm.DataError, match=f"(?s)'y'.*{message}"):
        model_of(name, y)
