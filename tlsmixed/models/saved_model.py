"""The parts of a model's record that take some work, on the way into a file and out of it.

A record holds only what users see: a formula, options, data and `params`. So it does not depend on the
engine's coordinates, which may change between versions.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.engine.problem import Point
from tlsmixed.errors import StorageError
from tlsmixed.families import Family
from tlsmixed.families.beta import BetaFamily
from tlsmixed.fitting.fit import Peak
from tlsmixed.formula import Design, Observed
from tlsmixed.formula.groups import Relatives
from tlsmixed.likelihood import Likelihood
from tlsmixed.storage import Record

#: What a record keeps of a response that has replaced the data's own.
RESPONSE_FIELDS = ("value", "cens", "upper")


def known_covariances(design: Design) -> dict[str, Any]:
    """Each pedigree and tree, and each matrix's part for the observed levels of the terms that read it."""
    known: dict[str, Any] = {}
    for block in design.random:
        if isinstance(block.grouping, Relatives):
            known[str(block.term.cov)] = block.grouping.ancestry
        elif block.known and (name := block.term.cov):
            part = pd.DataFrame(block.known.dense(), block.levels, block.levels, copy=False)
            known[name] = part.combine_first(known[name]) if name in known else part
    return known


def family_of_format_1(family: Family, response: Observed) -> Family:
    """The beta family that moved every value inwards, if that makes a difference to this response."""
    if not (isinstance(family, BetaFamily) and family.clips):
        return family
    older = type(family)(clips=True, clips_all=True)
    return older if (older.prepare(response)[0].value != family.prepare(response)[0].value).any() else family


def saved_peaks(likelihood: Likelihood, names: list[str], maxima: Sequence[Record]) -> list[Peak]:
    """A record's maxima, in today's coordinates."""
    if names != likelihood.names:
        raise StorageError(f"its parameters are {names}, but its formula and data give {likelihood.names}.")
    return [
        Peak(likelihood.coordinates(each["params"]), each["converged"], each["iterations"], each["stretches"])
        for each in maxima
    ]


def saved_modes(likelihood: Likelihood, x: Floats, effects: list[Floats]) -> Point | None:
    """A start at the saved modes, since a curve can have others. A linear predictor's are unique."""
    if not effects or likelihood.is_linear or likelihood.scored:
        return None
    own: list[Any] = [
        np.linalg.solve(block.transform, b.T).T for block, b in zip(likelihood.blocks, effects, strict=True)
    ]
    return likelihood.marginal.near(x, own)
