"""The sizes past which a formula or a design is refused, before any work that grows with them."""

from tlsmixed.errors import DataError

MAX_CHARACTERS = 20_000
MAX_NESTING = 30  # of brackets
MAX_TERMS = 2_000
MAX_CURVE_CASES = 32
MAX_CURVE_DEPTH = 100
MAX_BASIS = 200  # columns of a spline or a polynomial
MAX_COLUMNS = 5_000
MAX_ENTRIES = 250_000_000  # of a design matrix
MAX_EFFECTS = 50  # of one level of a random term
MAX_KNOWN = 10_000  # levels of a known covariance that occur in the data
MAX_CLUSTER_ENTRIES = 30_000_000  # clusters times parameters squared, of a robust covariance
MAX_PLACES = 2_000  # of a dense field in space
MAX_SAMPLED_PLACES = 300
MAX_TIPS = 16_000  # of a tree


def check_size(text: str, rows: int, columns: int) -> None:
    """Refuse a dense design matrix that is too large to work with."""
    if columns > MAX_COLUMNS or rows * columns > MAX_ENTRIES:
        raise DataError(
            f"The design for '{text}' would have {rows:,} rows and about {columns:,} columns; the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} entries. Write a factor with many levels as a "
            "random term, (1 | g), and check that no numeric column is held as text."
        )
