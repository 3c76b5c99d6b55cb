"""The rules by the names that `nagq` gives them, which problems each suits, and their order of accuracy."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.conditional import Effects
from tlsmixed.engine.forest import MAX_DEPTH
from tlsmixed.engine.integration.hermite import Hermite
from tlsmixed.engine.integration.placement import USUAL_NODES
from tlsmixed.engine.integration.propagation import Propagation
from tlsmixed.engine.integration.quadrature import Quadrature
from tlsmixed.engine.joint_density import Joint, Share
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Problem
from tlsmixed.engine.shards import Shard

LAPLACE, PROPAGATION, QUADRATURE, AUTOMATIC = 1, "ep", "quadrature", "auto"
#: Quadrature over corners in two dimensions. It has no information to search by, but it can judge a rule.
SLOPES_ONLY = "quadrature of slopes"

MAX_NODES = 101
MAX_GRID = 20_000
#: The evaluations of a row in one pass, beyond which a rule in several dimensions is not chosen.
_AFFORDABLE = 3e7
_MANY_ROWS = 5_000
_CORNER_NODES = 150.0
#: With more effects in a group, expectation propagation is cheaper than any grid that is as accurate.
_FEW_EFFECTS = 4
#: By the number of effects in a group, the Gauss-Hermite rules that are tried.
_HERMITE = {1: (7, 9), 2: (5, 9), 3: (5, 7, 11), 4: (3, 5, 7), 5: (3, 5), 6: (3, 5)}


class Rule(Protocol):
    """A way to integrate out the random effects of a shard."""

    @property
    def name(self) -> str:
        """What the summary calls it."""

    @property
    def resolution(self) -> float:
        """As for an objective."""

    @property
    def is_exact_in_coefficients(self) -> bool:
        """Whether the information among the coefficients is exact."""

    @property
    def serves_small_groups(self) -> bool:
        """Whether the rule is meant for conditional densities that are far from normal."""

    def share(
        self, joint: Joint, earlier: Any, beta: Floats, values: Floats, move: Floats, lean: bool
    ) -> Share | None:
        """The shard's part of a point, or None if the rule has no value there.

        `earlier` is any rule's state at a point whose coefficients differ by `move`, or None.
        """

    def conditional(self, state: Any) -> Effects:
        """The shard's random effects, given the data."""


def rule_of(nagq: Nagq) -> Rule:
    if isinstance(nagq, str):
        return Propagation() if nagq == PROPAGATION else Quadrature()
    return Hermite(int(nagq))


def first_rule(nagq: Nagq) -> Nagq:
    """The rule that a search begins with: the caller's, or else the cheapest."""
    return LAPLACE if nagq == AUTOMATIC else nagq


def rank(nagq: Nagq) -> float:
    """Greater for a more accurate rule."""
    return nagq if not isinstance(nagq, str) else MAX_NODES + 1 + (nagq == QUADRATURE)


def check(problem: Problem, nagq: Any) -> None:
    """Refuse what names no rule, and a number of nodes that does not suit the problem."""
    is_named = isinstance(nagq, str) and nagq in (AUTOMATIC, QUADRATURE, PROPAGATION)
    if not (is_named or (isinstance(nagq, int | np.integer) and 1 <= nagq <= MAX_NODES)):
        raise ValueError(
            f"nagq must be 'auto', 'quadrature', 'ep' or a whole number from 1 to {MAX_NODES}, not {nagq!r}."
        )
    if nagq not in (AUTOMATIC, LAPLACE) and not problem.terms:
        raise ValueError("nagq applies to random effects, and this model has none. Leave it at 'auto'.")
    if not is_named and nagq != LAPLACE and (reason := _against_nodes(problem, int(nagq))):
        raise ValueError(reason)


def refusal(problem: Problem, shards: Sequence[Shard], nagq: Nagq) -> str | None:
    """Why a rule cannot integrate this problem, if it cannot."""
    if nagq == QUADRATURE and not all(shard.nesting for shard in shards):
        return (
            f"Quadrature needs independent levels, and effects that nest at most {MAX_DEPTH} deep. "
            "Use nagq='auto'."
        )
    if nagq in (QUADRATURE, PROPAGATION) and shards[0].has_corners and _dimensions(problem, shards, nagq) > 1:
        return (
            "This likelihood has corners, at a curve's limits or where a mean leaves its range, and "
            f"nagq={nagq!r} follows them along one random effect only. Use nagq='auto'."
        )
    if nagq == PROPAGATION and len(problem.density.random) > MAX_DEPTH:
        return f"Expectation propagation takes up to {MAX_DEPTH} random parameters. Use nagq='auto'."
    return None if isinstance(nagq, str) or nagq == LAPLACE else _against_nodes(problem, nagq)


