"""What the stack looks like from one shell: its variables, and which file each library name resolves to."""

import posixpath
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Dict, Literal, Optional, Tuple

import gpufix
from gpufix.model.distribution import Distribution
from gpufix.model.machine import Toolkit
from gpufix.model.python import BuildTools, KnownPython, Python

if TYPE_CHECKING:
    import gpufix.model.experiment
    import gpufix.model.program
    import gpufix.model.rehearsal

Result = Literal["passed", "failed", "skipped"]
FileState = Literal["ok", "empty", "corrupt", "wrong-architecture", "dangling", "unreadable"]
ViewName = Literal["login", "current"]
LOGIN: ViewName = "login"
CURRENT: ViewName = "current"
DEEP_CHECKS = ("memory", "bandwidth", "peer")

# How the loader comes to a copy, in the order in which it looks.
PRELOAD_VARIABLE = "LD_PRELOAD"
PRELOAD_FILE = "ld.so.preload"
LIBRARY_PATH = "LD_LIBRARY_PATH"
CACHE = "cache"
DEFAULT = "default"
# Copies that it does not come to.
UNCACHED = "uncached"  # in a directory that ldconfig reads, but not in the cache
OFF_PATH = "off-path"


@dataclass(frozen=True)
class FileFacts:
    """Whether, and as whom, a path could be changed."""

    location: str  # with the directories' links resolved, but not the last name
    exists: bool = True
    user: Optional[str] = None  # None: as root
    package: Optional[str] = None
    shared: bool = False  # on a network file system, where other machines read it too
    obstacle: Optional[str] = None  # why it must be left alone
    is_link: bool = False
    is_hidden: bool = False  # this user may not look into its directory, so it may exist after all
    in_home: bool = False  # under this user's home directory
    is_mounted: bool = False  # its obstacle is that it is a mount point, as a file given to a container is

    @staticmethod
    def upgrade(data: Dict[str, Any]) -> Dict[str, Any]:
        """Older snapshots say so only in words."""
        return {"is_mounted": data.get("obstacle") == "is mounted from outside", **data}

    @property
    def is_personal(self) -> bool:
        return self.in_home or self.user is not None


@dataclass(frozen=True)
class Origin:
    """Where one entry of a variable comes from."""

    variable: str
    entry: str
    file: Optional[str] = None  # None: the container or the batch job handed it down
    line: int = 0
    # Set where the entry is spelled out in an assignment, so that it can be edited there.
    assignment: Optional[str] = None
    occurrence: int = 0  # among identical assignments in the file
    written: str = ""


@dataclass(frozen=True)
class Copy:
    """A file that could answer for a library name."""

    path: str
    real: str
    route: str
    entry: str = ""  # the variable's or list's entry that leads here
    state: FileState = "ok"
    version: Optional[str] = None
    stub: bool = False
    compat: bool = False
    trusted: bool = True  # only root can change it

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_reached(self) -> bool:
        return self.route not in (UNCACHED, OFF_PATH)

    @property
    def usable(self) -> bool:
        return self.state == "ok" and not self.stub


@dataclass(frozen=True)
class Resolution:
    """Where the loader ends up for one library name, and the copies that it could have taken."""

    name: str
    copies: Tuple[Copy, ...] = ()
    stops_at: Optional[str] = None  # the path that the loader takes, or fails on
    error: Optional[str] = None  # the loader's own words
    lacks: Tuple[str, ...] = ()  # libraries that the winner needs and the loader cannot find

    @property
    def winner(self) -> Optional[Copy]:
        return next((copy for copy in self.copies if copy.path == self.stops_at), None)

    @property
    def loads(self) -> bool:
        winner = self.winner
        return winner is not None and winner.usable and not self.error and not self.lacks


@dataclass(frozen=True)
class Folder:
    """A directory that holds a copy."""

    real: str
    only: Optional[str] = None  # "driver" or "cudnn", where it holds no other libraries
    default: bool = False  # the loader searches it unasked
    driver_files: Tuple[str, ...] = ()  # under the names that programs ask for; listed only for a mixed directory
    for_this_cpu: bool = False  # a searched directory's subdirectory, such as glibc-hwcaps/x86-64-v2, which outranks it


