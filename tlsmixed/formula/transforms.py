"""Interactions, contrasts and stateful transforms. The only module that uses formulaic, which loads late."""

import builtins
import functools
import re
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.errors import DataError, FormulaError
from tlsmixed.formula.captured import Captured
from tlsmixed.formula.expressions import expression
from tlsmixed.formula.rowwise import Coder, RowwiseCoder, SummaryRewriter, is_plainly_rowwise
from tlsmixed.formula.safe_expressions import Untrusted, require_safe
from tlsmixed.formula.scan import QUOTED, whole
from tlsmixed.formula.sizes import basis_width, evaluated_width
from tlsmixed.limits import MAX_BASIS

# formulaic looks functions up among the columns first, so C() needs another name beside a column 'C'.
_ALIAS = "_function_"
# Warning filters belong to the whole process, so threads take turns to change them.
_FILTERS = threading.RLock()
# What formulaic lacks, or has wrong: its exp10(x) is x**10.
_ADDED = {"exp10": functools.partial(np.power, 10.0), "sqrt": np.sqrt, "pi": np.pi}


def names() -> Collection[str]:
    """The functions and constants that every formula may use."""
    from formulaic.transforms import TRANSFORMS

    return (TRANSFORMS | _ADDED).keys()


@dataclass(frozen=True, eq=False)
class FittedTerms:
    """Fitted terms, which code new rows as they did the first."""

    text: str
    spec: Any
    captured: Mapping[str, Any]
    #: The functions that have the name of a column.
    clashes: tuple[str, ...]
    #: The expressions whose text does not show that they act row by row. With any, the fitted rows are kept.
    unverified: tuple[str, ...] = ()
    frame: pd.DataFrame | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name.replace(_ALIAS, "") for name in self.spec.column_names)

    @property
    def terms(self) -> dict[str, tuple[int, ...]]:
        labels = {term: str(term).replace(_ALIAS, "") for term in self.spec.term_indices}
        return {
            "Intercept" if labels[term] == "1" else labels[term]: tuple(columns)
            for term, columns in self.spec.term_indices.items()
        }

    @property
    def factors(self) -> dict[str, tuple[str, ...]]:
        """The labels of each term's factors, as `Expression` has them."""

        def label(factor: Any) -> str:
            return expression(factor.expr.replace(_ALIAS, "")).label if _is_code(factor) else factor.expr

        return {
            name: () if name == "Intercept" else tuple(map(label, term.factors))
            for name, term in zip(self.terms, self.spec.term_indices, strict=True)
        }

    def categories(self, label: str) -> list[Any] | None:
        """The levels of a factor in coding order, which C(x, levels=...) may have changed."""
        states = {key.replace(_ALIAS, ""): state for key, (_, state) in self.spec.encoder_state.items()}
        return states.get(label, {}).get("categories")

    def matrix(self, frame: pd.DataFrame) -> Floats:
        return self._rowwise_coder(frame) if self.unverified else self._code(frame)

    @property
    def acts_by_row(self) -> bool:
        return not self.unverified or self._rowwise_coder.acts_by_row

    def _code(self, frame: pd.DataFrame) -> Floats:
        with _translated(self.text):
            return _floats(
                self.spec.get_model_matrix(frame, context=_context(frame, self.captured, self.clashes))
            )

    @functools.cached_property
    def _rowwise_coder(self) -> RowwiseCoder:
        """The terms are fitted once more, with names for their summaries, when new rows first need them."""
        from formulaic.formula import SimpleFormula
        from formulaic.parser.types import Factor, Term

        assert self.frame is not None
        summaries = SummaryRewriter(self.frame, functools.partial(evaluate, self.frame, self.captured))
        code = {source: summaries.rewritten(source) for source in self.unverified}

        def kept(factor: Any) -> Any:
            source = code.get(factor.expr.replace(_ALIAS, "")) if _is_code(factor) else None
            return Factor(_with_aliases(source, self.clashes), eval_method="python") if source else factor

        coders: list[Coder] = [self._code]
        if summaries.values:
            terms = SimpleFormula([Term(map(kept, t.factors)) for t in self.spec.formula], _ordering="none")
            captured = Captured({**self.captured, **summaries.values})
            with suppress(FormulaError):
                coders.insert(0, _fitted(self.text, terms, self.frame, captured, self.clashes)[0]._code)
        return RowwiseCoder(self.unverified, self.frame, coders)


