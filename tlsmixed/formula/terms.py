"""A right-hand side, split into fixed terms, offsets and random terms."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

from tlsmixed.covariance import named_structures
from tlsmixed.covariance.by_distance import ByDistance
from tlsmixed.covariance.diagonal import Diagonal
from tlsmixed.covariance.smooth import Smooth
from tlsmixed.covariance.structure import CovarianceStructure
from tlsmixed.covariance.unstructured import Unstructured
from tlsmixed.formula.expressions import Expression, read_expression
from tlsmixed.formula.scan import NAME, Span, whole
from tlsmixed.limits import MAX_TERMS

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"

Signed = tuple[tuple[str, Span], ...]
Product = tuple[Expression, ...]


@dataclass(frozen=True)
class Terms:
    """Fixed terms or random slopes, checked and ready to be coded as columns.

    Attributes
    ----------
    products
        The terms in order, if they are main effects of columns, or with an intercept, also products of
        those whose margins are all present. Otherwise None.
    """

    text: str
    factors: tuple[Expression, ...] = ()
    intercept: bool = True  # to be trusted only if there are `products`
    products: tuple[Product, ...] | None = ()
    written: Signed = field(default=(), compare=False, repr=False)

    @property
    def plain(self) -> bool:
        """Whether this is a sum of main effects of columns."""
        return self.products is not None and all(len(each) == 1 for each in self.products)


@dataclass(frozen=True)
class RandomTerm:
    """``(slopes | link | group)``. Each group is the tuple of columns whose combinations are its levels.

    Attributes
    ----------
    structure, options, function
        Its covariance structure, the values of that one's keywords, and its name in the formula.
    scores
        The predictors of its latent variables.
    axes
        For a term in time or space, the columns of its coordinates. Its one group ends with them.
    """

    span: Span
    slopes: Terms
    groups: tuple[tuple[str, ...], ...]
    structure: type[CovarianceStructure] = Unstructured
    link: str | None = None
    cov: str | None = None
    options: tuple[tuple[str, Any], ...] = ()
    function: str | None = None
    scores: Terms | None = None
    axes: tuple[str, ...] = ()

    @property
    def correlated(self) -> bool:
        return self.structure.is_correlated

    @property
    def is_smooth(self) -> bool:
        """Whether it holds the bends of a spline, which are part of every prediction, and no group's."""
        return self.structure is Smooth

    @property
    def is_residual(self) -> bool:
        """Whether the formula says ``residual=True``."""
        return ("residual", True) in self.options

    @property
    def by_trait(self) -> bool:
        return self.structure.by_trait


@dataclass(frozen=True)
class RightSide:
    """Fixed terms stay unread here, because a first right-hand side may turn out to be a curve."""

    span: Span
    fixed: Signed
    offsets: tuple[Expression, ...]
    random: tuple[RandomTerm, ...]


def read_right_side(span: Span) -> RightSide:
    if bars := span.split(r"\|+")[1]:
        raise bars[0].error("A random term needs brackets around it, as in 'x + (1 | group)'.")
    fixed, offsets, random = [], [], []
    for sign, term in _signed_terms(span):
        inside = term.unbracketed()
        function, arguments = inside.call()
        if function in named_structures():
            random.append(_structured_term(inside, function, arguments))
        elif "|" in inside.outline:
            random.append(_random_term(term, inside))
        elif function == "offset":
            offsets.append(read_expression(only_argument(inside, arguments)))
        else:
            fixed.append((sign, term))
            continue
        if sign == "-":
            raise term.error("An offset or a random term can only be added, not subtracted.")
    return RightSide(span, tuple(fixed), tuple(offsets), tuple(random))


def only_argument(call: Span, arguments: list[Span]) -> Span:
    if len(arguments) != 1:
        raise call.error(f"{call.call()[0]}() takes exactly one argument.")
    return arguments[0]


