"""Put every public call to an object, and to each object that it returns, and compare the answers."""

import inspect
import warnings

import numpy as np
from invariance.analysis import About, Near
from invariance.calls import CALLS, Exempt, Only

import tlsmixed as tm

#: How far two numbers may differ, as a share of their size plus a tenth.
CLOSE = 2e-4
#: The same for what differences of gradients give to three digits only: degrees of freedom, and the curvature
#: under the rules for small groups, which stop iterating a little short of their limits.
ROUGH = 2e-3


class Uncovered(Exception):
    """A public name that `CALLS` lacks."""


def public_names(subject):
    if inspect.ismodule(subject):
        return list(subject.__all__)
    return [name for name in dir(subject) if not name.startswith("_")]


def entry_for(subject, name):
    """The class or module under which `CALLS` lists a public name, or None."""
    owners = [subject.__name__] if inspect.ismodule(subject) else [c.__name__ for c in type(subject).__mro__]
    return next((owner for owner in owners if name in CALLS.get(owner, ())), None)


def is_ours(value):
    module = value.__name__ if inspect.ismodule(value) else type(value).__module__
    return module.partition(".")[0] == "tlsmixed" and not isinstance(value, Exception)


class Answers(dict):
    """Each number or word by its path. `used` has the entries of `CALLS` that were met."""

    def __init__(self, subject, analysis, names=None):
        self.used = set()
        self._ask((), subject, analysis, names)

    def _add(self, path, value, analysis):
        if isinstance(value, dict):
            for key, each in value.items():
                self._add(path + (key if isinstance(key, tuple) else (key,)), each, analysis)
        elif isinstance(value, About):
            self._add(path, value.subject, value.analysis)
        elif is_ours(value):
            self._ask(path, analysis.kept(value) if hasattr(value, "save") else value, analysis)
        else:
            self[path] = value

    def _ask(self, path, subject, analysis, names=None):
        for name in names or public_names(subject):
            if (owner := entry_for(subject, name)) is None:
                self[*path, name] = Uncovered(f"{type(subject).__name__}.{name} needs an entry in calls.py.")
                continue
            read = CALLS[owner][name]
            if isinstance(read, Only):
                if not read.suits(analysis):
                    continue
                read = read.read
            self.used.add((owner, name))
            if not isinstance(read, Exempt):
                self._add((*path, name), answer_of(subject, name, read, analysis), analysis)


def answer_of(subject, name, read, analysis):
    """What an entry reads, with the kinds of diagnostic that were issued meanwhile."""
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always", tm.DiagnosticWarning)
        try:
            answer = read(getattr(subject, name), analysis)
        except Exception as error:  # so that one report lists all that is wrong
            return error
    kinds = (each.category for each in issued if issubclass(each.category, tm.DiagnosticWarning))
    return {(): answer} | {("warns", kind.__name__): True for kind in kinds}


def differences(found, expected, analysis):
    """A line for each answer that differs, other than those that the analysis is spared."""
    spared = analysis.spared
    for path in dict.fromkeys([*expected, *found]):
        ours, theirs = found.get(path, "(absent)"), expected.get(path, "(absent)")
        rtol = ROUGH if analysis.example.rule or {"df", "df_denom"} & set(path) else CLOSE
        if isinstance(ours, Exception) or (spared.isdisjoint(path) and not agree(ours, theirs, rtol)):
            yield f"{' > '.join(map(str, path))}: {shown(ours, theirs)}"


def agree(found, expected, rtol):
    if isinstance(expected, Near):
        return isinstance(found, Near) and close(found.value, expected.value, 0, expected.tolerance).all()
    if isinstance(expected, float | np.ndarray) and isinstance(found, float | int | np.ndarray):
        return close(found, expected, rtol, rtol / 10).all()
    return np.array_equal(found, expected)


def close(found, expected, rtol, atol):
    if np.shape(found) != np.shape(expected):
        return np.False_
    with np.errstate(invalid="ignore"):
        same = (found == expected) | (found != found) & (expected != expected)
        return np.asarray(
            same | (abs(found - expected) <= atol + rtol * abs(expected)) & np.isfinite(expected)
        )


def shown(found, expected):
    if isinstance(found, Exception):
        return repr(found)
    if isinstance(found, np.ndarray) and isinstance(expected, np.ndarray):
        if found.shape != expected.shape:
            return f"the shape {found.shape}, not {expected.shape}"
        wrong = ~close(found, expected, CLOSE, CLOSE / 10)
        found, expected = found[wrong][:3], expected[wrong][:3]
    return f"{found!r}, not {expected!r}"
