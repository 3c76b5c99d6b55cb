"""numba's private names change between its releases, so a few modules use them, for tested releases only."""

import gc
import re
import sys
import tomllib
from pathlib import Path

import numba
import numpy as np
import pytest
from packaging.requirements import Requirement

from tlsmixed.numerics import jit, views

ROOT = Path(__file__).parents[2]


def test_only_the_compiler_uses_numbas_private_names():
    private = re.compile(r"numba\.(core|_)|from numba import .*\b(core|_\w+)|llvmlite.binding")
    users = [path.name for path in ROOT.glob("tlsmixed/**/*.py") if private.search(path.read_text("utf-8"))]
    assert "jit.py" in users
    assert set(users) <= set(jit._COMPILER)


def test_numba_is_bounded_and_the_tested_release_is_within_the_bound():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    (required,) = [each for each in map(Requirement, listed) if each.name == "numba" and not each.marker]
    assert numba.__version__ in required.specifier
    assert any(each.operator == "<" for each in required.specifier)


@jit.compiled
def made(count):
    return (
        np.zeros((count, 2)),
        np.ones(count, np.intp),
        np.full((2, count), 2.5),
        np.full(count, count, dtype=float),
        np.zeros(count, bool),
        np.full(count, True),
        np.empty((0, count), np.float32),
    )


def test_new_arrays_are_those_of_numpy():
    for ours, numpys in zip(made(3), made.py_func(3), strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)
    with pytest.raises(ValueError, match="negative"):
        made(-1)


@jit.compiled
def tail(values):
    return values[1:]


@jit.compiled
def borrowing(values):
    return values.reshape(2, -1)[1][0]


@jit.compiled
def copying(values, places):
    values[1:] = values[:-1]
    return borrowing(values[places]) + tail(values)[0]


def test_arrays_are_neither_kept_nor_lost():
    values = np.arange(4.0)
    before = sys.getrefcount(values)
    assert (borrowing(values), copying(values, np.array([0, 3]))) == (2.0, 2.0)
    assert sys.getrefcount(values) == before
    view = tail(values)
    assert sys.getrefcount(values) == before + 1
    assert view.tolist() == [0, 1, 2]
    assert gc.isenabled()


@jit.compiled
def lower_corner(values):
    return views.view_of(values, 1, (2, 3))


def test_a_view_shares_and_holds_its_array():
    values = np.arange(8.0)
    before, part = sys.getrefcount(values), lower_corner(values)
    assert sys.getrefcount(values) == before + 1
    assert np.shares_memory(part, values)
    assert part.tolist() == [[1, 2, 3], [4, 5, 6]]