def evaluate(frame: pd.DataFrame, captured: Mapping[str, Any], source: str) -> Any:
    """The value of a part of an expression. If it came from a file, `require_safe` must have seen it."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_eval

    clashes = tuple(name for name in expression(source).calls if name in frame.columns)
    columns = {name: each.copy() for name, each in frame.items()}
    with _translated(source):
        names = {**TRANSFORMS, **_context(frame, captured, clashes), **columns}
        return stateful_eval(_with_aliases(source, clashes), names, None, None, None)


def has_intercept(text: str) -> bool:
    return any(str(term) == "1" for term in _parsed(text))


def fit(
    text: str,
    frame: pd.DataFrame,
    captured: Mapping[str, Any],
    calls: Collection[str],
    widths: Mapping[str, int],
    check: Callable[[int], None],
) -> tuple[FittedTerms, Floats]:
    """Code the terms. `check` first sees a bound on the columns, from the `widths` of the factors."""
    clashes = tuple(name for name in calls if name in frame.columns)
    with _translated(text):
        formula = _parsed(_with_aliases(text, clashes))
        code = {each.expr for term in formula for each in term.factors if _is_code(each)}
        sources = {re.sub(rf"\b{_ALIAS}", "", expr) for expr in code}
        bases = {source: basis_width(source, captured) for source in sources}
    for source, width in bases.items():
        if isinstance(captured, Untrusted):  # as formulaic has read the terms, since that is what will run
            require_safe(source, captured | dict.fromkeys(frame.columns))
        if width <= MAX_BASIS:
            bases[source] = evaluated_width(source, functools.partial(evaluate, frame, captured))
        # Files may hold more knots than that. The limits on the whole design still hold for them.
        if (width if isinstance(captured, Untrusted) else bases[source]) > MAX_BASIS:
            raise whole(text).error_at(
                f"A spline or a polynomial may have at most {MAX_BASIS} columns.", source
            )
    widths = {source: int(width) for source, width in bases.items()} | dict(widths)
    factors = [[factor.expr.replace(_ALIAS, "") for factor in term.factors] for term in formula]
    check(sum(prod(widths.get(label, 1) for label in labels) for labels in factors))
    fitted, matrix = _fitted(text, formula, frame, captured, clashes)
    unverified = tuple(
        each for each in sorted(sources) if not is_plainly_rowwise(each, frame.columns, captured)
    )
    return replace(fitted, unverified=unverified, frame=frame if unverified else None), matrix


def _is_code(factor: Any) -> bool:
    return factor.eval_method.value == "python"


def _fitted(
    text: str, formula: Any, frame: pd.DataFrame, captured: Mapping[str, Any], clashes: tuple[str, ...]
) -> tuple[FittedTerms, Floats]:
    with _translated(text):
        context = _context(frame, captured, clashes)
        matrix = formula.get_model_matrix(frame, context=context, output="numpy", na_action="ignore")
        return FittedTerms(text, matrix.model_spec, captured, clashes), _floats(matrix)


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    from formulaic import Formula

    return Formula(text)


def _with_aliases(text: str, clashes: tuple[str, ...]) -> str:
    for name in clashes:
        follows = r"\." if name == "np" else r" ?\("
        text = re.sub(rf"({QUOTED})|(?<![\w.]){name}(?={follows})", lambda m: m[1] or _ALIAS + m[0], text)
    return text


def _context(frame: pd.DataFrame, captured: Mapping[str, Any], clashes: tuple[str, ...]) -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    # formulaic's own Q() fails inside a stateful transform, as in center(Q("odd name")).
    own = {"Q": frame.__getitem__, **_ADDED, **captured}
    functions = {**vars(builtins), **TRANSFORMS, **own}
    return {**own, **{_ALIAS + name: functions[name] for name in clashes}}


def _floats(matrix: Any) -> Floats:
    return np.array(matrix, dtype=np.float64, order="F")


@contextmanager
def _translated(text: str) -> Iterator[None]:
    from formulaic.errors import DataMismatchWarning

    try:
        with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            yield
    except DataMismatchWarning as warning:
        found = re.search(r"\{.*\}", str(warning))
        raise DataError(
            f"A factor in '{text}' has values outside its levels: {found[0] if found else warning}. "
            "Leave those rows out, or add the levels to the fit."
        ) from None
    except Exception as error:  # the terms are the caller's own code, and may raise anything
        raise evaluation_error(text, error) from error


def evaluation_error(text: str, error: Exception) -> FormulaError:
    reason = str(error).replace(_ALIAS, "").partition("\n")[0]
    factor = re.search("factor `(.*?)`", reason)
    return whole(text).error_at(f"This cannot be evaluated: {reason}", factor[1] if factor else "")
