import numpy as np
import pytest

from tlsmixed import DataError
from tlsmixed.engine.linalg import cholesky, supernodes, tail_order
from tlsmixed.numerics import dense


def normal_equations(*factors):
    z = np.hstack([np.eye(codes.max() + 1)[codes] for codes in factors])
    return np.eye(z.shape[1]) + z.T @ z


def factored(matrix, reorder=False):
    rows, columns = (np.ascontiguousarray(each) for each in np.nonzero(np.tril(matrix)))
    pattern = cholesky.Pattern(len(matrix), rows, columns, reorder=reorder)
    return pattern, pattern.factor(matrix[rows, columns]), (rows, columns)


rng = np.random.default_rng(0)
row = np.arange(1200)
DESIGNS = {
    "one factor": ([row // 4], False),
    "nested": ([row // 2, row // 12, row // 120], False),
    "crossed": ([row // 6, rng.integers(90, size=1200), rng.integers(5, size=1200)], True),
}


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("in_pieces", [False, True])
def test_agrees_with_dense_algebra(name, in_pieces, monkeypatch):
    if in_pieces:  # as a very large matrix is
        monkeypatch.setattr(cholesky, "_RUN", 500)
        monkeypatch.setattr(dense, "_WHOLE", 10)
        monkeypatch.setattr(dense, "_WIDTHS", (16, 16))
    factors, is_crossed = DESIGNS[name]
    matrix = normal_equations(*factors)
    pattern, factor, entries = factored(matrix)
    sides = np.random.default_rng(1).normal(size=(3, len(matrix)))
    assert factor.definite
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factor.solve(sides.copy()), np.linalg.solve(matrix, sides.T).T, atol=1e-10)
    np.testing.assert_allclose(factor.inverse(), np.linalg.inv(matrix)[entries], atol=1e-12)
    assert bool(pattern.tail) == is_crossed
    assert is_crossed or len(pattern.rows) == len(entries[0])  # nesting causes no fill


@pytest.mark.parametrize("name", DESIGNS)
def test_an_indefinite_matrix_still_gives_an_uphill_step(name):
    matrix = normal_equations(*DESIGNS[name][0])
    matrix[-1, -1] = -5
    _, factor, _ = factored(matrix)
    gradient = np.ones((1, len(matrix)))
    assert not factor.definite
    assert factor.solve(gradient.copy())[0] @ gradient[0] > 0


def test_a_tail_of_communities_is_cut_into_panels_and_agrees(monkeypatch):
    monkeypatch.setattr(cholesky, "_ORDERED", range(1000))
    monkeypatch.setattr(cholesky, "_DENSE_SPEED", 10**4)
    monkeypatch.setattr(tail_order, "_WORTHWHILE", 2.0)
    rng, student = np.random.default_rng(2), np.arange(5000) // 10
    department = np.where(rng.random(5000) < 0.995, student % 5, rng.integers(5, size=5000))
    matrix = normal_equations(student, department + 5 * rng.integers(80, size=5000), department)
    pattern, factor, entries = factored(matrix)
    sides = rng.normal(size=(3, len(matrix)))
    assert len(pattern.tail_panels) > 2
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factor.solve(sides.copy()), np.linalg.solve(matrix, sides.T).T, atol=1e-10)
    np.testing.assert_allclose(factor.inverse(), np.linalg.inv(matrix)[entries], atol=1e-12)
    matrix[600, 600] = -5
    indefinite = factored(matrix)[1]
    assert not indefinite.definite
    assert indefinite.solve(sides.copy())[0] @ sides[0] > 0


def related(generations=10, size=40):
    """The precision of a pedigree whose animals mate at random, with a record each."""
    differences, young = np.eye(generations * size), np.arange(size, generations * size)
    for parents in (young // size - 1) * size + np.random.default_rng(0).integers(size, size=(2, len(young))):
        differences[young, parents] -= 0.5
    return np.eye(len(differences)) + 2 * differences.T @ differences


@pytest.mark.parametrize("worthwhile", [0, 2000, np.inf])
def test_a_reordered_factor_is_smaller_and_agrees(worthwhile, monkeypatch):
    monkeypatch.setattr(supernodes, "_WORTHWHILE", worthwhile)
    monkeypatch.setattr(supernodes, "_PADDING", (1.2, 2))
    matrix = related()
    pattern, factor, entries = factored(matrix, reorder=True)
    sides = np.random.default_rng(1).normal(size=(3, len(matrix)))
    assert bool(pattern.panels) == (worthwhile < np.inf)
    assert np.count_nonzero(factor.store) < np.count_nonzero(factored(matrix)[1].store) / 2
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factor.solve(sides.copy()), np.linalg.solve(matrix, sides.T).T, atol=1e-10)
    np.testing.assert_allclose(factor.inverse(), np.linalg.inv(matrix)[entries], atol=1e-12)
    for begin, _ in pattern.panels:
        column = pattern.permutation[1][begin]
        indefinite = factored(matrix - np.diag(100.0 * (np.arange(len(matrix)) == column)), reorder=True)[1]
        assert not indefinite.definite
        assert indefinite.solve(sides.copy())[0] @ sides[0] > 0


def test_too_large_a_dense_part_is_refused(monkeypatch):
    monkeypatch.setattr(cholesky, "MAX_DENSE", 50)
    with pytest.raises(DataError, match=r"of the 295 random effects in one dense block"):
        factored(normal_equations(*DESIGNS["crossed"][0]))
