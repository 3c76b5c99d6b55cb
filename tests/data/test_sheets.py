"""Sheets as people save them, through a plain `pandas.read_csv`: the clean result, or the cause named."""

import io

import pandas as pd
import pytest
from catalogue import EXAMPLES, fitted

import tlsmixed as tm


def as_text(data, **options):
    return data.assign(g="colony " + data.g.astype(str)).to_csv(index=False, **options)


def padded(text, pad):
    head, *rows = text.splitlines()
    return "\n".join(
        [head, *(",".join(pad(k, cell) for cell in row.split(",")) for k, row in enumerate(rows))]
    )


HARMLESS = {
    "empty lines": lambda data: as_text(data).replace("\n", "\n\n", 5) + "\n\n",
    "empty rows": lambda data: as_text(data) + ("," * (data.shape[1] - 1) + "\n") * 3,
    "empty columns": lambda data: as_text(data).replace("\n", ",,\n"),
    "rows of spaces": lambda data: as_text(data) + (" ," * (data.shape[1] - 1) + " \n") * 2,
    "Windows": lambda data: "\ufeff" + as_text(data, lineterminator="\r\n"),
    "spaces after some cells": lambda data: padded(as_text(data), lambda k, cell: cell + " " * (k % 4 == 1)),
    "spaces before some cells": lambda data: padded(as_text(data), lambda k, cell: " " * (k % 5 == 1) + cell),
    "hard spaces": lambda data: padded(as_text(data), lambda k, cell: cell + "\xa0" * (k == 3)),
    "spaces after every comma": lambda data: as_text(data).replace(",", ", "),
    "hard spaces in the header": lambda data: as_text(data).replace(",", "\xa0, ", data.shape[1] - 1),
    "a hard space inside": lambda data: as_text(data).replace("colony ", "colony\xa0", 3),
    "accents stored both ways": lambda data: (
        as_text(data).replace("colony", "coloni\xe9", 3).replace("colony", "colonie\u0301")
    ),
}
NAMED = {
    "semicolons": (lambda data: as_text(data, sep=";"), "sep="),
    "semicolons and decimal commas": (lambda data: as_text(data, sep=";", decimal=","), "sep="),
    "tabs": (lambda data: as_text(data, sep="\t"), "sep="),
    "decimal commas": (lambda data: as_text(data, decimal=","), "decimal"),
    "a title row": (lambda data: "Assay 3" + "," * (data.shape[1] - 1) + "\n" + as_text(data), "title row"),
    "a bare title": (lambda data: "Assay 3\n" + as_text(data), "title row"),
    "words among the numbers": (
        lambda data: as_text(data.assign(x=data.x.astype(object).mask(data.index == 4, "n.d."))),
        "n.d.",
    ),
    "a row of units": (
        lambda data: as_text(data).replace("\n", "\n" + ",".join("mm" * (c == "x") for c in data) + "\n", 1),
        "'mm'",
    ),
    "the header again": (
        lambda data: as_text(data.head(50)) + as_text(data.iloc[50:]),
        "header|plain number",
    ),
}


def fit(name, text):
    return EXAMPLES[name].fit(pd.read_csv(io.BytesIO(text.encode())))


@pytest.mark.parametrize("name", ["slopes", "survival", "performance", "traits"])
@pytest.mark.parametrize("flaw", HARMLESS)
def test_harmless_flaws_give_the_clean_result(name, flaw):
    res = fit(name, HARMLESS[flaw](EXAMPLES[name].data()))
    pd.testing.assert_series_equal(res.params, fitted(name).params, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["slopes", "survival", "performance", "traits"])
@pytest.mark.parametrize("flaw", NAMED)
def test_other_flaws_are_named(name, flaw):
    spoil, cause = NAMED[flaw]
    with pytest.raises((tm.DataError, tm.FormulaError), match=cause):
        fit(name, spoil(EXAMPLES[name].data()))