@dataclass(frozen=True)
class Cudnn:
    """What cuDNN says of itself when it is loaded."""

    major: int
    version: Optional[str] = None
    complaint: Optional[str] = None  # from its own check that the parts belong together


@dataclass(frozen=True)
class Icd:
    """One vendor file, and whether the library that it names loads."""

    file: str  # or the variable that names the library directly
    library: Optional[str]  # None: the file cannot be parsed
    loads: bool


@dataclass(frozen=True)
class IcdSearch:
    """The vendor files that one API's loader reads."""

    api: str  # opencl, vulkan or egl
    folder: Optional[str]  # where a new file would be read
    variable: Optional[str] = None  # replaces the default search
    icds: Tuple[Icd, ...] = ()
    passed_over: Tuple[Icd, ...] = ()  # meant by the variable, in a form that this loader ignores
    is_fixed: bool = False  # this loader reads no variable, so only its own directory counts


@dataclass(frozen=True)
class Rival:
    """A copy that a variable offers in place of a wheel's own library, and that is not the same file over again."""

    name: str
    copy: Copy
    own: str
    wheel: Distribution
    wins_in: Tuple[str, ...] = ()  # the frameworks that would load it
    among_others: bool = False  # its directory also holds libraries that have nothing to do with CUDA


@dataclass(frozen=True)
class Device:
    """A GPU as CUDA describes it."""

    label: str
    capability: int  # 90 for 9.0
    limits: Dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class CheckResult:
    """How one check ended on one device."""

    name: str
    result: Result
    device: Optional[str] = None
    detail: str = ""
    cuda_error: Optional[int] = None
    device_type: Optional[str] = None  # gpu or cpu
    view: ViewName = LOGIN
    framework: Optional[str] = None  # of a python check
    libraries: Tuple[str, ...] = ()  # the GPU libraries that the framework had loaded by its end
    raised_in: Optional[str] = None  # where it failed, if that was with an error of Python's and not of CUDA's
    measured: Dict[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class View:
    """All that depends on a shell's variables and limits."""

    name: ViewName = LOGIN
    variables: Dict[str, str] = field(default_factory=dict)
    origins: Tuple[Origin, ...] = ()
    trouble: Optional[str] = None  # why the login could not be followed to its end
    libraries: Dict[str, Resolution] = field(default_factory=dict)
    folders: Dict[str, Folder] = field(default_factory=dict)
    files: Dict[str, FileFacts] = field(default_factory=dict)
    toolkit: Optional[Toolkit] = None  # the one that this shell would use
    absent_toolkits: Tuple[str, ...] = ()  # entries of PATH and CUDA_HOME that lead nowhere
    cudnn: Tuple[Cudnn, ...] = ()
    icds: Tuple[IcdSearch, ...] = ()
    cuda_version: Optional[str] = None  # the newest that the loaded libcuda supports
    checks: Tuple[CheckResult, ...] = ()
    devices: Tuple[Device, ...] = ()
    python: Optional[Python] = None
    rivals: Tuple[Rival, ...] = ()
    known_pythons: Tuple[KnownPython, ...] = ()
    program: Optional["gpufix.model.program.ProgramFacts"] = None  # of the command under `explain` or `apply`
    # Among the libraries of that program, and of the Python environment.
    damaged: Tuple["gpufix.model.program.DamagedFile", ...] = ()
    build_tools: Optional[BuildTools] = None  # of the Python environment
    program_copies: Tuple[Copy, ...] = ()  # what the program under `explain` loaded
    program_checks: Tuple[CheckResult, ...] = ()  # the checks again, with those
    rehearsals: Tuple["gpufix.model.rehearsal.Rehearsal", ...] = ()
    experiments: Tuple["gpufix.model.experiment.Experiment", ...] = ()  # on what failed

    def library(self, name: str) -> Resolution:
        return self.libraries.get(name) or Resolution(name)

    def origins_of(self, variable: str, entry: str) -> Tuple[Origin, ...]:
        return tuple(origin for origin in self.origins if (origin.variable, origin.entry) == (variable, entry))

    def outcome(self, check: str) -> Optional[str]:
        """The worst result of a check over all devices, or None where it did not run."""
        results = {result.result for result in self.checks if result.name == check}
        return next((result for result in ("failed", "skipped", "passed") if result in results), None)
