"""Response distributions. Each is one module, named after the family, that defines ``FAMILY``."""

import functools
import importlib
import pkgutil

from tlsmixed.families.family import Family

__all__ = ["Family", "family_named", "family_names"]


@functools.cache
def family_names() -> tuple[str, ...]:
    """The names that `family=` takes: those of the modules here, other than `family` and the subpackages."""
    modules = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
    return tuple(name for name in modules if name != "family")


def family_named(name: str) -> Family:
    if name not in family_names():
        raise ValueError(f"Unknown family {name!r}. Choose one of: {', '.join(family_names())}.")
    return importlib.import_module(f"{__name__}.{name}").FAMILY
