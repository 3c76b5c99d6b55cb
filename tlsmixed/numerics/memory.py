"""Spare a fit the cost of asking the operating system for the same memory at every step."""

import functools

import numpy as np

_BLOCK = 31 * 2**20  # bytes, just below the most that glibc heeds


@functools.cache
def reuse_freed_arrays() -> None:
    """Let the memory of freed arrays serve the next ones, instead of going back to the operating system.

    glibc keeps up to twice the largest block that a process has freed (see mallopt(3)). So one block is made
    and freed, without being touched. Otherwise page faults take up to half of a fit of 100,000 rows.
    """
    np.empty(_BLOCK, np.uint8)
