"""One model for many data sets."""

import re
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tlsmixed.errors import DataError
from tlsmixed.formula import parse
from tlsmixed.formula.captured import Captured
from tlsmixed.models.model import Model


class ModelFactory:
    """Calls ``model(formula, data, **options)``. While only the response changes, the design is kept.

    It is not kept if `reuses` is false, as when the fits read a column that the design does not hold.
    """

    def __init__(
        self,
        model: Callable[..., Model],
        formula: Any,
        options: Mapping[str, Any],
        context: Mapping[str, Any],
        reuses: bool = True,
    ) -> None:
        self.formula, self._model, self._options = parse(formula).text, model, dict(options)
        #: Those of the caller's variables that the formula may use, so that they alone travel to workers.
        self.variables = Captured({k: context[k] for k in re.findall(r"\w+", self.formula) if k in context})
        if is_model_function(model):  # a function of the caller's has its own variables
            self._options["context"] = self.variables
        self._latest: Model | None = None
        self._reuses = reuses

    def drop_variables(self, columns: Container[str]) -> None:
        """Drop the variables that the data's own columns hide."""
        for name in [k for k, value in self.variables.items() if k in columns and not callable(value)]:
            del self.variables[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def __call__(self, data: Any) -> Model:
        if (latest := self._latest) and (values := latest.design.other_response(data)) is not None:
            with suppress(DataError):  # a new build gives the message in these data's own terms
                return latest.with_response(values)
        built = self._model(self.formula, data, **self._options)
        own = None if built._follows_response or not self._reuses else built.design.other_response(data)
        self._latest = built if own is not None and np.array_equal(own, built.design.response.value) else None
        return built


def is_model_function(model: Any) -> bool:
    """Whether this is `tls`, `tpc`, `glmm` or `nlmm` itself."""
    owner = getattr(model, "__self__", None)
    return isinstance(owner, type) and issubclass(owner, Model)
