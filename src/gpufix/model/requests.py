"""What a controller asks of a target besides a probe or a survey, and what the runner answers."""

from dataclasses import dataclass, field
from typing import ClassVar, Dict, Optional, Tuple, Union

from gpufix.model.binaries import Lookup
from gpufix.model.command import Bisect
from gpufix.model.journal import Operator, Run, RunLog
from gpufix.model.machine import Platform
from gpufix.model.probe import Probe
from gpufix.model.rehearsal import Goal, Rehearsal
from gpufix.model.steps import Step
from gpufix.model.view import FileFacts, Origin


@dataclass(frozen=True)
class Perform:
    KIND: ClassVar[str] = "perform"
    user: Optional[str]
    run: str
    steps: Tuple[Step, ...]
    delegates: Tuple[str, ...] = ()
    proxies: Dict[str, str] = field(default_factory=dict)
    after: int = 0  # a new run's sequence is above this
    ignored_processes: Tuple[str, ...] = ()  # by name: those that may hold a GPU meanwhile
    operator: Optional[Operator] = None  # the host fills this in


@dataclass(frozen=True)
class Undo:
    KIND: ClassVar[str] = "undo"
    user: Optional[str]
    run: str
    rehearse: bool = False  # only look for files that changed since
    skip_changed: bool = False
    ignored_processes: Tuple[str, ...] = ()
    operator: Optional[Operator] = None  # the host fills this in


@dataclass(frozen=True)
class ListRuns:
    KIND: ClassVar[str] = "list-runs"
    user: Optional[str]
    find_users: bool = False  # also say who has journals of their own
    owners_of: Tuple[str, ...] = ()  # also say which packages these paths belong to
    log_of: Optional[str] = None  # also send the log of this run


@dataclass(frozen=True)
class Rehearse:
    """Try edits of start-up files in a login that reads the new text in place of the files'. Changes nothing."""

    KIND: ClassVar[str] = "rehearse"
    goals: Tuple[Goal, ...]
    origins: Tuple[Origin, ...] = ()  # of the goals' variables, in the order in which the login came to them
    login: Probe = field(default_factory=Probe)  # whose login, and how it starts; the host fills this in


@dataclass(frozen=True)
class Rehearsed:
    rehearsals: Tuple[Rehearsal, ...] = ()
    files: Dict[str, FileFacts] = field(default_factory=dict)  # those that the rehearsed edits change


@dataclass(frozen=True)
class Reboot:
    KIND: ClassVar[str] = "reboot"
    ignored_processes: Tuple[str, ...] = ()


@dataclass(frozen=True)
class AskStatus:
    """Ask who the login is and which variables it has or, if thorough, how the machine is doing."""

    KIND: ClassVar[str] = "status"
    user: Optional[str] = None  # whose runner to look for besides the system's
    is_thorough: bool = False
    ignored_processes: Tuple[str, ...] = ()


@dataclass(frozen=True)
class HostStatus:
    user: Optional[str]  # None for root
    variables: Dict[str, str] = field(default_factory=dict, repr=False)  # a proxy's may hold a password
    boot_id: str = ""
    is_between_boots: bool = False  # starting up or shutting down
    is_changing: bool = False  # a runner is at work
    gpu_users: Tuple[str, ...] = ()
    machine: str = ""  # equal for all logins to one running system; empty where that cannot be told


@dataclass(frozen=True)
class Locate:
    """Ask where the loader finds some libraries. Changes nothing, and runs none of them."""

    KIND: ClassVar[str] = "locate"
    groups: Tuple[Tuple[Lookup, ...], ...]  # one for each program
    login: Probe = field(default_factory=Probe)  # whose login, and how it starts; the host fills this in


Request = Union[Bisect, Locate, Perform, Undo, ListRuns, Reboot, AskStatus, Rehearse]


@dataclass(frozen=True)
class Outcome:
    changed: bool = False
    failed_step: Optional[str] = None
    error: Optional[str] = None
    gpu_users: Tuple[str, ...] = ()  # nothing was done, because these are using the driver
    conflicts: Tuple[str, ...] = ()
    runs: Tuple[Run, ...] = ()
    platform: Optional[Platform] = None
    unreadable: Dict[str, str] = field(default_factory=dict)  # by run id: why its journal could not be read
    users: Tuple[str, ...] = ()  # who has journals of their own
    owners: Dict[str, str] = field(default_factory=dict)  # a path's package
    notes: Tuple[str, ...] = ()
    log: Optional[RunLog] = None
