"""Time one job of a Python program. Its argument is the folder with job.json and data.pickle."""

import json
import os
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from .programs import PYTHON_PROGRAMS, Task
from .records import OURS, Job


def peak_bytes() -> float | None:
    """The resident high-water mark, on Linux. That of getrusage would include the parent's."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((1024.0 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), None)


def timed(task: Task) -> tuple[float, Any]:
    prepared = task.prepare()
    start = perf_counter()
    result = task.run(prepared)
    return perf_counter() - start, result


def measure(job: Job, task: Task) -> dict[str, Any]:
    first, result = timed(task)
    found = {"peak_bytes": peak_bytes(), **task.answer(result)}
    # Our first run may compile, so it counts only where that is the work.
    if job.empty_cache or (job.program != OURS and first > job.long_run):
        return {"seconds": [first], **found}
    seconds: list[float] = []
    deadline = perf_counter() + job.budget
    while not seconds or (len(seconds) < job.max_repeats and perf_counter() < deadline):
        seconds.append(timed(task)[0])
    return {"seconds": seconds, **found}


def main(folder: Path) -> None:
    job = Job(**json.loads((folder / "job.json").read_text()))
    if job.empty_cache:
        os.environ["TLSMIXED_CACHE"] = str(folder / "kernels")
    task = PYTHON_PROGRAMS[job.program](job, pd.read_pickle(folder / "data.pickle"))
    (folder / "measurement.json").write_text(json.dumps(measure(job, task)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