def read_terms(signed: Signed) -> Terms:
    """Check the fixed terms, and bound their number before anything expands them."""
    factors: list[Expression] = []
    products: list[Product] | None = []
    intercept, count = True, 0
    for sign, term in signed:
        if term.text in ("0", "1"):
            intercept = (term.text == "1") == (sign == "+")
            continue
        before = len(factors)
        count += _count_terms(term, factors)
        if count > MAX_TERMS:
            raise term.error(f"The formula expands to more than {MAX_TERMS:,} terms.")
        own = _expanded(term, factors[before:]) if sign == "+" else None
        products = None if products is None or own is None else products + own
    text = " ".join(f"{sign} {term.text}" for sign, term in signed).removeprefix("+ ")
    if removes_intercept_in_brackets(signed):  # which formulaic would confine to those brackets
        text, intercept = f"{text} - 1", False
    distinct = tuple({each.label: each for each in factors}.values())
    return Terms(
        text or "1", distinct, intercept, None if products is None else _in_order(products, intercept), signed
    )


def _expanded(term: Span, factors: list[Expression]) -> list[Product] | None:
    """The terms of one that only joins different columns, its `factors`, by * and :."""
    pieces = [piece.operands(":") for piece in term.operands(r"\*\*?")]
    known = {each.text: each for each in factors if each.plain}
    if "**" in term.outline or [each.text for piece in pieces for each in piece] != list(known):
        return None
    products: list[Product] = []
    for piece in pieces:
        own = tuple(known[each.text] for each in piece)
        products += [own, *(each + own for each in products)]
    return products


def _in_order(products: list[Product], intercept: bool) -> tuple[Product, ...] | None:
    """Each once, by degree; None if some interaction lacks a margin, which changes how it is coded."""
    if any(len(each) > 1 for each in products):
        has_colon = any(":" in each[0].label for each in products)  # which formulaic would quote
        if has_colon or not intercept:
            return None
    distinct: dict[frozenset[str], Product] = {}
    for product in sorted(products, key=len):
        labels = frozenset(each.label for each in product)
        if len(labels) < len(product) or any(labels - {k} not in distinct for k in labels if len(labels) > 1):
            return None
        distinct.setdefault(labels, product)
    return tuple(distinct.values())


def removes_intercept_in_brackets(signed: Signed) -> bool:
    """Whether the last word on the intercept, which holds for all terms as in R, is as in ``(0 + x) + z``."""
    for sign, term in reversed(signed):
        if constants := list(_constants(term, sign == "+")):
            return not constants[-1] and term.text not in ("0", "1")
    return False


def _constants(span: Span, is_added: bool) -> Iterator[bool]:
    """For each 0 or 1 among some terms, whether it asks for an intercept."""
    span = span.unbracketed()
    if span.text in ("0", "1"):
        yield (span.text == "1") == is_added
    elif len(signed := _signed_terms(span)) > 1 or signed[0][1] != span:
        for sign, term in signed:
            yield from _constants(term, is_added == (sign == "+"))
    elif len(pieces := span.operands(r"\*\*?|[:/^]|%in%")) > 1:
        for piece in pieces:
            if piece.text.startswith("("):
                yield from _constants(piece, is_added)


def signed_text(text: str) -> Signed:
    return _signed_terms(whole(text))


def terms_of(text: str) -> Terms:
    return read_terms(signed_text(text))


def _signed_terms(span: Span) -> Signed:
    """Split at each + or - that is neither part of a number nor the sign of an operand of * or /."""
    terms, sign, start = [], "+", 0
    for match in re.finditer(rf"{NAME}|{_NUMBER}|[*/^] ?[-+]|([-+])", span.outline):
        if match[1]:
            if (term := span.cut(start, match.start())).text:
                terms.append((sign, term))
                sign = "+"
            elif start and match[1] == "+":
                raise span.cut(*match.span()).error("A term is missing before this '+'.")
            sign, start = "+" if sign == match[1] else "-", match.end()
    last = span.cut(start, len(span.text))
    if not last.text:
        raise last.error("A term is missing here.")
    return (*terms, (sign, last))


