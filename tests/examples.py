"""Runs the examples of a page of the manual, and sets what each one prints beneath it.

An example is a `python` block. What it prints, with any `DiagnosticWarning`, stands in an `output` block
after it. A `draws` block is the same for output that rests on random draws, which another processor does
not repeat.
"""

import contextlib
import io
import math
import re
import textwrap
import warnings
from decimal import Decimal

import pandas as pd

import tlsmixed as tm

EXAMPLE = re.compile(
    r"(?P<example>^```python\n(?P<code>.*?)^```\n)(?:\n```(?P<kind>output|draws)\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
TOLERANCES = {"output": 0.002, "draws": 0.2}  # relative, beside one unit of the last printed digit
WIDTH = 110
# The tutorial tells its reader to make the same settings.
DISPLAY = ("display.width", 120, "display.max_columns", None, "display.max_colwidth", None)
DIGITS = ("display.precision", 3)


def run(example, page, namespace):
    """What an example prints. A traceback gives its line on the page."""
    lines_before = example.string.count("\n", 0, example.start("code"))
    code = compile("\n" * lines_before + example["code"], str(page), "exec")
    printed, show_other = io.StringIO(), warnings.showwarning

    def show(message, category, *where):
        if issubclass(category, tm.DiagnosticWarning):
            print(textwrap.fill(f"{category.__name__}: {message}", WIDTH, subsequent_indent="    "))
        else:
            show_other(message, category, *where)

    with contextlib.redirect_stdout(printed), pd.option_context(*DISPLAY, *DIGITS), warnings.catch_warnings():
        warnings.simplefilter("default", tm.DiagnosticWarning)
        warnings.showwarning = show
        exec(code, namespace)
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().strip("\n").splitlines())


def agree(shown, printed, kind="output"):
    """Whether two outputs have the same words, and numbers that differ no more than two machines' may."""
    one, other = (NUMBER.split(re.sub(r"[-=]{3,}", "", text)) for text in (shown, printed))
    if [part.split() for part in one[::2]] != [part.split() for part in other[::2]]:
        return False
    return all(
        math.isclose(float(a), float(b), rel_tol=TOLERANCES[kind], abs_tol=_last_digit(a))
        for a, b in zip(one[1::2], other[1::2], strict=True)
    )


def _last_digit(number):
    """How far rounding may move a printed number. A whole number is a count or a label, and stays."""
    exponent = Decimal(number).as_tuple().exponent
    return max(1.5 * 10.0**exponent, 1e-6) if exponent < 0 else 0


def with_outputs(page, *, keep_close):
    """The page's text with each example's output. With `keep_close`, an output that agrees stays as it is."""
    namespace = {"__name__": "__main__"}

    def replace(example):
        printed, kind = run(example, page, namespace), example["kind"] or "output"
        if keep_close and agree(example["shown"] or "", printed, kind):
            return example[0]
        return example["example"] + (f"\n```{kind}\n{printed}```\n" if printed else "")

    return EXAMPLE.sub(replace, page.read_text(encoding="utf-8"))
