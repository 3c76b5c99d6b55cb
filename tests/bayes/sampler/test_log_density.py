"""The compiled joint density, with all its changes of variables, against dense algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.bayes.joint_prior import JointPrior
from tlsmixed.bayes.link_scale import LinkScale
from tlsmixed.bayes.sampler.geometry import LaplacePosterior, curvature_of
from tlsmixed.bayes.sampler.log_density import LogPosterior
from tlsmixed.bayes.sampler.model_arrays import SampledModel
from tlsmixed.bayes.unconstrained import UnconstrainedPrior
from tlsmixed.priors import Gamma, Normal, Uniform

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(RNG.normal(size=(70, 3)), columns=["y", "a", "b"]).assign(
    g=np.arange(70) % 7, h=np.arange(70) % 5, t=np.arange(70) // 6
)
DATA["y"] += np.sin(DATA["g"]) * (1 + DATA["a"]) + np.cos(DATA["h"])
A = pd.DataFrame(0.6 ** np.abs(np.subtract.outer(range(7), range(7))))
PEDIGREE = tm.pedigree({"id": range(8), "sire": [8, 8, 8, 0, 0, 3, 3, 5], "dam": [9, 9, -1, 1, 2, 4, 4, 6]})
TREE = tm.phylogeny("(((0:1,1:2):1,2:1,3:0.1):1,((4:1,5:1):2,(6:2,7:1):1):1);")


def build(model, priors):
    fit = model.fit_quietly()
    likelihood, joint = fit.fit.likelihood, JointPrior.of(priors, fit.catalogue)
    prior = UnconstrainedPrior(joint.factors)
    geometry = LaplacePosterior(joint.scale, prior).at_mode(
        [prior.nearest(joint.scale.from_engine(fit.fit.x))]
    )
    return LogPosterior(likelihood, prior, SampledModel.of(likelihood, geometry)), prior, geometry


def assert_gradient(joint, position):
    steps = 1e-4 * np.eye(joint.size)
    differences = [(joint(position + step)[0] - joint(position - step)[0]) / 2e-4 for step in steps]
    assert joint(position)[1] == pytest.approx(differences, rel=1e-6, abs=1e-6)


def dense_loglike(likelihood, x):
    """The Gaussian log likelihood, from the covariance of all rows."""
    design, mean = likelihood.design, next(iter(likelihood.predictors.values()))
    if likelihood.strata:
        variances = likelihood.strata.variances(x)[design.traits.codes]
    else:
        variances = np.full(design.nobs, likelihood.params(x)[-1] ** 2)
    covariance = np.diag(variances / (1 if design.response.weights is None else design.response.weights))
    for block in likelihood.blocks:
        z, codes, known = block.design.matrix, block.design.codes, block.structure.between_at(x[block.span])
        between = np.eye(block.design.n_levels) if known is None else known.dense()
        covariance += z @ block.matrix(x) @ z.T * between[np.ix_(codes, codes)]
    return stats.multivariate_normal.logpdf(
        design.response.value, mean.design.matrix @ mean.coefficients(x), covariance
    )


def assert_marginal_likelihood(model, priors, loglike=dense_loglike):
    (density, prior, geometry), gaps = build(model, priors), []
    for standard in 0.5 * np.random.default_rng(1).normal(size=(3, prior.size)):

        def at(e, standard=standard):
            return density(np.r_[standard, e])

        size, q = density.size - prior.size, geometry.centre + geometry.root @ standard
        precision = curvature_of(lambda e, at=at: at(e)[1][prior.size :], size, 1.0).reshape(size, size)
        mode = np.linalg.solve(precision, at(np.zeros(size))[1][prior.size :])
        x = LinkScale(model.likelihood).to_engine(prior.at(q)[0])
        integral = at(mode)[0] - np.linalg.slogdet(precision)[1] / 2
        gaps.append(integral - prior.log_density(q)[0] - loglike(model.likelihood, x))
    assert np.ptp(gaps) < 1e-7
    assert_gradient(density, np.random.default_rng(2).normal(size=density.size))


@pytest.mark.parametrize(
    ("terms", "fixed"),
    [
        ("(1 + a + b | g)", None),
        ("(1 + a | g) + (0 + b | g) + (1 | h)", None),
        ("(1 + a | gr(g, cov=A)) + (1 | g)", None),
        ("(1 + a | gr(g, cov=PEDIGREE)) + (1 | g) + (1 | h)", None),
        ("(1 | gr(g, cov=TREE)) + (0 + a + b | gr(h, cov=PEDIGREE))", {"sd(a|h)": 0.0}),
        ("ar1(t | g) + (1 | g) + ou(b | h)", None),
        ("matern(a, b | h, nu=1.5) + ar1(h)", {"rho(ar1)": -0.5}),
        ("(1 + a | g) + (1 | h)", {"sd(a|g)": 0.7, "sd(Intercept|h)": 0.0}),
        ("(1 + a + b | g)", {"cor(a,b|g)": 0.4, "sd(a|g)": 0.7}),
        ("(1 + a + b | g)", {"cor(Intercept,b|g)": -0.3, "cor(a,b|g)": 0.0}),
        ("(1 + a + b | g)", {"sd(Intercept|g)": 0.0, "sd(b|g)": 0.5}),
        ("(1 + a | g)", {"sd(Intercept|g)": 1.0, "sd(a|g)": 0.5, "cor(Intercept,a|g)": 1.0}),
    ],
)
def test_integrating_out_the_effects_leaves_the_marginal_likelihood(terms, fixed):
    model = tm.glmm(f"y ~ a + {terms}", DATA, fixed=fixed)
    assert_marginal_likelihood(model, {"a": Uniform(-2, 2), "sigma": Gamma(1, 0.5)})


@pytest.mark.parametrize(
    ("formula", "fixed"),
    [
        ("value ~ latent(0 + trait | site) + indep(0 + trait | site_species)", None),
        ("value ~ latent(0 + trait | site, d=2, unique=False)", None),
        ("value ~ indep(0 + trait | site) + dep(0 + trait | site_species)", None),
        ("value ~ dep(0 + trait | site_species)", {"cor(trait[t1],trait[t3]|site_species)": 0.2}),
        ("value | weights(w) ~ (1 | site) + latent(0 + trait | site_species)", None),
        ("value ~ latent(0 + trait | site_species)", {"unique_sd(trait[t2]|site_species)": 0.4}),
    ],
)
def test_the_same_holds_for_traits_with_missing_cells(formula, fixed):
    data = tm.simulate_traits(8, seed=1).sample(frac=0.9, random_state=1)
    data["w"] = 1 + data.index % 3
    assert_marginal_likelihood(tm.glmm(formula.replace("~", "~ 0 + trait +"), data, fixed=fixed), None)


def test_a_trees_effects_are_standard_normal_given_the_parameters():
    joint, prior, _ = build(tm.glmm("y ~ a + (1 + a | gr(g, cov=TREE))", DATA), None)
    size, centre = joint.size - prior.size, np.zeros(prior.size)
    assert joint(np.zeros(joint.size))[1][prior.size :] == pytest.approx(0, abs=1e-6)
    curvature = curvature_of(lambda e: joint(np.r_[centre, e])[1][prior.size :], size, 1.0)
    assert curvature == pytest.approx(np.eye(size), abs=1e-6)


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


@pytest.mark.parametrize("fixed", [None, {"sigma": 1.2}, {"range(ou|g)": 0.3}])
def test_and_for_correlated_residuals(fixed):
    model = tm.glmm("y ~ a + (1 | g) + ou(b | g, residual=True)", DATA, fixed=fixed)
    assert_marginal_likelihood(model, {}, lambda likelihood, x: likelihood.objective()(x).value)
