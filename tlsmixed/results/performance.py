"""The result of a thermal-performance fit."""

from tlsmixed.results.results import Results


class TPCResults(Results):
    """A result, with what thermal biologists derive from it."""
