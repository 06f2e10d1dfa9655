"""An edit of start-up files, and what it did in a trial login."""

from dataclasses import dataclass
from typing import Literal, Optional, Tuple


@dataclass(frozen=True)
class Goal:
    """What an edit of start-up files is meant to do to one entry of a variable, which may be any variable."""

    variable: str
    entry: Optional[str]  # None: the variable is not set yet
    replacement: Optional[str] = None  # None removes the entry
    file: Optional[str] = None  # where a variable that is not set yet gets its line


@dataclass(frozen=True)
class Rewrite:
    """One step's worth of an edit: a new text for part of an assignment or, with no assignment, a line to append."""

    file: str
    assignment: Optional[str]
    occurrence: int = 0
    written: str = ""
    replacement: Optional[str] = None


Objection = Literal["per-user", "other-variables", "wrong-value", "new-error", "not-rehearsed"]


@dataclass(frozen=True)
class Rehearsal:
    """The smallest edit that reached a goal in a trial login and changed nothing else, or why there is none."""

    goal: Goal
    rewrites: Tuple[Rewrite, ...] = ()
    objection: Optional[Objection] = None  # to the plain edit
    disturbed: Tuple[str, ...] = ()  # the other variables that the plain edit changed, by name only
