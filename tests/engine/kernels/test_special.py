import mpmath as mp
import pytest

from tlsmixed.engine.kernels import special

FUNCTIONS = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-40, -2, 0.3, 25]),
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-3, 0.1, 2, 800]),
    "ndtr": (mp.ncdf, [-9, -1.5, 0.4, 3]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-60, -12.5, -11.5, -1, 0.5, 7]),
    "log1mexp": (lambda x: mp.log(-mp.expm1(-x)), [1e-9, 0.2, 3, 40]),
    "log_gamma": (mp.loggamma, [1e-6, 0.3, 2.5, 9.9, 10.1, 3e5]),
    "log1p_ratio": (lambda x: mp.log1p(x) / x, [1e-12, 0.049, 0.051, 2, 1e6]),
    "gumbel_survival": (lambda x: mp.exp(-mp.exp(x)), [-20, -1, 0.5, 3]),
}


def derivatives(function, x):
    with mp.workdps(80):
        return [float(d) for d in mp.diffs(function, mp.mpf(x), 3, h=mp.mpf(10) ** -25)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_and_three_derivatives(name):
    function, points = FUNCTIONS[name]
    for x in points:
        assert getattr(special, name)(float(x)) == pytest.approx(
            derivatives(function, x), rel=1e-7, abs=1e-40
        )


@pytest.mark.parametrize("count", [0, 1, 2, 20, 33, 700])
@pytest.mark.parametrize("r", [0.0, 1e-9, 1e-3, 0.4, 50.0, 1e8])
def test_log_rising_is_its_sum(r, count):
    expected = derivatives(lambda r: mp.fsum(mp.log1p(j * r) for j in range(count)), r)
    assert special.log_rising(r, float(count)) == pytest.approx(expected, rel=1e-9, abs=1e-12)
