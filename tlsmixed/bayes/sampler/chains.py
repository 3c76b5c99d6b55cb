"""Draws from a `LogPosterior`: by the no-U-turn sampler of nutpie or, from a normal one, independently."""

import ctypes
import threading
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from tlsmixed.arrays import Floats
from tlsmixed.bayes.sampler.geometry import curvature_of
from tlsmixed.bayes.sampler.log_density import LogPosterior

# nutpie's names for what is kept of each step, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "maxdepth_reached": "reached_max_treedepth",
}


class Chains(NamedTuple):
    """Arrays whose first two axes are chains and draws. `values` holds what `LogPosterior.values` gives."""

    values: Floats
    statistics: dict[str, Floats]


def optional(name: str) -> ModuleType:
    """One of the packages that only sampling needs."""
    from importlib import import_module

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # ArviZ announces its next version on import
            return import_module(name)
    except ImportError as error:
        raise ImportError(f"Sampling needs {name}. Install it with: pip install 'tlsmixed[bayes]'") from error


class _Recorder:
    """What nutpie calls after each of a chain's steps, on that chain's thread.

    Python builds and destroys a thread's state around every call from Rust, which costs as much as a small
    model's gradient. One more hold on that state, from the first step to the last, keeps it alive.
    """

    def __init__(self, keep: Callable[[Floats], Floats], steps: int) -> None:
        self._keep, self._steps, self._done = keep, steps, 0

    def __call__(self, position: Floats) -> dict[str, Floats]:
        self._done += 1
        if self._done == 1:
            self._thread, self._hold = threading.get_ident(), ctypes.pythonapi.PyGILState_Ensure()
        elif self._done == self._steps and self._thread == threading.get_ident():
            ctypes.pythonapi.PyGILState_Release(self._hold)
        return {"values": self._keep(position)}


def no_u_turn(
    density: Callable[[], LogPosterior],
    start: Callable[[np.random.Generator], Floats],
    rng: np.random.Generator,
    keep: Callable[[LogPosterior, Floats], Floats] = LogPosterior.values,
    **options: float,
) -> Chains:
    """Run chains, each on a `density` of its own. `options` are those of `nutpie.sample`."""
    first = density()
    shape = keep(first, np.zeros(first.size)).shape
    first(np.zeros(first.size))  # compile before any thread starts

    model = optional("nutpie.compiled_pyfunc").from_pyfunc(
        first.size,
        lambda: density().__call__,
        lambda *_: _Recorder(partial(keep, density()), int(options["tune"] + options["draws"])),
        [np.dtype(float)],
        [shape],
        ["values"],
        make_initial_point_fn=lambda seed: _possible(density(), start, np.random.default_rng(seed)),
    )
    trace = optional("nutpie").sample(model, seed=int(rng.integers(2**63)), save_warmup=False, **options)
    values = trace.posterior["values"].to_numpy()
    if values.shape[:2] != (options["chains"], options["draws"]) or np.isnan(values).any():
        raise KeyboardInterrupt  # nutpie answers one with the unfinished chains
    return Chains(values, {ours: trace.sample_stats[its].to_numpy() for its, ours in _STATISTICS.items()})


def _possible(
    density: LogPosterior, start: Callable[[np.random.Generator], Floats], rng: np.random.Generator
) -> Floats:
    """A start with a positive density, drawn nearer and nearer to the centre."""
    trials = (0.8**attempt * start(rng) for attempt in range(100))
    return next((position for position in trials if density(position)[0] > -np.inf), np.zeros(density.size))


def independent(density: LogPosterior, chains: int, draws: int, rng: np.random.Generator) -> Chains:
    """Exact draws from a normal posterior, whose gradient is linear and so gives its mean and precision."""
    root = np.linalg.cholesky(curvature_of(lambda position: density(position)[1], density.size, 1.0))
    mean = cho_solve((root, True), density(np.zeros(density.size))[1])
    noise = solve_triangular(root, rng.standard_normal((density.size, chains * draws)), trans="T", lower=True)
    values = np.array([density.values(mean + each) for each in noise.T])
    return Chains(values.reshape(chains, draws, -1), {})
