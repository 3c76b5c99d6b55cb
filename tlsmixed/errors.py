"""What tlsmixed raises, and what it warns of."""

import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

_PACKAGE = os.path.dirname(__file__) + os.sep


class FormulaError(ValueError):
    """A formula or a target cannot be read, or asks for something that the model does not have."""


class DataError(ValueError):
    """The data cannot be used as they are. The message names the column, the rows and the mend."""


class StorageError(ValueError):
    """A result cannot be saved as it is, or a file is not one that this version can load."""


class DiagnosticWarning(UserWarning):
    """Base class of the warnings that mirror the rows of ``Results.diagnostics``."""


class DataWarning(DiagnosticWarning):
    """The data were used, but something in them looks unintended."""


class DesignWarning(DiagnosticWarning):
    """The experiment's design gives little information on some parameter."""


class BoundaryWarning(DiagnosticWarning):
    """An estimate rests on a natural limit, such as a variance of zero."""


class IdentificationWarning(DiagnosticWarning):
    """The data do not determine some parameter or target."""


@dataclass(frozen=True)
class Diagnostic:
    """One concern about a model or a fit: a stable code, what was seen, and what to do about it."""

    code: str
    message: str
    action: str
    category: type[Warning] = DiagnosticWarning


def convergence_warning() -> type[Warning]:
    """The class that statsmodels users already filter. It is imported late, because that is slow."""
    with warnings.catch_warnings():  # the import would put its own filter in front of the caller's
        from statsmodels.tools.sm_exceptions import ConvergenceWarning

    return ConvergenceWarning


def listing(items: Sequence[str], count: int | None = None, most: int = 6) -> str:
    """The first few of `count` items, for a message."""
    rest = (count or len(items)) - len(items[:most])
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest else "")


def warn(concerns: Iterable[Diagnostic]) -> None:
    """Issue each concern as a warning that points at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for concern in concerns:
        warnings.warn(f"{concern.message} {concern.action}", concern.category, stacklevel=level)


def concerns_frame(concerns: Iterable[Diagnostic]) -> pd.DataFrame:
    rows = [(concern.code, concern.message, concern.action) for concern in concerns]
    return pd.DataFrame(rows, columns=["code", "message", "action"], dtype=str)
