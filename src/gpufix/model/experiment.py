"""What an experiment found: which variables and limits make a check, or the user's command, fail."""

from dataclasses import dataclass
from typing import Literal, Optional, Tuple

COMMAND = "command"  # the subject, where it is not a check

Verdict = Literal[
    "found",  # it fails with the culprits and passes without them, repeatedly
    "fails-anyway",  # it fails in every control too
    "unsteady",  # one setting gave both results, so nothing is blamed
    "cut-short",  # the runs or the time ran out
]


@dataclass(frozen=True)
class BadVariable:
    name: str
    value: Optional[str] = None  # None: it looks like a secret, and stays on the target
    entries: Tuple[str, ...] = ()  # of a list, those at fault; empty where the whole value is
    places: Tuple[str, ...] = ()  # FILE:LINE


@dataclass(frozen=True)
class Limit:
    name: str  # "ulimit -v", or "/dev/shm"
    title: str  # "virtual memory"
    value: str  # as ulimit or df would show it
    tried: Optional[str] = None  # what it was raised to; None where it could not be raised
    places: Tuple[str, ...] = ()  # FILE:LINE
    kept_out: Optional[str] = None  # a library that the loader could not map, for no other reason than this limit
    is_too_high: bool = False  # so it was lowered for the trial


@dataclass(frozen=True)
class BadDirectory:
    path: str
    variable: str  # that moved it for the trial


@dataclass(frozen=True)
class Experiment:
    subject: str  # a check's name, or COMMAND
    verdict: Verdict
    runs: int = 0
    variables: Tuple[BadVariable, ...] = ()  # with the limits, the fewest that have to change
    limits: Tuple[Limit, ...] = ()
    partners: Tuple[str, ...] = ()  # the variables and limits without which those do no harm
    untried: Tuple[Limit, ...] = ()  # tight limits that this user cannot raise, even for a trial
    framework: Optional[str] = None  # of a python check
    directories: Tuple[BadDirectory, ...] = ()  # culprits too

    @property
    def has_culprit(self) -> bool:
        return self.verdict == "found" or any(limit.kept_out for limit in self.untried)
