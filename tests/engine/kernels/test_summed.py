import mpmath as mp
import pytest

from tlsmixed.engine.kernels import summed

ORDERS = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)]


def derivatives(function, x, y):
    with mp.workdps(50):
        return [
            float(mp.diff(function, (mp.mpf(x), mp.mpf(y)), each, h=mp.mpf(10) ** -10)) for each in ORDERS
        ]


@pytest.mark.parametrize("side", [-1.0, 1.0])
@pytest.mark.parametrize(
    ("a", "log_x"), [(0.05, -9), (0.05, 0.1), (2.5, 1.2), (2.5, 4.5), (300, 5.7), (300, 5)]
)
def test_gamma_tails(a, log_x, side):
    def tail(a, log_x):
        x = mp.exp(log_x)
        own = mp.gammainc(a, *((0, x) if x < 30 * a else (x, mp.inf)), regularized=True)
        return mp.log(own) if (x < 30 * a) == (side < 0) else mp.log1p(-own)

    found = summed.log_gamma_tail(float(a), float(log_x), side)
    assert found == pytest.approx(derivatives(tail, a, log_x), rel=1e-6, abs=1e-10)


@pytest.mark.parametrize(("r", "t"), [(0.5, -0.01), (0.5, -3e3), (0.2, 1.5), (0.029, -4), (0.004, -15)])
def test_student_tails(r, t):
    def below(r, t):
        outer = mp.betainc(1 / (2 * r), 0.5, 0, 1 / (1 + r * t * t), regularized=True) / 2
        return mp.log(outer if t < 0 else 1 - outer)

    found = summed.log_student_tail(r, float(t), -1.0)
    assert found == pytest.approx(derivatives(below, r, t), rel=1e-5, abs=1e-12)
    assert summed.log_student_tail(r, -float(t), 1.0)[0] == found[0]


@pytest.mark.parametrize("t", [-40.0, -1.0, 0.0, 6.0])
def test_student_tails_end_at_the_normal(t):
    assert summed.log_student_tail(0.0, t, -1.0)[0] == pytest.approx(float(mp.log(mp.ncdf(t))), rel=1e-7)


@pytest.mark.parametrize(("a", "log_z"), [(1, -20), (1, 2), (0.1, 4.3), (40, 200)])
def test_wright_series(a, log_z):
    def series(a, log_z):
        return mp.log(mp.fsum(mp.exp(j * log_z - mp.loggamma(j + 1) - mp.loggamma(j * a)) for j in terms))

    terms = range(1, 170 if a < 1 else 20)
    found = summed.log_wright(float(a), float(log_z))
    assert found == pytest.approx(derivatives(series, a, log_z), rel=1e-6, abs=1e-12)
