"""A formula matched to a model class: which terms belong to which parameter. No data are needed yet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from tlsmixed.formula.exposure_axes import optional_columns
from tlsmixed.formula.expressions import Expression, column_expression, expression, read_expression
from tlsmixed.formula.parser import Formula
from tlsmixed.formula.scan import Span, nearest, whole
from tlsmixed.formula.smooth_terms import with_smooths
from tlsmixed.formula.terms import RandomTerm, RightSide, Terms, only_argument, read_terms
from tlsmixed.formula.wide import per_trait

_NEEDS_ZEROS = (
    "Extra zeros need a family that has them, such as family='zero_inflated_poisson', "
    "'zero_inflated_negative_binomial' or 'hurdle_gamma' in glmm."
)
_ROLES = ("value", "trials", "failures", "cens", "upper", "weights")


@dataclass(frozen=True)
class ModelSyntax:
    """What a model class expects of a formula.

    Attributes
    ----------
    parameters : mapping
        Every accepted left-hand spelling, and its canonical name.
    axes : tuple of str
        The calls that make up the first right-hand side, such as ``("time", "temp")``. With ``"ramp"`` the
        response may be ``temp(column)``, and ``"trace"`` may have ``start=``, which is the axis ``"entry"``.
    mean : str, optional
        The parameter whose linear predictor is the first right-hand side.
    columns : tuple of str
        The columns that an own curve reads as numbers.
    ordinal : bool
        Whether the response may be an ordered Categorical.
    """

    parameters: Mapping[str, str]
    axes: tuple[str, ...] = ()
    mean: str | None = None
    columns: tuple[str, ...] = ()
    ordinal: bool = False


@dataclass(frozen=True)
class FixedTerms:
    """The fixed side of a parameter's formula."""

    terms: Terms
    offsets: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class BlockTerms:
    """The random terms that share one covariance matrix, each with its parameter."""

    columns: tuple[str, ...]
    members: list[tuple[str, RandomTerm]]


@dataclass(frozen=True)
class Plan:
    """The expressions of a formula, sorted by the role that the model class gives them."""

    response: dict[str, Expression]
    covariates: dict[str, Expression]
    predictors: dict[FixedTerms, list[str]]
    parameters: tuple[str, ...]
    specified: frozenset[str]
    blocks: tuple[BlockTerms, ...]
    expressions: tuple[Expression, ...]  # all of them but the upper end of a censoring interval
    columns: frozenset[str]  # names that must have a value for each row, not one for all
    labels: frozenset[str]  # names that serve only as groups, or are compared with text
    moves: bool  # whether it has ramp() or trace()
    optional: frozenset[str]  # names that only the rows with a regime need, or only those without
    of_parameters: frozenset[str]  # names that the parameters' terms read


def plan(formula: Formula, syntax: ModelSyntax, smooths: bool = True) -> Plan:
    """Without `smooths`, ``s()`` is a function like any other."""
    spellings = tuple(syntax.parameters.items())
    return _plan(formula, spellings, tuple(syntax.axes), syntax.mean, tuple(syntax.columns), smooths)


@lru_cache(maxsize=256)
def _plan(
    formula: Formula,
    spellings: tuple[tuple[str, str], ...],
    axes: tuple[str, ...],
    mean: str | None,
    columns: tuple[str, ...],
    smooths: bool,
) -> Plan:
    sides = _assign(formula, dict(spellings), mean)
    sides = {name: with_smooths(side) if smooths else side for name, side in sides.items()}
    _refuse_misplaced_traits(formula, sides, mean)
    if mean and formula.response.traits:
        sides[mean] = per_trait(sides[mean])
    parameters = tuple(dict.fromkeys([*([mean] if mean else []), *(name for _, name in spellings)]))
    response = {role: expression(text) for role in _ROLES if (text := getattr(formula.response, role))}
    if formula.response.traits:
        response["value"] = column_expression(formula.response.value)
    if "ramp" in axes and (failure := failure_temperature(formula)):
        response["value"] = failure
    covariates = _axes(formula.first, axes, parameters) if axes else {}
    predictors: dict[FixedTerms, list[str]] = {}
    for name in parameters:
        side = sides.get(name)
        predictor = FixedTerms(read_terms(side.fixed), side.offsets) if side else FixedTerms(Terms("1"))
        predictors.setdefault(predictor, []).append(name)
    blocks = _blocks(sides)
    terms = [
        response["value"],
        *covariates.values(),
        *(factor for predictor in predictors for factor in predictor.terms.factors),
        *(factor for block in blocks for _, term in block.members for factor in term.slopes.factors),
        *(factor for b in blocks for _, term in b.members if term.scores for factor in term.scores.factors),
    ]
    by_row = [*terms, *(column_expression(name) for block in blocks for name in block.columns)]
    covariates |= {name: column_expression(name) for name in columns}
    offsets = [offset for predictor in predictors for offset in predictor.offsets]
    observed = [each for role, each in response.items() if role != "upper"]
    expressions = tuple(dict.fromkeys([*observed, *covariates.values(), *by_row, *offsets]))
    needed = frozenset(column for each in by_row if (column := each.name or each.wrapped))
    labels = {name for each in terms if each.has_text and not each.wrapped for name in each.reads}
    labels |= {name for block in blocks for name in block.columns}
    labels -= {each.name for each in terms if each.name}
    own = [f for p in predictors for f in (*p.terms.factors, *p.offsets)]
    own += [factor for block in blocks for _, term in block.members for factor in term.slopes.factors]
    groups = [column_expression(name) for block in blocks for name in block.columns]
    moves = "ramp" in axes or "trace" in axes
    optional = optional_columns(covariates, [*observed, *own, *groups]) if moves else set()
    labels |= set(covariates["trace"].reads if "trace" in axes else ())
    return Plan(
        response,
        covariates,
        predictors,
        parameters,
        frozenset(sides),
        blocks,
        expressions,
        needed,
        frozenset(labels),
        moves,
        frozenset(optional),
        frozenset(name for each in own for name in each.reads),
    )


