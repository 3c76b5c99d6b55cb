"""The one search: what its options mean, and that it leaves a model as it was."""

import numpy as np
import pytest
from catalogue import fitted


@pytest.mark.parametrize("name", ["survival", "performance", "own curve", "vials"])
def test_ample_steps_give_the_same_fit(name):
    usual = fitted(name)
    for maxiter in (199, 1000):
        other = usual.model.fit_quietly(**usual.fit_options, maxiter=maxiter)
        np.testing.assert_allclose(other.params, usual.params, rtol=1e-9)


def test_a_results_model_has_the_results_likelihood_whatever_was_fitted_before():
    restricted = fitted("slopes").model.fit_quietly(reml=True)
    full = restricted.model.fit_quietly(reml=False)
    assert full.llf != pytest.approx(restricted.llf)
    for result in (restricted, full):
        assert result.model.loglike(result.params) == pytest.approx(result.llf)


def test_a_fit_by_another_rule_does_not_change_a_models_likelihood():
    default = fitted("vials")
    model = default.model.with_response(default.model.endog)
    laplace = model.fit_quietly(nagq=1)
    assert laplace.model.loglike(laplace.params) == pytest.approx(laplace.llf)
    assert model.loglike(default.params) == pytest.approx(default.llf, abs=1e-4)
