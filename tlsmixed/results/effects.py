"""Tables of the random effects."""

from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.fitting.fit import Fit

_COLUMNS = ["group", "level", "term", "estimate", "cond_sd", "std_error"]


def ranef(fit: Fit) -> pd.DataFrame:
    frames = []
    for term, block in enumerate(fit.likelihood.blocks):
        conditional, transform = fit.conditional, block.transform
        places = conditional.places[term]
        levels, size = places.shape
        a, b = np.nonzero(np.abs(transform).T @ np.abs(transform))  # the pairs that some effect combines
        pairs = conditional.covariance(places[:, a].ravel(), places[:, b].ravel()).reshape(levels, -1)
        given = (pairs @ (transform[:, a] * transform[:, b]).T).ravel()
        moves = (conditional.response[:, places] @ transform.T).reshape(len(fit.x), -1)
        added = ((fit.covariance @ moves) * moves).sum(axis=0)
        columns = [
            block.group,
            np.repeat(block.design.levels.to_numpy(), size),
            np.tile(block.effects, levels),
            fit.blups[term].ravel(),
            np.sqrt(np.maximum(given, 0)),
            np.sqrt(np.maximum(given + added, 0)),
        ]
        frames.append(pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))))
    if len({frame["level"].dtype for frame in frames}) > 1:  # or whole numbers would turn into floats
        frames = [frame.astype({"level": object}) for frame in frames]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_COLUMNS)


def random_effects(fit: Fit) -> dict[Any, pd.Series]:
    by_group: dict[str, list[pd.DataFrame]] = {}
    for block, values in zip(fit.likelihood.blocks, fit.blups, strict=True):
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

    blocks = fit.likelihood.blocks
    several = len({block.group for block in blocks}) > 1
    names = [f"{effect}|{block.group}" if several else effect for block in blocks for effect in block.effects]
    matrix = block_diag(*(fit.likelihood.block_matrix(term, fit.x) for term in range(len(blocks))))
    return pd.DataFrame(matrix[: len(names)], names, names)
