"""Covariance structures of the random effects, one module each.

A module that defines ``STRUCTURE`` is a term of the formula, under the module's name: `latent.py` is
``latent(...)``. The bare terms ``(x | g)`` and ``(x || g)`` are `unstructured` and `diagonal`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping

from tlsmixed.covariance.structure import CovarianceStructure


@functools.cache
def named_structures() -> Mapping[str, type[CovarianceStructure]]:
    """The structures that a formula can call by name."""
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    return {name: module.STRUCTURE for name, module in modules.items() if hasattr(module, "STRUCTURE")}
