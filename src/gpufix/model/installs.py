"""Installing without the system's package manager: into a Python environment, or a toolkit into a directory."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Optional, Tuple


@dataclass(frozen=True)
class Choice:
    """One way to meet a need."""

    requirements: Tuple[str, ...]
    index: str = ""  # an index's URL or a conda channel, in place of the user's own
    brings: str = ""  # without this distribution, the result is a build that has no CUDA
    last_release: str = ""  # of the framework, such as 2.11, where no later one can come of it


@dataclass(frozen=True)
class PackageNeed:
    interpreter: str
    prefix: str
    installer: str  # pip, uv or conda
    subject: str  # the packages that it is about, for people
    choices: Tuple[Choice, ...]  # the best first
    remove: Tuple[str, ...] = ()  # in the way, so uninstalled first
    is_restore: bool = False  # the same version again, without its dependencies
    cuda: str = ""  # the newest that the driver and the GPU run


@dataclass(frozen=True)
class PackageChange:
    name: str
    old: Optional[str] = None
    new: Optional[str] = None
    build: str = ""  # conda's
    size: Optional[int] = None  # of its download, in bytes


@dataclass(frozen=True)
class Solution:
    tool: Tuple[str, ...]  # the command that starts the installer
    installer: str
    choice: Choice
    packages: Tuple[PackageChange, ...]
    root: str  # the directory that the installer writes in


@dataclass(frozen=True)
class Resolved:
    """What the installer said of a need."""

    need: PackageNeed
    solution: Optional[Solution] = None
    user: Optional[str] = None  # who changes the environment; None for root
    obstacle: Optional[str] = None  # why only a person can carry the solution out
    refusals: Tuple[str, ...] = ()  # why each earlier choice failed
    is_unanswered: bool = False  # there was no installer, or it could not reach an index


@dataclass(frozen=True)
class PythonQuery:
    needs: Tuple[PackageNeed, ...]
    user: str
    search_path: str = ""  # the login's PATH


@dataclass(frozen=True)
class ChangePython:
    KIND: ClassVar[Literal["python-packages"]] = "python-packages"
    need: PackageNeed
    solution: Optional[Solution] = None  # None until the installer has been asked


@dataclass(frozen=True)
class Reinstalled:
    """The effect: an installer changed files under `root`, and `kept` holds what they were."""

    KIND: ClassVar[str] = "reinstalled"
    root: str
    kept: str


@dataclass(frozen=True)
class InstallToolkit:
    """A new directory that is laid out as NVIDIA's toolkits are, so that it can serve as CUDA_HOME."""

    KIND: ClassVar[Literal["user-toolkit"]] = "user-toolkit"
    prefix: str
    release: str
    source: Literal["pip", "conda", "wheels"]  # wheels: those that are already there
    packages: Tuple[str, ...] = ()
    conda: Optional[str] = None
    wheels: Optional[str] = None  # their root
    compat: Optional[str] = None  # conda-forge's package for forward compatibility

    @property
    def contents(self) -> Tuple[str, ...]:
        index = "PyPI" if self.source == "pip" else "conda-forge"
        lines = [f"+ {package} ({index})" for package in self.packages]
        if self.wheels:
            lines.append(f"+ links to {self.wheels}")
        if self.compat:
            lines.append(f"+ {self.compat} (conda-forge)")
        return tuple(lines)
