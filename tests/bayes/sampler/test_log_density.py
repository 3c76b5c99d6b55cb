"""The compiled joint density, with all its changes of variables, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.bayes.priors import scales
from tlsmixed.bayes.priors.factors import factors_of
from tlsmixed.bayes.priors.joint_prior import resolve
from tlsmixed.bayes.priors.unbounded import Chart
from tlsmixed.bayes.sampler.geometry import Approximation, curvature_of
from tlsmixed.bayes.sampler.log_density import Joint, lay_out
from tlsmixed.priors import Gamma, Normal, Uniform

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(RNG.normal(size=(70, 3)), columns=["y", "a", "b"]).assign(
    g=np.arange(70) % 7, h=np.arange(70) % 5
)
DATA["y"] += np.sin(DATA["g"]) * (1 + DATA["a"]) + np.cos(DATA["h"])
A = pd.DataFrame(0.6 ** np.abs(np.subtract.outer(range(7), range(7))))


def build(model, priors):
    fit = model.fit()
    likelihood, chart = fit.fit.likelihood, Chart(factors_of(resolve(priors, fit.catalogue), fit.catalogue))
    geometry = Approximation(likelihood, chart).at_mode(
        [chart.nearest(scales.from_engine(likelihood, fit.fit.x))]
    )
    return Joint(likelihood, chart, lay_out(likelihood, geometry)), chart, geometry


def assert_gradient(joint, position):
    steps = 1e-4 * np.eye(joint.size)
    differences = [(joint(position + step)[0] - joint(position - step)[0]) / 2e-4 for step in steps]
    assert joint(position)[1] == pytest.approx(differences, rel=1e-6, abs=1e-6)


def dense_loglike(likelihood, x):
    params = dict(zip(likelihood.names, likelihood.params(x), strict=True))
    covariance = params["sigma"] ** 2 * np.eye(len(DATA))
    for term, block in enumerate(likelihood.blocks):
        z, codes, known = block.design.matrix, block.design.codes, block.design.known
        between = np.eye(block.design.n_levels) if known is None else known.dense()
        covariance += z @ likelihood.block_matrix(term, x) @ z.T * between[np.ix_(codes, codes)]
    return stats.multivariate_normal.logpdf(
        DATA["y"], params["Intercept"] + params["a"] * DATA["a"], covariance
    )


@pytest.mark.parametrize(
    ("terms", "fixed"),
    [
        ("(1 + a + b | g)", None),
        ("(1 + a | g) + (0 + b | g) + (1 | h)", None),
        ("(1 + a | gr(g, cov=A)) + (1 | g)", None),
        ("(1 + a | g) + (1 | h)", {"sd(a|g)": 0.7, "sd(Intercept|h)": 0.0}),
    ],
)
def test_integrating_out_the_effects_leaves_the_marginal_likelihood(terms, fixed):
    model = tm.glmm(f"y ~ a + {terms}", DATA, fixed=fixed)
    (joint, chart, geometry), gaps = build(model, {"a": Uniform(-2, 2), "sigma": Gamma(1, 0.5)}), []
    for standard in np.random.default_rng(1).normal(size=(3, chart.size)):

        def at(e, standard=standard):
            return joint(np.r_[standard, e])

        size, q = joint.size - chart.size, geometry.centre + geometry.root @ standard
        precision = curvature_of(lambda e, at=at: at(e)[1][chart.size :], size, 1.0)
        mode = np.linalg.solve(precision, at(np.zeros(size))[1][chart.size :])
        x = scales.to_engine(model.likelihood, chart.at(q)[0])
        integral = at(mode)[0] - np.linalg.slogdet(precision)[1] / 2
        gaps.append(integral - chart.log_density(q)[0] - dense_loglike(model.likelihood, x))
    assert np.ptp(gaps) < 1e-7
    assert_gradient(joint, np.random.default_rng(2).normal(size=joint.size))


def test_a_tls_posterior_is_nearly_standard_normal_and_has_the_right_gradient():
    data = tm.datasets.load("colonies")
    data["half"], data["odd"] = data["colony"] < "c08", data.index % 2 == 0
    formula = (
        "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony); k ~ half + odd"
    )
    joint = build(tm.tls(formula, data, family="binomial", tref=60), {"k": Normal(5, 2)})[0]
    assert_gradient(joint, np.random.default_rng(2).normal(size=joint.size))
    curvatures = np.linalg.eigvalsh(curvature_of(lambda position: joint(position)[1], joint.size, 1e-3))
    assert 0.7 < curvatures.min() < curvatures.max() < 1.4
