"""One run of the user's own program."""

import re
from dataclasses import dataclass, field
from typing import Literal, Optional, Tuple

# "running": past the deadline it was still at work, and nothing spoke against it.
Ending = Literal["ok", "error", "signal", "hang", "running"]

_COMPILING = re.compile(
    r"Python\.h|\bC(\+\+)? compiler|CxxCompiler|CppCompileError|triton/runtime/build\.py"
    r"|No such file or directory: '(gcc|g\+\+|cc|c\+\+|clang)'"
)
_CRASHES = (4, 7, 11)  # SIGILL, SIGBUS and SIGSEGV
_SIGILL = 4
_SIGKILL = 9
_MISTAKES = (
    "LAUNCH_OUT_OF_RESOURCES",
    "COOPERATIVE_LAUNCH_TOO_LARGE",
    "INVALID_CLUSTER_SIZE",
    "ILLEGAL_ADDRESS",
    "MISALIGNED_ADDRESS",
    "INVALID_ADDRESS_SPACE",
    "ASSERT",
)


@dataclass(frozen=True)
class Loaded:
    path: str
    route: str  # in the loader's words, such as LD_LIBRARY_PATH or "RUNPATH from file ./app"


@dataclass(frozen=True)
class Unfound:
    """A library that the loader searched for in vain."""

    name: str
    wanted_by: str = ""
    is_fatal: bool = False  # the program's last words name it; many others are optional
    searched: Tuple[str, ...] = ()  # the directories, for a fatal one


@dataclass(frozen=True)
class DriverMessage:
    """One failing call in the driver's own log."""

    call: str  # such as cuLaunchKernel
    status: str  # such as CUDA_ERROR_INVALID_VALUE
    reasons: Tuple[str, ...] = ()
    times: int = 1

    @property
    def is_mistake(self) -> bool:
        """Sound programs make failing calls too, to learn what the driver can do. None makes these."""
        status = self.status[len("CUDA_ERROR_") :]
        if status == "INVALID_VALUE":
            return self.call.startswith("cuLaunch")
        return status in _MISTAKES

    @property
    def lacks_code(self) -> bool:
        if self.status == "CUDA_ERROR_NO_BINARY_FOR_GPU":
            return True
        return any(reason.startswith("No device code available") for reason in self.reasons)


@dataclass(frozen=True)
class ProgramRun:
    command: Tuple[str, ...]
    ending: Ending
    status: Optional[int]  # negative for a signal
    summary: str
    libraries: Tuple[Loaded, ...] = ()  # the GPU libraries
    missing: Tuple[str, ...] = ()  # GPU libraries that it asked for and got in no release
    unfound: Tuple[Unfound, ...] = ()  # libraries of any kind
    files: Tuple[str, ...] = ()  # every library that the loader opened
    executables: Tuple[str, ...] = ()
    framework_files: Tuple[str, ...] = ()  # one of each Python framework that it imported
    interpreter: Optional[str] = None
    driver_log: Tuple[DriverMessage, ...] = ()
    opened_gpu: Optional[bool] = None  # None where it could not be watched closely enough to say no
    memory_caps: Tuple[str, ...] = ()  # the limits, and the names of the variables, that may have bounded its memory
    # The end of its output. It may hold a secret, so it is for matching, and never for a report or a journal.
    last_words: str = field(default="", repr=False)
    process_group: Optional[int] = None  # of one that was left running
    log: Optional[str] = None  # where its further output goes
    why_not_started: Optional[str] = None  # of a program that is there
    is_absent: bool = False  # there is no such program
    directory: str = "/"  # where it started

    @property
    def has_failed(self) -> bool:
        return self.ending not in ("ok", "running")

    @property
    def lacks_code(self) -> bool:
        """The driver, or the runtime through the program's output, said that no code fits the GPU."""
        if any(message.lacks_code for message in self.driver_log):
            return True
        return re.search(r"no kernel image|NoKernelImage|NO_BINARY_FOR_GPU", self.last_words) is not None

    @property
    def has_new_ptx(self) -> bool:
        said = " ".join([self.last_words, *(message.status for message in self.driver_log)])
        return re.search(r"UNSUPPORTED_PTX_VERSION|UnsupportedPtxVersion|unsupported toolchain", said) is not None

    @property
    def has_crashed(self) -> bool:
        """Also where a shell, which adds 128 to the signal, passed that on."""
        status = self.status or 0
        return -status in _CRASHES or status - 128 in _CRASHES

    @property
    def met_an_illegal_instruction(self) -> bool:
        return self.status in (-_SIGILL, 128 + _SIGILL)

    @property
    def was_killed(self) -> bool:
        return self.status in (-_SIGKILL, 128 + _SIGKILL)

    @property
    def wants_cxx(self) -> bool:
        return re.search(r"[Ccg]\+\+|CxxCompiler", self.last_words) is not None

    @property
    def failed_to_compile(self) -> bool:
        """Its last words are those of a compiler that it ran, or could not run."""
        return self.has_failed and _COMPILING.search(self.last_words) is not None
