"""Read ``s(x, k=10, by=f)`` as a straight line among the fixed terms, and a random term for its bends."""

from dataclasses import replace

from tlsmixed.covariance.smooth import Smooth
from tlsmixed.formula.expressions import Expression
from tlsmixed.formula.scan import Span
from tlsmixed.formula.terms import (
    RandomTerm,
    RightSide,
    keywords,
    option_values,
    read_factor,
    signed_text,
    terms_of,
)

FUNCTION = "s"


def with_smooths(side: RightSide) -> RightSide:
    """The side with each smooth taken apart. Two smooths of one covariate are told apart by their `by`."""
    fixed, smooths = [], list[tuple[RandomTerm, Expression, Expression | None]]()
    for sign, span in side.fixed:
        function, arguments = span.unbracketed().call()
        if function != FUNCTION:
            fixed.append((sign, span))
            continue
        if sign == "-":
            raise span.error("A smooth can only be added, not subtracted.")
        term, x, by = _read(span, arguments)
        if any((x, by) == earlier[1:] for earlier in smooths):
            raise span.error("This smooth is given twice. Keep one.")
        smooths.append((term, x, by))
        fixed += signed_text(f"{by.text} + {by.text}:{x.text}" if by else x.text)
    covariates = [x for _, x, _ in smooths]
    random = (
        replace(term, function=f"s({x.label})" + (f":{by.label}" if by and covariates.count(x) > 1 else ""))
        for term, x, by in smooths
    )
    return replace(side, fixed=tuple(fixed), random=(*side.random, *random)) if smooths else side


def _read(span: Span, arguments: list[Span]) -> tuple[RandomTerm, Expression, Expression | None]:
    """The random term, whose slopes are any `by` and then the covariate; and those two."""
    if [k for k, each in enumerate(arguments) if "=" not in each.outline] != [0]:
        raise span.error("s() takes one covariate and then keywords, as in s(x, k=10, by=species).")
    given = keywords(FUNCTION, arguments[1:], ("k", "by"))
    x, by = read_factor(arguments[0]), given.pop("by", None)
    factor = None if by is None or by.text == "None" else read_factor(by)
    if factor == x:
        raise span.error("A smooth's by= is another column than its covariate.")
    slopes = terms_of(" + ".join(["0", *(each.text for each in (factor, x) if each)]))
    return RandomTerm(span, slopes, ((),), Smooth, options=option_values(Smooth, given)), x, factor
