"""Formula text to its parts: the response, the first right-hand side and the parameters' formulas."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from tlsmixed.errors import FormulaError
from tlsmixed.formula.curve_expression import OwnCurve, read_curve
from tlsmixed.formula.expressions import read_expression
from tlsmixed.formula.scan import Span, nearest, normalise, whole
from tlsmixed.formula.terms import RightSide, only_argument, read_right_side

_ADDITIONS = ("trials", "cens", "weights")


@dataclass(frozen=True)
class Response:
    """The expressions on the left of the first part, as text. ``cbind(a, b)`` sets `value` and `failures`."""

    value: str
    trials: str | None = None
    failures: str | None = None
    cens: str | None = None
    upper: str | None = None
    weights: str | None = None
    traits: tuple[str, ...] = ()


@dataclass(frozen=True)
class Part:
    """``CTmax + log_z ~ species``: each name with its place in the text, and the side that they share."""

    names: tuple[tuple[str, Span], ...]
    right: RightSide


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Two are equal when their normalised texts are."""

    text: str
    response: Response = field(compare=False, repr=False)
    first: RightSide = field(compare=False, repr=False)
    parts: tuple[Part, ...] = field(compare=False, repr=False)

    @property
    def right(self) -> str:
        """The first part's right-hand side, as written."""
        return self.first.span.text

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The left-hand names of the later parts, as written."""
        return tuple(name for part in self.parts for name, _ in part.names)

    def error(self, message: str, token_text: str) -> FormulaError:
        """An error, for the caller to raise, with carets under the token."""
        return whole(self.text).error_at(message, token_text)

    def curve(self) -> OwnCurve:
        """Read the first right-hand side as arithmetic."""
        return read_curve(self.first.span)


def parse(formula: str | Sequence[str]) -> Formula:
    """Parse a formula.

    Parameters
    ----------
    formula : str or sequence of str
        Parts separated by ``;`` or new lines, or given one by one. The first names the response.

    Raises
    ------
    FormulaError
        With carets under the token at fault.
    """
    texts = tuple(formula) if isinstance(formula, Sequence) and not isinstance(formula, str) else (formula,)
    if not all(isinstance(text, str) for text in texts):
        raise FormulaError(f"A formula is a string or a list of strings, not {type(formula).__name__}.")
    return _parse(texts)


@lru_cache(maxsize=256)
def _parse(texts: tuple[str, ...]) -> Formula:
    text = normalise(texts)
    (left, right), *later = [_sides(part) for part in whole(text).split(";")[0]]
    response, first = _response(left), read_right_side(right)
    parts = tuple(Part(_parameter_names(names), read_right_side(side)) for names, side in later)
    return Formula(text, response, first, parts)


def _sides(part: Span) -> tuple[Span, Span]:
    sides = part.operands("~")
    if len(sides) == 1:
        raise part.error("Each part of a formula needs a '~', as in 'y ~ x' or 'CTmax ~ species'.")
    if len(sides) > 2:
        raise part.split("~")[1][1].error("A part has only one '~'. Separate parts with ';' or a new line.")
    return sides[0], sides[1]


def _parameter_names(left: Span) -> tuple[tuple[str, Span], ...]:
    names = []
    for span in left.operands(r"\+"):
        name = read_expression(span).name
        if name is None:
            raise span.error("Only the first part has a response. A later one starts with parameter names.")
        names.append((name, span))
    return tuple(names)


def _response(left: Span) -> Response:
    value, *additions = left.operands(r"\|")
    if len(additions) > 1:
        raise left.split(r"\|")[1][1].error("A response has one bar: 'y | trials(n) + weights(w)'.")
    found = _additions(additions[0]) if additions else {}
    function, arguments = value.call()
    traits: tuple[str, ...] = ()
    if function == "traits":
        traits = tuple(read_expression(each).text for each in arguments)
        if len(set(traits)) < max(len(traits), 2):
            raise value.error("traits() takes two or more different columns.")
    elif function == "cbind":
        if len(arguments) != 2:
            raise value.error("cbind() takes two columns: the successes and the failures.")
        if "trials" in found:
            raise additions[0].error_at("cbind() already gives the number of trials.", "trials")
        value, found["failures"] = arguments
    texts = {role: read_expression(span).text for role, span in found.items()}
    return Response(read_expression(value).text, traits=traits, **texts)


def _additions(span: Span) -> dict[str, Span]:
    found: dict[str, Span] = {}
    for term in span.operands(r"\+"):
        function, arguments = term.call()
        if function not in _ADDITIONS:
            hint = f" {nearest(function, _ADDITIONS)}" if function else ""
            raise term.error(f"The response's bar is followed by trials(n), cens(flag) or weights(w).{hint}")
        if function in found:
            raise term.error(f"{function}() is given twice.")
        if function != "cens":
            found[function] = only_argument(term, arguments)
        elif len(arguments) in (1, 2):
            found.update(zip(("cens", "upper"), arguments, strict=False))
        else:
            raise term.error("cens() takes a flag and, for intervals, their upper ends: cens(flag, upper).")
    return found
