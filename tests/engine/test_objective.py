"""What every marginal likelihood offers, whichever rule or closed form stands behind it."""

import numpy as np
import pytest
from catalogue import fitted

from tlsmixed.engine.newton import maximise
from tlsmixed.engine.restricted import restricted


@pytest.mark.parametrize("name", ["ols", "slopes", "traits", "counts", "vials", "penalised"])
def test_the_same_data_and_rule_give_the_same_likelihood(name):
    fit = fitted(name).fit.full
    again = fit.marginal.with_data(fit.likelihood.data).with_rule(fit.nagq)
    assert again(fit.x, fit.optimum.point).value == pytest.approx(fit.llf, abs=1e-5)
    assert again.rule_name == fit.marginal.rule_name
    assert bool(again.rule_name) == fit.likelihood.is_integrated


def test_another_rule_leaves_the_first_as_it_was():
    fit = fitted("counts").fit
    laplace = fit.likelihood.objective(1)
    before = laplace(fit.x).value
    nodes = laplace.with_rule("quadrature")
    assert nodes(fit.x).value != before == laplace(fit.x).value
    assert nodes.row_cost > laplace.row_cost == 1
    assert laplace.takes_effects_as_normal and not nodes.takes_effects_as_normal


def test_only_a_closed_form_is_restricted_without_an_anchor():
    linear = fitted("slopes").fit.full
    constant = linear.likelihood.restriction()
    closed = restricted(linear.marginal, linear.optimum, constant)
    anchor = maximise(linear.likelihood.marginal, linear.x)
    adjusted = restricted(linear.likelihood.marginal, anchor, constant)
    assert linear.likelihood.marginal.restricted(constant) is None
    x = linear.x * np.where(linear.problem.is_theta, 1.2, 1.0)
    assert adjusted(x, linear.likelihood.marginal(x)).value == pytest.approx(closed(x).value)