def _count_terms(span: Span, factors: list[Expression]) -> int:
    """An upper bound on the terms that a stretch expands to. Its factors are appended to the list."""
    span = span.unbracketed()
    if "|" in span.outline or span.call()[0] in (*named_structures(), "offset"):
        raise span.error("An offset or a random term must stand alone, joined to the other terms by '+'.")
    if len(signed := _signed_terms(span)) > 1 or signed[0][1] != span:
        return sum(_count_terms(term, factors) for _, term in signed)
    if len(pieces := span.operands(r"(?<!\*)\*(?!\*)")) > 1:
        return prod(1 + _count_terms(piece, factors) for piece in pieces) - 1
    if len(pieces := span.operands("/|%in%")) > 1:
        counts = [_count_terms(piece, factors) for piece in pieces]
        return prod(counts) + sum(counts)
    if len(pieces := span.operands(":")) > 1:
        return prod(_count_terms(piece, factors) for piece in pieces)
    if len(pieces := span.operands(r"\*\*|\^")) > 1:
        return _count_power(span, pieces, factors)
    if span.text == ".":
        raise span.error("'.' for all other columns is not supported. Name the columns.")
    if span.text not in ("0", "1"):
        factors.append(read_factor(span))
    return 1


def _count_power(span: Span, pieces: list[Span], factors: list[Expression]) -> int:
    count = _count_terms(pieces[0], factors)
    if count == 1:
        raise span.error("In a formula a power crosses terms. For arithmetic write I(x**2).")
    if len(pieces) > 2 or not re.fullmatch("[1-9]", pieces[1].text):
        raise pieces[-1].error("Terms can be crossed only to a whole power from 1 to 9.")
    return count ** int(pieces[1].text)


def read_factor(span: Span) -> Expression:
    if not re.fullmatch(rf"`_+`|\{{_+\}}|{NAME}(?:\(_*\)|\[_*\]|\.\w+)*", span.outline):
        raise span.error(
            "This is not a term. Is an operator missing? Arithmetic goes inside I(), and a name that holds "
            'spaces or symbols is written Q("odd name") or in backticks.'
        )
    return read_expression(span)


def _random_term(span: Span, inside: Span) -> RandomTerm:
    slopes, *middle, group = inside.operands(r"\|\|?")
    bars = inside.split(r"\|\|?")[1]
    if len(middle) > 1 or (middle and any(bar.text == "||" for bar in bars)):
        raise bars[-1].error("A random term is (x | group), (x || group) or (x | id | group).")
    if middle and not re.fullmatch(r"\w+", middle[0].text):
        raise middle[0].error("The id between two bars must be one word, as in (1 | p | group).")
    groups, cov = _grouping(group)
    link = middle[0].text if middle else None
    terms = read_terms(_signed_terms(slopes))
    if not terms.factors and not terms.intercept:
        raise slopes.error("This random term has no effects. For a random intercept write (1 | group).")
    return RandomTerm(span, terms, groups, Unstructured if bars[0].text == "|" else Diagonal, link, cov)


def _structured_term(span: Span, function: str, arguments: list[Span]) -> RandomTerm:
    structure = named_structures()[function]
    if issubclass(structure, ByDistance):
        return _term_by_distance(span, function, structure, arguments)
    if not arguments or "|" not in arguments[0].outline:
        example = "0 + trait | site" if structure.by_trait else "0 + x | group"
        raise span.error(f"{function}() starts with a random term, as in {function}({example}).")
    given = keywords(function, arguments[1:], structure.options)
    scores = _score_terms(given.pop("lv")) if "lv" in given else None
    options = option_values(structure, given)
    term = _random_term(span, arguments[0])
    if term.link or not term.correlated:
        raise arguments[0].error(f"{function}() sets the correlations itself, so its term has a single bar.")
    return replace(term, structure=structure, options=options, function=function, scores=scores)


def option_values(
    structure: type[CovarianceStructure], given: dict[str, Span]
) -> tuple[tuple[str, Any], ...]:
    options = {key: option.default for key, option in structure.options.items()}
    for key, value in given.items():
        if not re.fullmatch(structure.options[key].pattern, value.text):
            raise value.error(f"'{key}' must be {structure.options[key].wanted}.")
        options[key] = structure.options[key].read(value.text)
    return tuple(options.items())


