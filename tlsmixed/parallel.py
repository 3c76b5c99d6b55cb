"""Many independent jobs, whose results depend neither on the number of workers nor on where those run."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
T = TypeVar("T")

_QUIET_SECONDS = 3.0  # a run that is over sooner shows no progress bar
_SHARES = 4  # a chunk is 1 / _SHARES of each worker's remaining items, so that all finish together
_CHUNK_LIMITS = (1 / 400, 1 / 20)  # of all items: smaller chunks cost messages, larger ones idle workers


def check_count(name: str, count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}.")


def _run(task: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    with np.errstate(all="ignore"):
        return [task(item) for item in items]


def _chunks(items: Iterator[Item], count: int, workers: int) -> Iterator[list[Item]]:
    left, (least, most) = count, (count * limit * 2 / max(workers, 2) for limit in _CHUNK_LIMITS)
    while chunk := list(islice(items, 1 + int(np.clip(left / (_SHARES * workers), least, most)))):
        left -= len(chunk)
        yield chunk


def parallel_map(
    task: Callable[[Item], T], items: Iterable[Item], count: int, n_jobs: int, label: str
) -> list[T]:
    """Call `task` on each of `count` items, here or through joblib's current back end."""
    from tqdm import tqdm

    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all of them, not {n_jobs!r}.")
    results: Iterable[list[T]]
    if n_jobs == 1:
        results = (_run(task, [item]) for item in items)
    else:
        from joblib import Parallel, delayed, effective_n_jobs, parallel, wrap_non_picklable_objects

        # As arguments, these would be scattered to Dask's workers, and lost for good with one that died.
        chunks = _chunks(iter(items), count, max(effective_n_jobs(n_jobs), 1))
        jobs: Iterable[Any] = (partial(_run, task, chunk) for chunk in chunks)
        streams = parallel.get_active_backend()[0].supports_return_generator
        if not streams:  # multiprocessing's pool, whose plain pickle also refuses a caller's lambda
            jobs = (wrap_non_picklable_objects(job, keep_wrapper=False) for job in jobs)
        pool = Parallel(n_jobs, return_as="generator" if streams else "list", batch_size=1)
        results = pool(delayed(job)() for job in jobs)
    done: list[T] = []
    with tqdm(total=count, desc=label, delay=_QUIET_SECONDS, mininterval=1.0, leave=False) as bar:
        for chunk in results:
            done += chunk
            bar.update(len(chunk))
    return done


def _seeded(task: Callable[[int, np.random.Generator], T], entropy: Any, number: int) -> T:
    return task(number, np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(number,))))


def replicate(
    task: Callable[[int, np.random.Generator], T], count: int, seed: Any, n_jobs: int, label: str
) -> list[T]:
    """Call `task` with each number below `count`, and a generator that depends only on it and `seed`."""
    entropy = np.random.default_rng(seed).integers(2**63, size=2)
    return parallel_map(partial(_seeded, task, entropy), range(count), count, n_jobs, label)
