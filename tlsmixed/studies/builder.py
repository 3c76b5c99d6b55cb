"""One model for many data sets."""

import re
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

from tlsmixed.errors import DataError
from tlsmixed.formula import parse
from tlsmixed.formula.scope import Captured
from tlsmixed.models.model import Model


class Builder:
    """Calls ``model(formula, data, **options)``. While only the response changes, the design is kept."""

    def __init__(
        self,
        model: Callable[..., Model],
        formula: Any,
        options: Mapping[str, Any],
        context: Mapping[str, Any],
    ) -> None:
        self.formula, self._model, self._options = parse(formula).text, model, options
        #: Those of the caller's variables that the formula may use, so that they alone travel to workers.
        self.variables = Captured(
            {name: context[name] for name in re.findall(r"\w+", self.formula) if name in context}
        )
        self._latest: Model | None = None

    def keep_used(self, columns: Container[str]) -> None:
        """Forget the variables that the data's own columns hide."""
        for name in [
            name for name, value in self.variables.items() if name in columns and not callable(value)
        ]:
            del self.variables[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def __call__(self, data: Any) -> Model:
        latest = self._latest
        if (
            latest
            and not latest.follows_response
            and (values := latest.design.other_response(data)) is not None
        ):
            with suppress(DataError):  # a new build gives the message in these data's own terms
                return latest.with_response(values)
        self._latest = built = self._model(self.formula, data, **self._options, context=self.variables)
        return built