def _term_by_distance(
    span: Span, function: str, structure: type[ByDistance], arguments: list[Span]
) -> RandomTerm:
    """A term such as ``ar1(time | g)``: one effect for each combination of the series and the axes."""
    usage = f"Write {function}({structure.axes_example} | series), without the bar if there is only one."
    axes = [each for each in arguments if "=" not in each.outline]
    if not 0 < len(axes) <= structure.most_axes or axes != arguments[: len(axes)]:
        raise span.error(f"{function}() starts with the columns of its coordinates. {usage}")
    options = option_values(structure, keywords(function, arguments[len(axes) :], structure.options))
    axes[-1], *series = axes[-1].operands(r"\|")
    groups, cov = _grouping(series[0]) if series else (((),), None)
    if len(series) > 1 or len(groups) > 1 or cov:
        raise series[-1].error(f"The series of {function}() are the levels of one column, or of a:b.")
    columns = list(groups[0])
    for axis in axes:
        is_name = re.fullmatch(rf"`_+`|{NAME}|Q\(_+\)", axis.outline)
        if (name := read_expression(axis).name if is_name else None) is None:
            raise axis.error(f"A coordinate is a column as it stands, without '0 +' or arithmetic. {usage}")
        if name in columns:
            raise axis.error(f"'{name}' appears twice in this term.")
        columns.append(name)
    own = tuple(columns[-len(axes) :])
    return RandomTerm(
        span, Terms("1"), (tuple(columns),), structure, options=options, function=function, axes=own
    )


def _score_terms(span: Span) -> Terms:
    match = re.fullmatch(r"""(["'])\s*~?\s*(\S.*?)\s*\1""", span.text)
    terms = terms_of(match[2]) if match else None
    if terms and removes_intercept_in_brackets(terms.written):  # scores have no intercept to lose
        terms = terms_of(f"{terms.text} + 1")
    if not (terms and terms.factors and terms.intercept):
        raise span.error("'lv' takes predictors in quotes, as in lv='x + habitat', and keeps its intercept.")
    return terms


def keywords(function: str, arguments: list[Span], accepted: Iterable[str]) -> dict[str, Span]:
    found: dict[str, Span] = {}
    for argument in arguments:
        key, *value = argument.operands("=")
        if len(value) != 1 or key.text not in accepted:
            wanted = ", ".join(f"{each}=" for each in accepted) or "nothing"
            raise argument.error(f"After its first argument {function}() takes {wanted}.")
        if key.text in found:
            raise key.error(f"'{key.text}' is given twice.")
        found[key.text] = value[0]
    return found


def _grouping(span: Span) -> tuple[tuple[tuple[str, ...], ...], str | None]:
    function, arguments = span.call()
    if function != "gr" or not arguments:
        return _nested_groups(span), None
    groups = _nested_groups(arguments[0])
    cov = keywords("gr", arguments[1:], ("cov",)).get("cov")
    if cov is not None and not cov.text.isidentifier():
        raise cov.error("'cov' must be the name of a variable that holds a labelled square DataFrame.")
    if cov is not None and len(groups) > 1:
        raise arguments[0].error("A known covariance belongs to one group. Write a term for each.")
    return groups, None if cov is None else cov.text


def _nested_groups(span: Span) -> tuple[tuple[str, ...], ...]:
    groups: list[tuple[str, ...]] = []
    columns: list[str] = []
    for tier in span.unbracketed().operands("/"):
        for piece in tier.unbracketed().operands(":"):
            factor = read_expression(piece)
            name = factor.name or factor.wrapped
            if name is None or not factor.plain:
                raise piece.error(
                    "A group is a column, a:b or a/b. Crossed groups are written (1 | a) + (1 | b)."
                )
            if name in columns:
                raise piece.error(f"'{name}' appears twice in this group.")
            columns.append(name)
        groups.append(tuple(columns))
    return tuple(groups)
