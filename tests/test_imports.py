"""The layout's rules that import-linter does not hold, and that importing the package stays light."""

import ast
import collections
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tlsmixed"
HEAVY = "matplotlib statsmodels scipy.stats scipy.optimize patsy formulaic joblib tqdm sympy".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def modules():
    return {path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")}


def repeated(names):
    return {name for name, count in collections.Counter(names).items() if count > 1}


def test_no_two_files_or_classes_share_a_name(modules):
    assert repeated(path.name for path in modules) == {"__init__.py"}
    nodes = (node for tree in modules.values() for node in tree.body)
    assert repeated(node.name for node in nodes if isinstance(node, ast.ClassDef)) == set()


def test_only_methods_take_self(modules):
    functions = (node for tree in modules.values() for node in tree.body if isinstance(node, ast.FunctionDef))
    assert [each.name for each in functions if any(arg.arg == "self" for arg in each.args.args)] == []


def test_no_module_imports_a_private_name_or_a_dispatcher(modules):
    imports = (
        node for tree in modules.values() for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)
    )
    names = {(node.module.partition(".")[0], alias.name) for node in imports for alias in node.names}
    assert {name for package, name in names if package == "tlsmixed" and name.startswith("_")} == set()
    assert ("functools", "singledispatch") not in names


def test_importing_loads_no_heavy_library():
    code = "import sys, tlsmixed; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "tlsmixed" in loaded.split()
    assert set(HEAVY) & set(loaded.split()) == set()
