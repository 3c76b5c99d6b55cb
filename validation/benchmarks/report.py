"""The Markdown report."""

import os
import platform
from collections.abc import Iterator
from statistics import median

from .agreement import differences, measured
from .records import OURS, Absent, Case, Measurement, Outcomes

TITLES = {"tls": "Thermal load sensitivity", "glmm": "Linear and generalised linear mixed models"}


def report(results: dict[Case, Outcomes], versions: dict[str, str | None]) -> Iterator[str]:
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    yield f"{machine}, Python {platform.python_version()}."
    yield "Times are medians. A ratio is the peer's time over that of tlsmixed."
    for entry, title in TITLES.items():
        if section := {case: found for case, found in results.items() if case.model.entry == entry}:
            yield from ("", f"### {title}", "", *_table(section, versions))
    if notes := list(_notes(results, versions)):
        yield from ("", *notes)


def _table(results: dict[Case, Outcomes], versions: dict[str, str | None]) -> Iterator[str]:
    peers = list(dict.fromkeys(peer for case in results for peer in case.peers if versions[peer]))
    header = ["Work", f"{OURS} {versions[OURS]}"]
    for peer in peers:
        header += [f"{peer} {versions[peer]}", "Ratio"]
    yield _line([*header, "Answer"])
    yield _line(["---", *["--:"] * (len(header) - 1), "---"])
    for case, outcomes in results.items():
        ours = outcomes.get(OURS)
        cells = [case.name, _cost(case, ours)]
        for peer in peers:
            cells += [_cost(case, outcomes.get(peer)), _ratio(ours, outcomes.get(peer))]
        yield _line([*cells, _answer(outcomes)])


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _cost(case: Case, found: Measurement | Absent | None) -> str:
    if found is None:
        return ""
    if isinstance(found, Absent):
        return "**failed**" if found.failed else "skipped"
    seconds = median(found.seconds) / case.nboot
    time = f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(1000 * seconds)} ms"
    return f"{time}, {found.peak_bytes / 1e6:,.0f} MB" if case.memory and found.peak_bytes else time


def _ratio(ours: Measurement | Absent | None, peer: Measurement | Absent | None) -> str:
    if isinstance(ours, Measurement) and isinstance(peer, Measurement):
        return _figure(median(peer.seconds) / median(ours.seconds))
    return ""


def _answer(outcomes: Outcomes) -> str:
    found = list(measured(outcomes).values())
    if not found:
        return ""
    if found[0].llf is not None:
        answer = f"llf {found[0].llf:.3f}"
    else:
        answer = "endpoints" if found[0].endpoints and len(found) > 1 else ""
    if gaps := differences(outcomes):
        return f"{answer} **DIFFERENT**: {', '.join(gaps)}"
    return f"same {answer}" if len(found) > 1 else answer


def _notes(results: dict[Case, Outcomes], versions: dict[str, str | None]) -> Iterator[str]:
    if missing := [program for program, version in versions.items() if version is None]:
        yield f"- Not installed, so skipped: {', '.join(missing)}. R peers need Rscript and jsonlite."
    for case, outcomes in results.items():
        reasons = dict.fromkeys(found.reason for found in outcomes.values() if isinstance(found, Absent))
        if reasons:
            yield f"- {case.name}: {'; '.join(reasons)}."
