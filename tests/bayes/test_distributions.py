import numpy as np
import pytest
from scipy import stats

from tlsmixed import priors as p
from tlsmixed.bayes.adapters import Frozen

EVERY = [
    p.Normal(5, 2.5),
    p.HalfNormal(2),
    p.StudentT(3, 1, 2),
    p.Laplace(1, 2),
    p.Uniform(2, 7),
    p.Exponential(100),
    p.Gamma(0.35, 0.2),
    p.GammaPrecision(3, 8),
    p.Beta(2, 5),
    p.LKJ(3),
    Frozen(stats.lognorm(0.4, scale=3)),
]


@pytest.mark.parametrize(
    ("prior", "limits", "digits"),
    [
        (p.Exponential(100), (2.5, 368.9), 1),
        (p.Beta(2, 2), (0.094, 0.906), 3),
        (p.Gamma(0.35, 0.1), (0.182, 0.572), 3),
        (p.Gamma(0.35, 0.2), (0.074, 0.837), 3),
        (p.Gamma(0.35, 0.3), (0.020, 1.134), 3),
        (p.Normal.from_interval(25, 45), (25, 45), 9),
    ],
)
def test_central_intervals(prior, limits, digits):
    assert tuple(np.round(prior.interval(), digits)) == limits


@pytest.mark.parametrize("prior", EVERY, ids=repr)
def test_kernel_and_slope_are_scipys(prior):
    at, logpdf = prior.scipy.ppf([0.01, 0.3, 0.6, 0.99]), prior.scipy.logpdf
    assert np.ptp(prior.log_kernel(at) - logpdf(at)) < 1e-10
    slopes = prior.log_kernel(at + 1e-50j).imag * 1e50
    assert slopes == pytest.approx((logpdf(at + 1e-7) - logpdf(at - 1e-7)) / 2e-7, rel=1e-5, abs=1e-7)
    assert prior.support == pytest.approx(prior.scipy.support())


def test_gamma_precision_is_gamma_in_the_precision():
    assert p.GammaPrecision(3, 8).scipy.cdf(1.7) == pytest.approx(stats.gamma.sf(1.7**-2, 3, scale=1 / 8))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: p.Normal(0, 0), "positive number for sd"),
        (lambda: p.Normal(np.nan, 1), "finite number for mean"),
        (lambda: p.Gamma("1", 1), "positive number for mean"),
        (lambda: p.Uniform(2, 1), "lower below upper"),
        (lambda: p.Normal.from_interval(45, 25), "below upper"),
        (lambda: p.Normal(0, 1).interval(0.95), "use 0.05"),
        (lambda: p.Flat().interval(), "no interval"),
        (lambda: p.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: p.MultivariateNormal([0, 0], np.eye(3)), "a row for each mean"),
        (lambda: p.flextpc("strong"), "kind must be"),
        (lambda: p.flextpc(Tmax=35), "must be a range"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_flextpc_sets():
    weak, firm = p.flextpc(Tmax=(25, 45), rmax=150), p.flextpc("informative", rmax=100)
    assert weak.pop("Tmax").interval() == pytest.approx((25, 45))
    assert weak == {
        "rmax": p.Uniform(0, 150),
        "alpha": p.Uniform(0, 1),
        "beta": p.Gamma(0.35, 0.2),
    }
    assert firm == {
        "rmax": p.Exponential(100),
        "alpha": p.Beta(2, 2),
        "beta": p.Gamma(0.35, 0.1),
    }


def test_plot_draws_the_density():
    x, y = p.Gamma(4, 2).plot().axes[0].lines[0].get_data()
    assert y == pytest.approx(stats.gamma.pdf(x, 4))
