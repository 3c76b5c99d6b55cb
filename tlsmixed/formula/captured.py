"""The caller's variables that a formula uses, kept with its model."""

from typing import Any

from tlsmixed.formula.safe_expressions import Untrusted


class Captured(dict[str, Any]):
    """Copies of the caller's variables that a formula uses."""

    def __reduce__(self) -> tuple[Any, ...]:
        if not self:
            return type(self), ()
        from joblib import wrap_non_picklable_objects

        # Plain pickle refuses modules, lambdas and local functions.
        return type(self), (wrap_non_picklable_objects(dict(self), keep_wrapper=False),)


class UntrustedCaptured(Captured, Untrusted):
    """Variables that were read from a file."""
