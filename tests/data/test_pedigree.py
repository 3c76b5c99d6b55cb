"""Pedigrees, against the tabular method, and as people save them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tlsmixed as tm

#: Mrode's example, in which 5 and 6 have an inbreeding of an eighth.
CLEAN = pd.DataFrame({"id": [1, 2, 3, 4, 5, 6], "sire": [0, 0, 1, 1, 4, 5], "dam": [0, 0, 2, 0, 3, 2]})


def tabular(parents):
    """Emik and Terrill's rule. The last row and column belong to an unknown parent."""
    matrix = np.zeros((len(parents) + 1,) * 2)
    for k, (sire, dam) in enumerate(parents):
        matrix[k, :k] = matrix[:k, k] = (matrix[sire, :k] + matrix[dam, :k]) / 2
        matrix[k, k] = 1 + matrix[sire, dam] / 2
    return matrix[:-1, :-1]


@pytest.mark.filterwarnings("ignore::tlsmixed.DataWarning")
@pytest.mark.parametrize("seed", range(4))
def test_any_pedigree_in_any_order_has_the_tabular_relationships(seed):
    rng = np.random.default_rng(seed)  # with selfing, single parents and overlapping generations
    parents = np.maximum(np.arange(80)[:, None] - rng.integers(1, 9, (80, 2)), -1)
    parents[rng.random((80, 2)) < 0.1] = -1
    names = np.append(rng.permutation(80) + 1, 0)
    frame = pd.DataFrame({"id": names[:-1], "sire": names[parents[:, 0]], "dam": names[parents[:, 1]]})
    A, expected = tm.pedigree(frame.sample(frac=1, random_state=seed)), tabular(parents)
    assert_allclose(A.covariance(names[:-1]), expected, atol=1e-14)
    assert_allclose(A.inbreeding[names[:-1]], expected.diagonal() - 1, atol=1e-14)


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), **options)


SAVED = {
    "floats beside NaN": CLEAN.replace(0, np.nan),
    "nullable": CLEAN.replace(0, pd.NA).astype("Int64"),
    "text": CLEAN.astype(str),
    "categories": CLEAN.replace(0, np.nan).astype("category"),
    "text ids, float parents": CLEAN.replace(0, np.nan).astype({"id": str}),
    "floats read as text": through_csv(CLEAN.replace(0, np.nan), dtype=str),
    **{
        f"unknown is {mark!r}": CLEAN.astype(object).replace(0, mark)
        for mark in ("", " ", "NA", ".", "*", -998)
    },
    "padded": CLEAN.astype(str) + " ",
    "founders have no rows": CLEAN[2:],
    "a blank line": CLEAN.reindex(range(7)),
    "capitals": CLEAN.rename(columns=str.upper),
    "polars": pl.from_pandas(CLEAN).with_columns(pl.all().replace(0, None)),
}


@pytest.mark.parametrize("name", SAVED)
def test_it_may_be_saved_in_any_way(name):
    A = tm.pedigree(SAVED[name])
    assert len(A.labels) == 6
    assert_allclose(A.covariance(CLEAN.id), tabular(CLEAN[["sire", "dam"]].to_numpy() - 1))
    assert_allclose(A.covariance([5, "6"]).to_numpy().diagonal(), 1.125)


def test_zero_is_an_animal_if_it_has_a_row():
    A = tm.pedigree({"id": [0, 1, 2], "father": [None, None, 0], "dam": [None, None, 1]}, sire="father")
    assert A.covariance().loc[0, 2] == 0.5


def with_row(*row):
    return pd.concat([CLEAN, pd.DataFrame([row], columns=CLEAN.columns)], ignore_index=True)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (
            CLEAN.assign(sire=[6, 0, 1, 1, 4, 5]),
            "loop: 1 is its own ancestor, by way of the parents 6, 5, 4, 1",
        ),
        (with_row(7, 7, 2), "loop: 7 is its own ancestor"),
        (with_row(0, 0, 0), "loop: 0 .*mark for an unknown parent"),
        (with_row(4, 1, 2), "repeats the id 4, with different parents"),
        (with_row(np.nan, 1, 2), "no 'id' at index 6"),
        (with_row(7, 2.0**60, 2), "'sire' has ids that are too long"),
        ({"id": ["A1", "B"], "sire": ["", "a1"], "dam": ["", ""]}, "'a1' has no row .* but 'A1' has"),
        (CLEAN.rename(columns={"id": "animal"}), "no column 'id'. Name the right one with id=.*'animal'"),
        (CLEAN[:0], "no animals"),
    ],
)
def test_a_fault_is_named(frame, words):
    with pytest.raises(tm.DataError, match=words):
        tm.pedigree(frame)


@pytest.mark.parametrize(
    ("row", "words"), [((4, 1, 0), "repeats the id 4"), ((7, 2, 3), "2 occurs both as a sire and as a dam")]
)
def test_a_doubt_is_named(row, words):
    with pytest.warns(tm.DataWarning, match=words):
        tm.pedigree(with_row(*row))


def test_depth_is_no_limit():
    ids = np.arange(50_000, 0, -1)
    assert tm.pedigree({"id": ids, "sire": 0, "dam": ids - 1}).covariance([49_998, 50_000]).iloc[0, 1] == 0.25


def test_simulated_effects_have_its_covariance():
    A, rng = tm.pedigree(CLEAN), np.random.default_rng(0)
    assert_allclose(
        np.cov([A.simulate(2, rng) for _ in range(2000)], rowvar=False) / 4, A.covariance(), atol=0.1
    )
