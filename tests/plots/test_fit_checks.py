import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tlsmixed as tm
from tlsmixed.results.residuals import quantile_residuals


def test_caterpillar_holds_the_blups_in_order(colonies):
    table = colonies.ranef().sort_values("estimate")
    (ax,) = colonies.plot_ranef().axes
    assert [label.get_text() for label in ax.get_yticklabels()] == list(table["level"])
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(bars.mean(axis=1), table["estimate"])
    np.testing.assert_allclose(np.ptp(bars, axis=1), 2 * stats.norm.ppf(0.975) * table["std_error"])


def test_many_levels_are_ranked_and_not_named(fit_assay):
    data = tm.simulate_tls(n_groups=200, sd_ctmax=1, phi=30, seed=1).sample(3000, random_state=1)
    (ax,) = fit_assay(data, "; CTmax ~ (1 | colony)").plot_ranef().axes
    assert len(ax.get_yticks()) < 15 and "200" in ax.get_ylabel()


def test_caterpillar_names_what_is_missing(colonies, lines):
    with pytest.raises(ValueError, match="no random effects"):
        lines.plot_ranef()
    with pytest.raises(ValueError, match="'colony', not 'site'"):
        colonies.plot_ranef("site")


def test_gaussian_quantile_residuals_are_the_pearson_residuals():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(50, 2)), columns=["x", "y"])
    res = tm.glmm("y ~ x", data).fit()
    qq, against = res.plot_residuals(seed=0).axes
    np.testing.assert_allclose(qq.lines[-1].get_ydata(), np.sort(res.resid_pearson), atol=1e-9)
    np.testing.assert_allclose(np.sort(against.lines[0].get_xdata()), np.sort(res.fittedvalues))


def test_residuals_of_counts_are_normal_only_under_the_right_family(fit_assay):
    data = tm.simulate_tls(n_groups=10, sd_ctmax=0, phi=3, seed=4)
    right, wrong = (
        quantile_residuals(fit_assay(data, family=f)._inference, 0)[1] for f in (None, "binomial")
    )
    assert stats.kstest(right, "norm").pvalue > 0.05
    assert stats.kstest(wrong, "norm").pvalue < 1e-3


def test_residuals_follow_the_seed_and_not_the_row_order(sheet, lines, fit_assay):
    shuffled = fit_assay(sheet.sample(frac=1, random_state=1), "; CTmax ~ line")
    drawn = quantile_residuals(lines._inference, 1)
    np.testing.assert_allclose(quantile_residuals(shuffled._inference, 1), drawn, atol=1e-5)
    assert not np.allclose(quantile_residuals(lines._inference, 2), drawn)
