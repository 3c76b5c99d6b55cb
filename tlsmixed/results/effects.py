"""Tables of the random effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import wald_covariance
from tlsmixed.likelihood import Likelihood


def effect_table(likelihood: Likelihood, names: Sequence[str], values: Floats) -> pd.DataFrame:
    """The `group`, `level` and `term` of every random effect, and a named column for each row of `values`."""
    frames, first = [], 0
    for block in likelihood.blocks:
        levels = np.repeat(block.design.levels.to_numpy(), len(block.effects))
        labels = {
            "group": block.group,
            "level": levels,
            "term": np.tile(block.effects, block.design.n_levels),
        }
        if not block.design.term.is_smooth:
            frames.append(
                pd.DataFrame(labels | dict(zip(names, values[:, first : first + len(levels)], strict=True)))
            )
        first += len(levels)
    if len({frame["level"].dtype for frame in frames}) > 1:  # or whole numbers would turn into floats
        frames = [frame.astype({"level": object}) for frame in frames]
    return (
        pd.concat(frames, ignore_index=True)
        if frames
        else pd.DataFrame(columns=["group", "level", "term", *names])
    )


def ranef(fit: Fit) -> pd.DataFrame:
    """Each BLUP, with its SD given the parameters, and its standard error with their uncertainty."""
    parts = [np.empty((3, 0))]
    for term, block in enumerate(fit.likelihood.blocks):
        conditional, transform = fit.conditional, block.transform
        places = conditional.places[term]
        levels = len(places)
        a, b = np.nonzero(np.abs(transform).T @ np.abs(transform))  # the pairs that some effect combines
        pairs = conditional.covariance(places[:, a].ravel(), places[:, b].ravel()).reshape(levels, -1)
        given = (pairs @ (transform[:, a] * transform[:, b]).T).ravel()
        jacobian = (conditional.response[:, places] @ transform.T).reshape(len(fit.x), -1)
        added = ((wald_covariance(fit) @ jacobian) * jacobian).sum(axis=0)
        parts.append(np.vstack([fit.blups[term].ravel(), np.sqrt(np.maximum([given, given + added], 0))]))
    return effect_table(fit.likelihood, ["estimate", "cond_sd", "std_error"], np.hstack(parts))


def random_effects(fit: Fit) -> dict[Any, pd.Series]:
    by_group: dict[str, list[pd.DataFrame]] = {}
    for block, values in zip(fit.likelihood.blocks, fit.blups, strict=True):
        if block.design.term.is_smooth:
            continue
        by_group.setdefault(block.group, []).append(
            pd.DataFrame(values, block.design.levels, list(block.effects))
        )
    return {
        level if len(by_group) == 1 else (group, level): effects
        for group, frames in by_group.items()
        for level, effects in pd.concat(frames, axis=1).iterrows()
    }


def cov_re(fit: Fit) -> pd.DataFrame:
    from scipy.linalg import block_diag

    blocks = [block for block in fit.likelihood.blocks if not block.design.term.is_smooth]
    several = len({block.group for block in blocks}) > 1
    names = [f"{effect}|{block.group}" if several else effect for block in blocks for effect in block.effects]
    matrix = block_diag(*(block.matrix(fit.x) for block in blocks))
    return pd.DataFrame(matrix[: len(names)], names, names)
