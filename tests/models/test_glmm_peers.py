"""Fits against lme4, glmmTMB, statsmodels and direct likelihoods. glmm_simulated.csv is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

import tlsmixed as tm

DATA = pd.read_csv(Path(__file__).with_name("glmm_simulated.csv"))
SD = "sd(Intercept|g)"

# formula, family, link, log likelihood, the two coefficients, their standard errors, other parameters
PEERS = {
    # glmmTMB 1.1.14. The lognormal is its Gaussian fit of ln y with the Jacobian; the hurdle adds R's glm.
    "probit": ("hits | trials(n) ~ x + (1 | g)", "binomial", "probit", -408.6420595,
               (0.1899273, 0.3140992), (0.085948, 0.031600), {SD: 0.36}),
    "cloglog": ("hits | trials(n) ~ x + (1 | g)", "binomial", "cloglog", -407.9579162,
                (-0.1944181, 0.3463407), (0.090834, 0.034891), {SD: 0.378321}),
    "gamma": ("amount ~ x + (1 | g)", "gamma", None, -310.514288,
              (0.3924093, 0.5800474), (0.141947, 0.041923), {SD: 0.610954, "shape": 2.85394}),
    "lognormal": ("amount ~ x + (1 | g)", "lognormal", None, -313.2387458,
                  (0.2072478, 0.5766294), (0.146638, 0.042297), {SD: 0.62947, "sigma": 0.636453}),
    "beta": ("share ~ x + (1 | g); log_phi ~ f", "beta", None, 118.0429664,
             (0.3326412, 0.5387891), (0.133049, 0.045211), {SD: 0.563737, "log_phi.f[T.b]": -0.144846}),
    "zero_inflated": ("count ~ x + offset(np.log(t)) + (1 | g); zi ~ x", "zero_inflated_negative_binomial",
                      None, -554.3727804, (1.4615129, 0.4228659), (0.192662, 0.093301),
                      {SD: 0.776181, "shape": 2.276101, "zi.Intercept": -0.682566, "zi.x": 0.209996}),
    "hurdle": ("catch ~ x + (1 | g); hu ~ x", "hurdle_lognormal", None, -384.5043299,
               (0.1960738, 0.6068307), (0.149243, 0.054923),
               {SD: 0.619375, "sigma": 0.670642, "hu.x": -0.572899}),
    "dispersion": ("y ~ x + (1 | g); log_sigma ~ x", "gaussian", None, -303.712706,
                   (0.4255345, 0.5431171), (0.17832, 0.05022), {SD: 0.765338, "log_sigma.x": 0.138383}),
    "frequencies": ("count | weights(w) ~ x + offset(np.log(t)) + (1 | g)", "poisson", None, -2077.384949,
                    (0.8707963, 0.2863081), (0.243671, 0.021111), {SD: 1.07882}),
    # lme4 2.0.6, by REML. Its spelling of (f || g) is (1 | g) + (0 + fb | g), with a dummy column fb.
    "reml_precisions": ("y | weights(w) ~ x + offset(t) + (1 | g)", "gaussian", None, -361.260353,
                        (-0.8128797, 0.6157522), (0.168016, 0.064375), {SD: 0.699206, "sigma": 1.35252}),
    "reml_uncorrelated": ("y ~ x + (f || g)", "gaussian", None, -297.2251018,
                          (0.4518026, 0.5529929), (0.149012, 0.048209),
                          {SD: 0.609199, "sd(f[T.b]|g)": 0.696534}),
    "reml_nested": ("y ~ x + (1 | g/h)", "gaussian", None, -300.9613089,
                    (0.4272191, 0.5605057), (0.182699, 0.048128),
                    {SD: 0.748659, "sd(Intercept|g:h)": 0.450151}),
}  # fmt: skip


@pytest.mark.parametrize("case", PEERS)
def test_fit_equals_the_peers(case):
    formula, family, link, llf, coefficients, errors, others = PEERS[case]
    res = tm.glmm(formula, DATA, family, link).fit(reml=case.startswith("reml"), calibration="none")
    assert res.llf == pytest.approx(llf, abs=1e-5)
    assert list(res.params[["Intercept", "x"]]) == pytest.approx(coefficients, abs=1e-4)
    assert list(res.bse[["Intercept", "x"]]) == pytest.approx(errors, rel=2e-3)
    assert res.params[list(others)].to_dict() == pytest.approx(others, rel=5e-4)


def test_known_covariance_equals_a_multivariate_normal_likelihood():
    levels = np.arange(20)
    kernel = 2 * 0.6 ** np.abs(levels[:, None] - levels)
    shuffled = np.random.default_rng(0).permutation(levels)
    A = pd.DataFrame(kernel).loc[shuffled, shuffled]  # noqa: F841
    res = tm.glmm("y ~ x + (1 | gr(g, cov=A))", DATA).fit(reml=False)

    def direct(p):
        covariance = p[2] ** 2 * kernel[np.ix_(DATA.g, DATA.g)] + p[3] ** 2 * np.eye(len(DATA))
        root = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
        return stats.multivariate_normal.logpdf(DATA.y, p[0] + p[1] * DATA.x, root)

    assert res.llf == pytest.approx(direct(res.params.to_numpy()), abs=1e-8)
    assert optimize.approx_fprime(res.params.to_numpy(), direct, 1e-7) == pytest.approx(np.zeros(4), abs=5e-3)


def test_caterpillars_give_the_published_regression():
    """Crawley, The R Book, chapter 10."""
    res = tm.glmm("growth ~ tannin", {"growth": [12, 10, 8, 11, 6, 7, 2, 3, 3], "tannin": np.arange(9)}).fit()
    assert list(res.fe_params) == pytest.approx([11.7556, -1.2167], abs=5e-5)
    assert list(res.bse.iloc[:2]) == pytest.approx([1.0408, 0.2186], abs=5e-5)
    assert list(res.dfs.iloc[:2]) == pytest.approx([7, 7])


def test_without_random_terms_the_gaussian_fit_is_least_squares():
    ours, theirs = tm.glmm("y ~ x * f", DATA).fit(), smf.ols("y ~ x * f", DATA).fit()
    names = theirs.params.index
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-8)
    for what in ("params", "bse", "pvalues"):
        assert list(getattr(ours, what)[names]) == pytest.approx(list(getattr(theirs, what)), rel=1e-5)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("response", "family", "canonical"),
    [
        ("high", sm.families.Binomial(), True),
        ("count", sm.families.Poisson(), True),
        ("high", sm.families.Binomial(sm.families.links.Probit()), False),
        ("count", sm.families.NegativeBinomial(alpha=0.4), False),
        ("amount", sm.families.Gamma(), False),
        ("amount", sm.families.Gaussian(sm.families.links.Log()), False),
    ],
)
def test_without_random_terms_the_fit_is_statsmodels_glm(response, family, canonical):
    formula, data = f"{response} ~ np.tanh(x) + f", DATA.assign(high=1 * (DATA.y > 0.5))
    ours = tm.glmm(formula, data, family).fit(calibration="none")
    theirs = smf.glm(formula, data, family=family).fit(tol=1e-12)
    assert ours.fe_params.to_dict() == pytest.approx(theirs.params.to_dict(), abs=1e-5)
    if canonical:
        assert ours.bse.to_dict() == pytest.approx(theirs.bse.to_dict(), rel=1e-5)
        assert ours.llf == pytest.approx(theirs.llf, abs=1e-8)


@pytest.mark.parametrize(
    ("family", "link", "message"),
    [
        (sm.families.Gaussian(sm.families.links.Power(0.3), check_link=False), None, "links.*not 'power'"),
        (sm.families.Tweedie(), None, "not Tweedie"),
        ("poisson", "logit", "links.*not 'logit'"),
        ("nbinom2", None, "Unknown family.*negative_binomial"),
    ],
)
def test_an_unknown_family_or_link_raises(family, link, message):
    with pytest.raises(ValueError, match=message):
        tm.glmm("count ~ x", DATA, family, link)
