"""Seeded replicates, whose results do not depend on the number of workers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_QUIET_SECONDS = 3.0  # a run that is over sooner shows no progress bar
_CHUNKS_A_WORKER = 8


def check_count(name: str, count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}.")


def _run(
    task: Callable[[int, np.random.Generator], T], seeds: Sequence[tuple[int, np.random.SeedSequence]]
) -> list[T]:
    with np.errstate(all="ignore"):
        return [task(number, np.random.default_rng(seed)) for number, seed in seeds]


def replicate(
    task: Callable[[int, np.random.Generator], T], count: int, seed: Any, n_jobs: int, label: str
) -> list[T]:
    """Call `task` with each number below `count`, and a generator that depends only on it and `seed`."""
    from tqdm import tqdm

    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of workers, or -1 for every core, not {n_jobs!r}.")
    root = np.random.SeedSequence(np.random.default_rng(seed).integers(2**63, size=2))
    seeds = list(enumerate(root.spawn(count)))
    chunks: Iterable[list[T]]
    if n_jobs == 1:
        chunks = (_run(task, [each]) for each in seeds)
    else:
        from joblib import Parallel, delayed, effective_n_jobs

        size = -(-count // (_CHUNKS_A_WORKER * effective_n_jobs(n_jobs)))
        jobs = (delayed(_run)(task, seeds[first : first + size]) for first in range(0, count, size))
        chunks = Parallel(n_jobs, return_as="generator")(jobs)
    done: list[T] = []
    with tqdm(total=count, desc=label, delay=_QUIET_SECONDS, mininterval=1.0, leave=False) as bar:
        for chunk in chunks:
            done += chunk
            bar.update(len(chunk))
    return done
