"""The wide spelling ``traits(a, b) ~ x``, as the long one: its terms, and its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.columns import Column, read_column
from tlsmixed.data.table import Table
from tlsmixed.formula.terms import RightSide, read_terms, signed_text, terms_of

#: The factor that tells the traits apart once they are stacked.
TRAIT = "trait"


def per_trait(side: RightSide) -> RightSide:
    """Each trait gets its own coefficient for every fixed term, and its own effect in every tier."""
    terms = read_terms(side.fixed)
    if any(TRAIT in factor.reads for factor in terms.factors):
        raise side.span.error(f"Under traits(), every term is already crossed with '{TRAIT}'. Leave it out.")
    slopes = " ".join(f"{sign} {term.text}" for sign, term in side.fixed if term.text not in ("0", "1"))
    text = "0" + f" + {TRAIT}" * terms.intercept + f" + {TRAIT}:({slopes.removeprefix('+ ')})" * bool(slopes)
    for term in side.random:
        if term.by_trait and term.slopes.factors:
            raise term.span.error(f"Under traits(), this term is written {term.function}(1 | group).")
    dummies = terms_of(f"0 + {TRAIT}")
    random = tuple(replace(term, slopes=dummies) if term.by_trait else term for term in side.random)
    return replace(side, fixed=signed_text(text), random=random)


def stack(table: Table, traits: Sequence[str], values: Mapping[str, Floats]) -> Table:
    """One row for each row and trait. `values` are further columns, each an array of rows by traits."""
    rows, codes = np.divmod(np.arange(len(table) * len(traits)), len(traits))
    long = table.take(rows)
    labels = pd.Categorical.from_codes(codes, pd.Index(traits))
    index = pd.DataFrame({TRAIT: labels}, long.index).set_index(TRAIT, append=True).index
    added: dict[str, Column] = {name: read_column(name, each.ravel()) for name, each in values.items()}
    return Table(index, long.columns | added | {TRAIT: read_column(TRAIT, labels)}, long.positions)
