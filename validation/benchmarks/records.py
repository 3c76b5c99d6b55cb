"""What a benchmark asks of a program, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

OURS = "tlsmixed"

Loader = Callable[[Path | None], pd.DataFrame]


class Skipped(Exception):
    """An input is not available. The message says which."""


@dataclass(frozen=True)
class Model:
    """A model in the notation that tlsmixed shares with its peers."""

    entry: Literal["tls", "glmm"]
    formula: str
    data: Loader
    family: str = "gaussian"
    tref: float | None = None
    reml: bool = False
    nagq: int | str = "auto"
    peer_nodes: int = 1  # as many as a peer needs to come as near to the true maximum as the default does
    peer_formula: str | None = None  # as the peers spell it; a second part is the dispersion's, or corAR1's


@dataclass(frozen=True)
class Case:
    """One row of the report."""

    name: str
    model: Model
    peers: tuple[str, ...] = ()
    work: Literal["fit", "profile", "bootstrap", "sample", "readme", "ten_kinds"] = "fit"
    targets: tuple[str, ...] = ()  # to profile
    calibration: str = "auto"  # a profile needs the peer's cutoff for its endpoints to compare
    nboot: int = 1  # the time is divided by it
    memory: bool = False  # report each process's peak
    empty_cache: bool = False  # time one run, which has to compile
    slow: tuple[str, ...] = ()  # programs that --quick leaves out


@dataclass(frozen=True)
class Job:
    """One program's share of a case, sent to its process as JSON."""

    program: str
    work: str
    entry: str
    formula: str
    family: str
    tref: float | None
    reml: bool
    nagq: int | str
    peer_nodes: int
    targets: list[str]
    calibration: str
    nboot: int
    empty_cache: bool
    factors: list[str]
    budget: float  # seconds within which another repeat may start
    max_repeats: int
    long_run: float  # a peer's first run that takes more seconds than this is its only one


@dataclass(frozen=True)
class Measurement:
    """A process's answer."""

    seconds: list[float]
    llf: float | None = None
    endpoints: list[list[float]] = field(default_factory=list)  # lower and upper, for each target
    peak_bytes: float | None = None
    is_stochastic: bool = False  # whether `llf` is an estimate from random probes


@dataclass(frozen=True)
class Absent:
    """Why a program has no measurement."""

    reason: str
    failed: bool = False


Outcomes = dict[str, Measurement | Absent]  # by program
