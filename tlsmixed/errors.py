"""The errors that tlsmixed raises, and the warnings that it issues."""

import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

_PACKAGE = os.path.dirname(__file__) + os.sep


class FormulaError(ValueError):
    """A formula or a target cannot be read, or names something that the model does not have.

    For a formula, the message shows the text with carets under the part at fault.
    """


class DataError(ValueError):
    """The data cannot be used as they are. The message names the column, the rows and how to fix them."""


class StorageError(ValueError):
    """A result cannot be saved, or a file cannot be loaded.

    A result cannot be saved if it depends on code, such as a function of yours in its formula. A file cannot
    be loaded if it is damaged, was not written by `save`, or comes from a newer version.
    """


class DiagnosticWarning(UserWarning):
    """Base class of tlsmixed's warnings. Each is also a row of the result's `diagnostics` table."""


class DataWarning(DiagnosticWarning):
    """The data were used, but something looks unintended, such as two spellings of one level."""


class DesignWarning(DiagnosticWarning):
    """The experiment's design gives little information on some parameter."""


class BoundaryWarning(DiagnosticWarning):
    """An estimate lies on the boundary of its range, such as a variance of zero."""


class IdentificationWarning(DiagnosticWarning):
    """The data do not determine some parameter or target."""


class MisfitWarning(DiagnosticWarning):
    """The data contradict the model, so its intervals may not cover. `Results.check` has every test."""


@dataclass(frozen=True)
class Diagnostic:
    """One finding about a model or a fit: a stable code, what was seen, and what to do about it."""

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


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    """Issue each diagnostic as a warning that points at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for diagnostic in diagnostics:
        warnings.warn(f"{diagnostic.message} {diagnostic.action}", diagnostic.category, stacklevel=level)


def diagnostics_frame(diagnostics: Iterable[Diagnostic]) -> pd.DataFrame:
    """The table that a result's `diagnostics` shows."""
    rows = [(diagnostic.code, diagnostic.message, diagnostic.action) for diagnostic in diagnostics]
    return pd.DataFrame(rows, columns=["code", "message", "action"], dtype=str)