def failure_temperature(formula: Formula) -> Expression | None:
    """What a response of the form ``temp(fell)`` holds."""
    span = whole(formula.response.value)
    function, arguments = span.call()
    return read_expression(only_argument(span, arguments)) if function == "temp" else None


def _refuse_misplaced_traits(formula: Formula, sides: dict[str, RightSide], mean: str | None) -> None:
    if formula.response.traits and not mean:
        raise formula.error("Only glmm takes traits(). Fit one response at a time.", "traits")
    for term in (term for name, side in sides.items() if name != mean for term in side.random):
        if term.is_residual:
            raise term.span.error(
                "residual=True belongs to the mean of a Gaussian glmm. Elsewhere leave it out, and the term "
                "is a random effect on its parameter."
            )
        if term.by_trait:
            raise term.span.error(
                f"{term.function}() belongs to the mean of a glmm. Elsewhere (0 + trait | g) gives an "
                "unstructured covariance, and (0 + trait || g) a diagonal one."
            )


def _assign(formula: Formula, spellings: dict[str, str], mean: str | None) -> dict[str, RightSide]:
    sides = {mean: formula.first} if mean else {}
    for part in formula.parts:
        for name, span in part.names:
            if name not in spellings:
                hint = _NEEDS_ZEROS if name == "zi" else nearest(name, spellings)
                raise span.error(f"'{name}' is not a parameter of this model. {hint}")
            if spellings[name] in sides:
                raise span.error(f"'{spellings[name]}' is given twice. Put all its terms in one part.")
            sides[spellings[name]] = part.right
    return sides


def _axes(side: RightSide, axes: tuple[str, ...], parameters: tuple[str, ...]) -> dict[str, Expression]:
    wanted = "The first right-hand side must be " + " + ".join(f"{axis}(column)" for axis in axes)
    example = parameters[0] if parameters else "parameter"

    def misplaced(text: str) -> str:
        return f"{wanted}. Put other terms on a parameter, in a part of their own: '{example} ~ {text}'."

    if side.random:
        raise side.random[0].span.error(misplaced(side.random[0].span.text))
    if side.offsets:
        raise side.span.error_at(misplaced(f"offset({side.offsets[0].text})"), "offset")
    found: dict[str, Expression] = {}
    for sign, term in side.fixed:
        function, arguments = term.call()
        if function not in axes or sign == "-":
            raise term.error(misplaced(term.text))
        if function in found:
            raise term.error(f"{function}() is given twice.")
        if function == "trace" and len(arguments) == 2:
            found["entry"] = _entry(arguments.pop())
        found[function] = read_expression(only_argument(term, arguments))
    for axis in axes:
        if axis not in found:
            raise side.span.error(f"{wanted}, but {axis}() is missing.")
    return {axis: found[axis] for axis in (*axes, "entry") if axis in found}


def _entry(argument: Span) -> Expression:
    if not (keyword := re.match(r"start ?= ?", argument.text)):
        raise argument.error(
            "trace() takes a regime and, if animals went in later, trace(regime, start=entry)."
        )
    return read_expression(argument.cut(keyword.end(), len(argument.text)))


def _blocks(sides: dict[str, RightSide]) -> tuple[BlockTerms, ...]:
    blocks: dict[object, BlockTerms] = {}
    linked: dict[str, RandomTerm] = {}
    for parameter, side in sides.items():
        for term in side.random:
            first = linked.setdefault(term.link, term) if term.link else term
            if (first.groups, first.cov) != (term.groups, term.cov):
                raise term.span.error(
                    f"Terms with the id '{term.link}' must have the same group, and {first.span.text} "
                    "has another. Use one id for each group."
                )
            for columns in term.groups:
                key = (term.link, columns) if term.link else len(blocks)
                blocks.setdefault(key, BlockTerms(columns, [])).members.append((parameter, term))
    return tuple(blocks.values())