def _dimensions(problem: Problem, shards: Sequence[Shard], nagq: Nagq) -> int:
    """The random predictors, or under quadrature the deepest nesting if that is more."""
    heights = [shard.nesting.forest.height for shard in shards if nagq == QUADRATURE and shard.nesting]
    return max([len(problem.density.random), *heights])


def _against_nodes(problem: Problem, nodes: int) -> str | None:
    size = sum(term.width for term in problem.terms)
    if len(problem.levels) > 1 or problem.has_known_covariance:
        return "A number of nodes needs one grouping factor, with independent levels. Use nagq='auto'."
    if int(nodes) ** size > MAX_GRID:
        return f"With {size} effects a group, nagq can be at most {int(MAX_GRID ** (1 / size))}, not {nodes}."
    return None


def relative_cost(problem: Problem, shards: Sequence[Shard], nagq: Nagq) -> float:
    """About how many times as much a row costs as under Laplace's approximation, which visits it twice."""
    if nagq == QUADRATURE:
        pairs = sum(shard.nesting.forest.work(USUAL_NODES).sum() for shard in shards if shard.nesting)
        return pairs / sum(shard.design.shape[1] for shard in shards)
    if nagq == PROPAGATION:
        return 3 * USUAL_NODES ** len(problem.density.random)
    return 1 + (int(nagq) ** sum(term.width for term in problem.terms) - 1) / 2


def ladder(problem: Problem, shards: Sequence[Shard], is_nearly_normal: bool) -> list[Nagq]:
    """The affordable rules beyond Laplace's, each dearer and more accurate than the one before.

    Gauss-Hermite nodes jump when a group's highest mode changes. So where quadrature costs little more, they
    serve only if every group's conditional density `is_nearly_normal`, and the rows are many.
    """
    rows, width = sum(shard.design.shape[1] for shard in shards), len(problem.density.random)
    forests = [shard.nesting.forest for shard in shards if shard.nesting]
    height = max(forest.height for forest in forests) if len(forests) == len(shards) else np.inf
    is_dear = height > 1 and sum(forest.work(USUAL_NODES).sum() for forest in forests) > _AFFORDABLE
    if is_dear or refusal(problem, shards, QUADRATURE):
        height = np.inf
    rules: list[Nagq] = []
    is_cheap = width == 1 or rows * USUAL_NODES**width <= _AFFORDABLE
    if width < height and is_cheap and not refusal(problem, shards, PROPAGATION):
        rules.append(PROPAGATION)
    if height <= MAX_DEPTH:
        rules.append(QUADRATURE)
    size = sum(term.width for term in problem.terms)
    if size > _FEW_EFFECTS and PROPAGATION in rules:
        return rules
    is_smooth = is_nearly_normal and not shards[0].has_corners
    if (height == 1 and not (is_smooth and rows > _MANY_ROWS)) or _against_nodes(problem, 1):
        return rules
    nodes = _HERMITE.get(size, ())
    return [*(n for n in nodes if size == 1 or n == nodes[0] or rows * n**size <= _AFFORDABLE), *rules]


def common_rule(used: Sequence[tuple[Nagq, Sequence[Shard]]]) -> Nagq | None:
    """One rule for several problems, from the rule and the shards of each: the most accurate that any used.

    If that does not suit them all, it is the nearest that does, or None.
    """

    def suits(nagq: Nagq, own: Nagq, shards: Sequence[Shard]) -> bool:
        if nagq == QUADRATURE:  # which may be too dear
            return nagq in (own, *ladder(shards[0].problem, shards, True))
        return not refusal(shards[0].problem, shards, nagq)

    candidates = (max((nagq for nagq, _ in used), key=rank), QUADRATURE, PROPAGATION)
    return next((nagq for nagq in candidates if all(suits(nagq, *each) for each in used)), None)


def affords_slopes(shards: Sequence[Shard]) -> bool:
    """Whether `SLOPES_ONLY` applies, and one pass of it is affordable."""
    forests = [shard.nesting.forest for shard in shards if shard.nesting and shard.nesting.forest.height <= 2]
    work = sum(forest.work(_CORNER_NODES).sum() for forest in forests)
    return len(forests) == len(shards) and work <= _AFFORDABLE
