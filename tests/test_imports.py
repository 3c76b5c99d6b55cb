"""Imports point one way, and importing the package stays light."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEAVY = "matplotlib statsmodels scipy.stats scipy.optimize patsy formulaic joblib tqdm sympy".split()  # noqa: SIM905


def imported(node, package):
    """The dotted names that a piece of code imports when it runs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, package)


def test_no_modules_import_one_another_or_a_private_name():
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.glob("tlsmixed/**/*.py")}
    names = {module: list(imported(ast.parse(path.read_bytes()), "")) for module, path in paths.items()}
    graph = {
        module: {n if n in paths else n.rpartition(".")[0] for n in each} for module, each in names.items()
    }
    graphlib.TopologicalSorter(graph).prepare()  # raises at a cycle
    ours = {name for each in names.values() for name in each if name.startswith("tlsmixed.")}
    assert [name for name in ours - paths.keys() if name.rpartition(".")[2].startswith("_")] == []


def test_importing_loads_no_heavy_library():
    code = "import sys, tlsmixed; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "tlsmixed" in loaded.split()
    assert set(HEAVY) & set(loaded.split()) == set()
