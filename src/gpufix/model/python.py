"""A Python environment as its metadata describes it. Nothing here comes from importing a framework."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Optional, Tuple

import gpufix
from gpufix.model.distribution import Distribution

if TYPE_CHECKING:
    import gpufix.model.wheels

BY_DEFAULT = "PATH"
BY_PROJECT = "the current directory"


@dataclass(frozen=True)
class Python:
    """An interpreter, and what is installed for it."""

    interpreter: str
    chosen_by: str  # --python, VIRTUAL_ENV, CONDA_PREFIX, the current directory, or PATH
    trouble: Optional[str] = None  # why it could not be examined
    executable: str = ""  # behind a shim or wrapper
    version: str = ""
    prefix: str = ""
    path: Tuple[str, ...] = ()
    frameworks: Tuple["gpufix.model.wheels.Framework", ...] = ()
    related: Tuple[Distribution, ...] = ()  # NVIDIA's wheels, and the frameworks' plug-ins and companions
    overlaps: Tuple["gpufix.model.wheels.Overlap", ...] = ()
    gaps: Tuple["gpufix.model.wheels.Gap", ...] = ()
    wheels: Tuple["gpufix.model.wheels.Wheel", ...] = ()
    has_opencl_vendor: bool = True  # whether a wheel's own OpenCL loader would find any
    installer: str = "pip"  # that made it; or uv, conda, pixi
    lock_file: Optional[str] = None  # of the project that it belongs to
    is_managed: bool = False  # by the system's package manager (PEP 668)
    conda: str = "conda"  # or mamba, micromamba: whichever last changed it

    @property
    def is_default(self) -> bool:
        """Nobody chose it, so the user's programs may never run in it."""
        return self.chosen_by == BY_DEFAULT


@dataclass(frozen=True)
class KnownPython:
    """An interpreter that conda or Jupyter knows of."""

    kind: str  # conda or kernel
    name: str
    interpreter: str
    is_checked: bool = False


@dataclass(frozen=True)
class BuildTools:
    """What a run-time compiler such as Triton needs in order to build its C module."""

    compiler: Optional[str] = None  # the one that it would find
    cxx_compiler: Optional[str] = None
    header: Optional[str] = None  # where Python.h belongs
    has_header: bool = True
