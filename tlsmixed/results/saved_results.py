"""A result in a file."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.bayes.priors.adapters import storable
from tlsmixed.errors import StorageError
from tlsmixed.fitting.fit import Peak
from tlsmixed.storage import Record, migration

if TYPE_CHECKING:
    from tlsmixed.models.model import Model
    from tlsmixed.results.results import Results

_PEAK = Peak._fields[1:]


def of_results(self: "Results") -> Record:
    searched = self.fit.unrestricted or self.fit
    params, options = searched.likelihood.params, self.fit_options
    return {
        "model": self.model,
        "options": options | {"priors": options["priors"] and [storable(part) for part in options["priors"]]},
        "params": self.params,
        "bse": self.bse,
        "llf": self.llf,
        "maxima": [
            {"params": params(x), **dict(zip(_PEAK, rest, strict=True))} for x, *rest in searched.peaks()
        ],
        "integration": {"nagq": searched.nagq, "error": searched.integration_error},
        "effects": searched.blups,
    }


@migration("results", to=2)
def _rule_was_the_option(record: Record) -> Record:
    kept = {key: value for key, value in record.items() if key != "rescued"}
    return kept | {"integration": {"nagq": record["options"]["nagq"], "error": 0.0}}


def to_results(model: "Model", params: pd.Series, bse: pd.Series, llf: float, **search: Any) -> "Results":
    """The result, worked out again at its estimates. `bse` is in the file only for other programs."""
    results = model._results_at(names=list(params.index), **search)
    if not np.isclose(results.llf, llf, rtol=1e-9, atol=1e-3):
        raise StorageError(f"its estimates give the log likelihood {results.llf:.4f}, not its own {llf:.4f}.")
    return results
