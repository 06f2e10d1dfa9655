"""What the machine says about the things that the user's program met."""

from dataclasses import dataclass
from typing import Literal, Optional, Tuple

from gpufix.model.distribution import Distribution
from gpufix.model.program_run import ProgramRun, Unfound

BarrierKind = Literal["no-entry", "no-reading", "no-writing", "no-running", "noexec", "read-only", "full", "no-inodes"]
# unloadable: cut short, or no library or program at all. size, content: it looks whole, but differs from its record.
Damage = Literal["unloadable", "size", "content", "not-executable"]


@dataclass(frozen=True)
class Sought:
    """Where else an unfound library is. Its copies on disk are among the view's libraries."""

    library: Unfound
    packages: Tuple[str, ...] = ()  # that the package manager offers, and that hold it by their name
    crowded: Tuple[str, ...] = ()  # the copies' directories that also hold a library which the loader already knows
    unlinked: Tuple[str, ...] = ()  # files that are this library by their soname, and have no link of that name
    other_releases: Tuple[str, ...] = ()
    closed: Tuple[str, ...] = ()  # directories on the loader's way that the user may not enter
    lost_by: Optional[str] = None  # the installed package that lists it


@dataclass(frozen=True)
class Shortfall:
    """A library that the program loaded, and that lacks what the program then gave up over."""

    path: str
    lacks: str  # a symbol, or a version such as GLIBCXX_3.4.30
    wanted_by: str = ""
    fit: Tuple[str, ...] = ()  # the copies that have it, which are among the view's libraries

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Barrier:
    """A file, a directory or a disk that refuses what the program gave up over."""

    kind: BarrierKind
    path: str  # of a disk, where it is mounted
    owner: Optional[str] = None
    mode: int = 0
    to_create: Optional[str] = None  # what the program wanted in that directory
    left_by_root: Optional[str] = None  # the topmost of root's places on the way to it, within the user's home


@dataclass(frozen=True)
class Unstarted:
    """A program that the command went to start, in vain."""

    name: str
    obstacle: Optional[str] = None  # of one that is there
    copies: Tuple[str, ...] = ()  # of one that is not, elsewhere on the machine


@dataclass(frozen=True)
class BuildInput:
    """A header or a library that a build gave up over."""

    file: str
    kind: Literal["header", "library"]
    directories: Tuple[str, ...] = ()  # that have it


@dataclass(frozen=True)
class OwnVariable:
    """One that the command line or the program's script sets."""

    name: str
    place: str
    mask: Optional[str] = None  # the value, where it is a list of GPUs by number


@dataclass(frozen=True)
class GpuCode:
    """The GPU code in one of the program's own files."""

    path: str
    sass: Tuple[str, ...] = ()  # such as sm_80
    ptx: Tuple[str, ...] = ()  # such as compute_80
    isa: Optional[str] = None  # the oldest release among its PTX


@dataclass(frozen=True)
class ProgramFacts:
    run: ProgramRun
    sought: Tuple[Sought, ...] = ()
    code: Tuple[GpuCode, ...] = ()  # read only where the run suggests that none fits
    shortfall: Optional[Shortfall] = None
    barrier: Optional[Barrier] = None
    unstarted: Optional[Unstarted] = None
    build_input: Optional[BuildInput] = None
    own_variables: Tuple[OwnVariable, ...] = ()
    site_preloads: Tuple[str, ...] = ()  # from /etc/ld.so.preload


@dataclass(frozen=True)
class DamagedFile:
    path: str
    damage: Damage
    size: int
    recorded_size: Optional[int] = None
    wheel: Optional[Distribution] = None
    site: Optional[str] = None  # the directory that the wheel is installed in
    package: Optional[str] = None  # of dpkg or rpm
    was_opened: bool = False  # by the program
    is_last_named: bool = False  # of the files in the program's last words
    breaks: Tuple[str, ...] = ()  # of a tool: the check or the command that needed it, and failed
    owner: Optional[str] = None  # of a tool: the user who may change its mode
