"""Files of every format version still give the figures that they gave when they were saved."""

import json

import numpy as np
import pytest
from kept import FOLDER, figures

import tlsmixed as tm
from tlsmixed.storage.archive import VERSION

FILES = sorted(FOLDER.glob("version_*/*.tlsmixed"))


def test_every_version_is_kept():
    assert {path.parent.name for path in FILES} == {f"version_{k + 1}" for k in range(VERSION)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_file_gives_its_figures(path):
    then, now = json.loads((path.parent / "figures.json").read_text())[path.stem], figures(tm.load(path))
    assert list(now) == list(then)
    as_numbers = (np.array(list(each.values()), dtype=float) for each in (now, then))
    np.testing.assert_allclose(*as_numbers, rtol=1e-3, atol=1e-6)
