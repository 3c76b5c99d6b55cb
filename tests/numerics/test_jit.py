"""numba's private names change between its releases, so one module uses them, for tested releases only."""

import re
import tomllib
from pathlib import Path

import numba
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def test_one_module_uses_numbas_private_names():
    private = re.compile(r"numba\.(core|_)|from numba import .*\b(core|_\w+)|import llvmlite|from llvmlite")
    users = [path.name for path in ROOT.glob("tlsmixed/**/*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["jit.py"]


def test_numba_is_bounded_and_the_tested_release_is_within_the_bound():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    (required,) = [each for each in map(Requirement, listed) if each.name == "numba" and not each.marker]
    assert numba.__version__ in required.specifier
    assert any(each.operator == "<" for each in required.specifier)
