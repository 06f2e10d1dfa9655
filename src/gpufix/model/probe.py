"""The request for a snapshot. It stands apart from the others so that a probe can start before they are loaded."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Dict, Optional, Tuple, get_args

import gpufix
from gpufix.model.errors import InputError
from gpufix.model.names import PlatformKind

if TYPE_CHECKING:
    import gpufix.model.program_run

DEFAULT_DEADLINE = 60.0
PLATFORM_KINDS: Tuple[PlatformKind, ...] = get_args(PlatformKind)


def check_kind(kind: Optional[str]) -> Optional[PlatformKind]:
    if kind is None:
        return None
    for known in PLATFORM_KINDS:
        if kind == known:
            return known
    raise InputError(f"unknown kind {kind!r}; the kinds are {', '.join(PLATFORM_KINDS)}")


@dataclass(frozen=True)
class Probe:
    """Whose view to take, and which checks to run in it."""

    KIND: ClassVar[str] = "probe"
    user: Optional[str] = None
    current: Optional[Dict[str, str]] = None  # the calling shell's variables, where they can be seen
    in_batch_job: bool = False
    checks: Tuple[str, ...] = ()  # asked for by name: an absent component is reported as skipped
    every_present: bool = False  # also check whatever is installed
    deadline: float = DEFAULT_DEADLINE
    python: Optional[str] = None  # the interpreter whose frameworks are examined
    python_of_login: bool = False  # choose it without regard to the calling shell and its directory
    activate: Optional[str] = None  # a shell command that sets the environment up, run as the subject
    deep: bool = False  # also test memory and bandwidth
    experiments: bool = True  # on the checks that fail
    folder: Optional[str] = None  # where the caller stands; relative paths in `python` and `activate` start there
    own_python: Optional[str] = None  # gpufix's own interpreter, whose cuda-python `deep` can fall back on
    loaded: Tuple[str, ...] = ()  # the GPU libraries that a program loaded, for the checks to be repeated with
    ran: Optional["gpufix.model.program_run.ProgramRun"] = None  # of a program whose evidence is to be followed up
    platform_kind: Optional[PlatformKind] = None  # in place of what is detected
    command: Tuple[str, ...] = ()  # to run in the fresh login first; the probe then follows that run up
    may_share_survey: bool = False  # its recipe may ask about packages even if the GPU works, and so may other hosts'
    environment: Dict[str, str] = field(default_factory=dict, repr=False)  # all of `current`; it may hold secrets
