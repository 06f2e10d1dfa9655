"""The record of a run: each effect with what it replaces, written before the effect takes place."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, Dict, Literal, Optional, Tuple, Union, get_args

from gpufix.model.installs import Reinstalled
from gpufix.model.machine import Platform
from gpufix.model.steps import Step, StepKind
from gpufix.model.transactions import Saved, Want

JOURNAL_FORMAT = 1
RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}\Z")
_LATEST_START = 1e11  # seconds: within what a date can show

# A run goes from running to done or failed, and a rollback from rolling-back to rolled-back.
# The state of a whole run is the first of these that any part has.
RunState = Literal["rolling-back", "running", "done", "failed", "rolled-back"]
RUN_STATES: Tuple[RunState, ...] = get_args(RunState)
# An entry goes from begun to done. It is undone once it is not in force, and kept if a rollback had to leave it.
EntryState = Literal["begun", "done", "undone", "kept"]
PathType = Literal["absent", "file", "link", "folder", "node", "other"]


@dataclass(frozen=True)
class PathState:
    type: PathType = "absent"
    content: str = ""  # a file's SHA-256, a link's target, a node's "major:minor"
    mode: int = 0
    uid: int = 0
    gid: int = 0


@dataclass(frozen=True)
class Replaced:
    KIND: ClassVar[str] = "replaced"
    path: str
    before: PathState
    after: PathState


@dataclass(frozen=True)
class Moved:
    KIND: ClassVar[str] = "moved"
    path: str
    aside: str


@dataclass(frozen=True)
class Created:
    """A whole directory that another program fills, where nothing was before."""

    KIND: ClassVar[str] = "created"
    path: str


@dataclass(frozen=True)
class Joined:
    KIND: ClassVar[str] = "joined"
    member: str
    group: str


@dataclass(frozen=True)
class Loaded:
    KIND: ClassVar[str] = "loaded"
    module: str


@dataclass(frozen=True)
class Installed:
    KIND: ClassVar[str] = "installed"
    added: Tuple[Want, ...]
    replaced: Tuple[Saved, ...]
    keep_settings: Tuple[str, ...] = ()  # added packages whose configuration was here before


@dataclass(frozen=True)
class Held:
    KIND: ClassVar[str] = "held"
    before: Tuple[str, ...]
    after: Tuple[str, ...]


@dataclass(frozen=True)
class Ran:
    """A command whose result follows from other effects. Its inverse, if any, runs once those are undone."""

    KIND: ClassVar[str] = "ran"
    command: Tuple[str, ...]
    afterwards: Tuple[str, ...] = ()


Effect = Union[Replaced, Moved, Created, Joined, Loaded, Installed, Held, Ran, Reinstalled]


@dataclass(frozen=True)
class Entry:
    step: str
    step_kind: StepKind
    summary: str
    finding: str
    effect: Effect
    state: EntryState = "begun"
    mentions: Tuple[str, ...] = ()  # the paths that the written text names

    @property
    def is_in_force(self) -> bool:
        return self.state in ("begun", "done")


@dataclass(frozen=True)
class Operator:
    """Who started gpufix, as their own machine tells it. It is a record, and grants nothing."""

    user: str  # under sudo, whoever ran sudo
    machine: str
    used_sudo: bool = False
    ssh_client: Optional[str] = None  # the address from which they had logged in to `machine`
    login: Optional[str] = None  # the account by which gpufix reached this host from `machine`

    def __str__(self) -> str:
        parts = [f"{self.user} on {self.machine}"]
        if self.ssh_client:
            parts.append(f"logged in from {self.ssh_client}")
        if self.used_sudo:
            parts.append("through sudo")
        if self.login:
            parts.append(f"connected as {self.login}")
        return ", ".join(parts)


@dataclass(frozen=True)
class RunLog:
    """What the tools of one part of a run printed."""

    path: str
    text: str = ""
    omitted_bytes: int = 0  # at its start
    error: Optional[str] = None  # why it could not be read


@dataclass(frozen=True)
class Run:
    id: str
    started: float
    state: RunState = "running"
    user: Optional[str] = None  # whose journal this is; None for the system's
    delegates: Tuple[str, ...] = ()  # users whose own journals hold the rest of this run
    entries: Tuple[Entry, ...] = ()
    rebuild_cache: bool = False  # a rollback still owes an ldconfig
    format: int = JOURNAL_FORMAT
    # The clock in microseconds, but always above the runs that came before. Version 0.1.0 wrote none.
    sequence: Optional[int] = None
    system_sequence: Optional[int] = None  # in a user's journal: the system's highest when this run began
    stopped_services: Tuple[str, ...] = ()  # stopped for this run, and still to be started again
    started_by: Optional[Operator] = None  # Version 0.1.0 wrote none.
    rolled_back_by: Optional[Operator] = None

    @property
    def place(self) -> int:
        """Of two runs in one journal, the later has the higher place."""
        if self.sequence is None:
            return int(self.started * 1e6)
        return self.sequence

    @property
    def interrupted(self) -> bool:
        return self.state in ("running", "rolling-back")

    @property
    def in_force(self) -> Tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.is_in_force)


def flaw_of(run: Run) -> Optional[str]:
    """Why this release must not act on the journal. A state that it does not know is refused when that is decoded."""
    if run.format != JOURNAL_FORMAT:
        return f"it has format {run.format}, which needs a newer gpufix"
    if not (RUN_ID.match(run.id) and 0 <= run.started < _LATEST_START):
        return "its id or its time is impossible"
    return None


@dataclass(frozen=True)
class RunSummary:
    """A whole run: its part in the system's journal and in each user's."""

    id: str
    started: float
    state: RunState
    steps: Tuple[Step, ...]
    parts: Tuple[Run, ...]

    @property
    def can_be_undone(self) -> bool:
        return any(part.in_force or part.interrupted for part in self.parts)

    @property
    def started_by(self) -> Optional[Operator]:
        return next((part.started_by for part in self.parts if part.started_by), None)

    @property
    def rolled_back_by(self) -> Optional[Operator]:
        return next((part.rolled_back_by for part in self.parts if part.rolled_back_by), None)


@dataclass(frozen=True)
class History:
    name: str
    runs: Tuple[RunSummary, ...]  # oldest first
    platform: Optional[Platform] = None
    damaged: Tuple[str, ...] = ()  # journals that cannot be read, and why
    notes: Tuple[str, ...] = ()
    damaged_runs: Dict[str, str] = field(default_factory=dict, hash=False)  # by run id, its first line in `damaged`
    logs: Tuple[RunLog, ...] = ()  # where one run was asked for
