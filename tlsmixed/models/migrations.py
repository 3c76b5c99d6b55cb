"""What a model's record of format 1 needs, to describe today the model that was fitted then."""

from tlsmixed.formula.version_1 import TenthPower, with_intercepts_kept
from tlsmixed.storage import Record


def model_from_format_1(record: Record, has_mean: bool = False) -> Record:
    """Then the beta family clipped all values, ``exp10(x)`` was ``x**10``, and ``(0 + x)`` kept an intercept.

    With `has_mean`, the first right-hand side holds terms, and not a curve or its axes.
    """
    return record | {
        "clips_all": True,
        "variables": {"exp10": TenthPower()} | record["variables"],
        "formula": with_intercepts_kept(record["formula"], has_mean),
    }
