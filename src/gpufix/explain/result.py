"""What `explain` answers."""

from dataclasses import dataclass
from typing import Final, Literal

from gpufix.model.program_run import DriverMessage, Ending, Loaded, ProgramRun
from gpufix.model.view import CheckResult, Device

State = Literal["confirmed", "possible", "ruled-out"]
CONFIRMED: Final = "confirmed"
POSSIBLE: Final = "possible"
RULED_OUT: Final = "ruled-out"

__all__ = ["CONFIRMED", "POSSIBLE", "RULED_OUT", "Cause", "Ending", "Explanation", "Loaded", "Program", "State"]


@dataclass(frozen=True)
class Cause:
    code: str
    state: State
    summary: str
    evidence: tuple[str, ...] = ()
    action: str | None = None
    command: str | None = None  # one line to paste
    has_steps: bool = False  # gpufix apply fixes it
    fix_command: str | None = None  # as in a Finding


@dataclass(frozen=True)
class Program:
    command: tuple[str, ...]
    ending: Ending
    status: int | None  # negative for a signal
    summary: str
    libraries: tuple[Loaded, ...] = ()
    missing: tuple[str, ...] = ()  # GPU libraries that it asked for and got in no release
    process_group: int | None = None  # of one that was left running
    log: str | None = None  # where its further output goes
    driver_log: tuple[DriverMessage, ...] = ()

    @classmethod
    def of(cls, run: ProgramRun) -> "Program":
        """Without its output, which may hold a secret."""
        return cls(
            run.command,
            run.ending,
            run.status,
            run.summary,
            run.libraries,
            run.missing,
            run.process_group,
            run.log,
            run.driver_log,
        )

    @property
    def has_failed(self) -> bool:
        return self.ending not in ("ok", "running")


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...] = ()  # likeliest first; empty where gpufix does not know
    notes: tuple[str, ...] = ()
    program: Program | None = None
    checks: tuple[CheckResult, ...] = ()
    devices: tuple[Device, ...] = ()
    is_recognised: bool = True  # if the text is not, the causes are this machine's faults, whatever the text is about

    @property
    def exit_code(self) -> int:
        if not self.is_recognised:
            return 0
        for cause in self.causes:
            if cause.state == CONFIRMED and cause.code != "gpu-unused":
                return 3 if cause.has_steps else 4
        if self.program and self.program.has_failed:
            return 1
        return 0
