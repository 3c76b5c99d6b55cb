import numpy as np
import pytest

from tlsmixed.numerics import dense


@pytest.fixture(params=["whole", "in panels"])
def matrix(request, monkeypatch):
    if request.param == "in panels":
        monkeypatch.setattr(dense, "_WHOLE", 10)
        monkeypatch.setattr(dense, "_WIDTHS", (16, 16))
    return np.cov(np.random.default_rng(0).normal(size=(50, 200)))


def test_the_factor_and_the_inverse_are_numpys(matrix):
    work = np.asfortranarray(np.tril(matrix))
    assert dense.factor(work)
    np.testing.assert_allclose(np.tril(work), np.linalg.cholesky(matrix), atol=1e-12)
    dense.invert(work)
    dense.mirror(work)
    np.testing.assert_allclose(work, np.linalg.inv(matrix), atol=1e-12)


def test_an_indefinite_matrix_is_reported(matrix):
    matrix[-1, -1] = -1
    assert not dense.factor(np.asfortranarray(matrix))
