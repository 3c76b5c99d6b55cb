"""Simulated pedigrees, trees and assays of related animals."""

import numpy as np
import pandas as pd
from scipy import special

CTMAX, Z, K, TREF = 38.0, 3.0, 8.0, 60.0


def herd(generations, size, sires, dams, overlap=1, seed=0):
    """A closed population. A generation's parents are drawn from the last `overlap`, and mate at random."""
    rng = np.random.default_rng(seed)
    ids = np.arange(1, generations * size + 1)
    parents = np.zeros((len(ids), 2), int)
    for first in range(size, len(ids), size):
        pool = ids[max(first - overlap * size, 0) : first]
        for sex, count in enumerate((sires, dams)):
            parents[first : first + size, sex] = rng.choice(
                rng.choice(pool[sex::2], count, replace=False), size
            )
    return pd.DataFrame({"id": ids, "sire": parents[:, 0], "dam": parents[:, 1]})


def half_sibs(sires, dams, offspring):
    """Each sire has `dams` of his own, and each dam that many `offspring`. The parents have no rows."""
    family = np.arange(sires * dams).repeat(offspring)
    ids = 1 + sires * (1 + dams) + np.arange(len(family))
    return pd.DataFrame({"id": ids, "sire": 1 + family // dams, "dam": 1 + sires + family})


def yule_tree(tips, seed=0):
    """The Newick text of a pure-birth tree."""
    rng = np.random.default_rng(seed)
    clades, age = [(f"t{k}", 0.0) for k in range(tips)], 0.0
    while len(clades) > 1:
        age, pair = age + rng.exponential(1 / len(clades)), []
        for share in rng.random(2):
            k = int(share * len(clades))
            clades[k], clades[-1] = clades[-1], clades[k]
            pair.append(clades.pop())
        clades.append(("(" + ",".join(f"{text}:{age - own:.8f}" for text, own in pair) + ")", age))
    return clades[0][0] + ";"


def trait(A, heritability, ids=None, seed=None):
    """One record of each animal or tip, with a variance of 1 about a line in x."""
    rng = np.random.default_rng(seed)
    effects = A.simulate(np.sqrt(heritability), rng).loc[A.labels if ids is None else ids]
    x = rng.normal(size=len(effects))
    y = rng.normal(10 + 0.3 * x + effects.to_numpy(), np.sqrt(1 - heritability))
    return pd.DataFrame({"id": effects.index, "x": x, "y": y})


def assay(A, heritability, ids=None, seed=None):
    """Each animal is exposed once, for about its median lethal time, and is then alive or dead."""
    rng = np.random.default_rng(seed)
    own = Z / K * np.pi / np.sqrt(3)  # the SD of CTmax between animals of one breeding value
    effects = A.simulate(own * np.sqrt(heritability / (1 - heritability)), rng)
    effects = effects.loc[A.labels if ids is None else ids]
    temp, offset = (
        rng.choice([36.0, 38, 40], len(effects)),
        rng.choice([-0.4, -0.15, 0.15, 0.4], len(effects)),
    )
    alive = rng.binomial(1, special.expit(K * (effects.to_numpy() / Z - offset)))
    duration = TREF * 10 ** ((CTMAX - temp) / Z + offset)
    return pd.DataFrame(
        {"id": effects.index, "temp": temp, "duration": duration, "survived": alive, "total": 1}
    )
