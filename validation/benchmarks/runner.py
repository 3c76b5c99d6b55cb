"""Find the installed programs, and run each one's share of a case in a process of its own."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Container
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path
from statistics import median

import pandas as pd

from .programs import PYTHON_PROGRAMS
from .records import OURS, Absent, Case, Job, Measurement, Outcomes, Skipped

BUDGET, QUICK_BUDGET, LONG_RUN = 3.0, 0.5, 5.0  # seconds
MAX_REPEATS = 200


def version(program: str) -> str | None:
    """The installed version, or None. An R peer also needs jsonlite."""
    if program in PYTHON_PROGRAMS:
        try:
            return metadata.version(program)
        except metadata.PackageNotFoundError:
            return None
    if shutil.which("Rscript") is None:
        return None
    code = f"invisible(packageVersion('jsonlite')); cat(format(packageVersion('{program}')))"
    done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def run_case(
    case: Case, installed: Container[str], folder: Path | None, quick: bool, rounds: int = 1
) -> Outcomes:
    programs = [name for name in (OURS, *case.peers) if name in installed]
    try:
        frame = case.model.data(folder)
    except Skipped as reason:
        return dict.fromkeys(programs, Absent(str(reason)))
    turns = [_run_round(case, programs, frame, quick) for _ in range(rounds)]
    return {program: _pooled([turn[program] for turn in turns]) for program in programs}


def _pooled(rounds: list[Measurement | Absent]) -> Measurement | Absent:
    """One outcome, with each round's median time, so that a spell of load on the machine counts once."""
    measured = [each for each in rounds if isinstance(each, Measurement)]
    if len(measured) < len(rounds):
        return next(each for each in rounds if isinstance(each, Absent))
    return replace(measured[0], seconds=[median(each.seconds) for each in measured])


def _run_round(case: Case, programs: list[str], frame: pd.DataFrame, quick: bool) -> Outcomes:
    outcomes: Outcomes = {}
    for program in programs:
        if quick and program in case.slow:
            outcomes[program] = Absent("left out by --quick")
            continue
        if case.memory and program == OURS:
            # Fill the kernel cache first, so that the peak is the fit's and not the compiler's.
            _run_job(_job(case, program, frame, 0), frame)
        outcomes[program] = _run_job(_job(case, program, frame, QUICK_BUDGET if quick else BUDGET), frame)
    return outcomes


def _job(case: Case, program: str, frame: pd.DataFrame, budget: float) -> Job:
    model = case.model
    return Job(
        program=program,
        work=case.work,
        entry=model.entry,
        formula=model.formula if program == OURS else model.peer_formula or model.formula,
        family=model.family,
        tref=model.tref,
        reml=model.reml,
        nagq=model.nagq,
        peer_nodes=model.peer_nodes,
        targets=list(case.targets),
        calibration=case.calibration,
        nboot=case.nboot,
        empty_cache=case.empty_cache,
        factors=[] if program in PYTHON_PROGRAMS else list(frame.select_dtypes("category")),
        budget=budget,
        max_repeats=MAX_REPEATS,
        long_run=LONG_RUN,
    )


def _run_job(job: Job, frame: pd.DataFrame) -> Measurement | Absent:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(asdict(job)))
        if job.program in PYTHON_PROGRAMS:
            pd.to_pickle(frame, folder / "data.pickle")
            command = [sys.executable, "-m", f"{__package__}.worker"]
        else:
            frame.to_csv(folder / "data.csv", index=False)
            command = ["Rscript", str(Path(__file__).with_name("worker.R"))]
        done = subprocess.run([*command, name], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stderr, file=sys.stderr)
            return Absent(f"failed with status {done.returncode}; see the error stream", failed=True)
        return Measurement(**json.loads((folder / "measurement.json").read_text()))
