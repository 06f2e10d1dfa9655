"""Findings, plans and reports, and the one function that gives a host its status."""

from dataclasses import dataclass
from typing import Dict, Literal, Optional, Tuple

from gpufix.model.machine import Platform
from gpufix.model.rehearsal import Goal
from gpufix.model.review import Capture, Comparison
from gpufix.model.steps import Step
from gpufix.model.stop import Stop
from gpufix.model.view import LOGIN, CheckResult, ViewName

REPORT_FORMAT = 1

Status = Literal[
    "failed", "unreachable", "changes-pending", "not-attempted", "needs-action", "reboot-required", "unverified", "ok"
]
Severity = Literal["error", "warning", "info"]
LayerState = Literal["ok", "warning", "error", "absent"]

EXIT_CODES: Dict[Status, int] = {
    "failed": 1,
    "unreachable": 1,
    "changes-pending": 3,
    "not-attempted": 3,
    "needs-action": 4,
    "reboot-required": 4,
    "unverified": 4,
    "ok": 0,
}


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    summary: str
    evidence: Tuple[str, ...] = ()
    action: Optional[str] = None
    command: Optional[str] = None  # one line to paste
    view: ViewName = LOGIN
    has_steps: bool = False
    needs_reboot: bool = False
    mended: bool = False
    interpreter: Optional[str] = None  # set where it is about a Python environment
    framework: Optional[str] = None  # the module, where it is about the build of one framework
    components: Tuple[str, ...] = ()  # of a finding in the Packages layer: those that it is about
    library: Optional[str] = None  # the path of the copy that wins wrongly
    lasting_advice: Optional[str] = None  # in a container, the part of the action that still holds after the fix
    explains: Tuple[str, ...] = ()  # the checks whose failure an experiment traced to it
    awaits_check: Optional[str] = None  # its steps have run, and this check has yet to pass
    fix_command: Optional[str] = None  # where gpufix has steps for it only under an option: the line with that option

    @property
    def is_open_error(self) -> bool:
        return self.severity == "error" and not self.mended


@dataclass(frozen=True)
class Layer:
    name: str
    wanted: str
    found: str
    state: LayerState


@dataclass(frozen=True)
class Plan:
    findings: Tuple[Finding, ...] = ()
    steps: Tuple[Step, ...] = ()
    checks: Tuple[CheckResult, ...] = ()
    unexplained: Tuple[CheckResult, ...] = ()  # failed, and no finding says why
    layers: Tuple[Layer, ...] = ()
    notes: Tuple[str, ...] = ()
    for_image: bool = False  # skipped checks are expected
    is_cut_short: bool = False  # the login did not reach its prompt
    to_rehearse: Tuple[Goal, ...] = ()  # besides the edits among the steps


@dataclass(frozen=True)
class HostReport:
    name: str
    status: Status
    changed: bool = False
    platform: Optional[Platform] = None
    user: Optional[str] = None
    recipe: Optional[str] = None
    layers: Tuple[Layer, ...] = ()
    findings: Tuple[Finding, ...] = ()
    steps: Tuple[Step, ...] = ()
    checks: Tuple[CheckResult, ...] = ()
    notes: Tuple[str, ...] = ()
    error: Optional[str] = None
    snapshot: Optional[Capture] = None  # of an offline plan
    base: Optional[Comparison] = None  # with --base


@dataclass(frozen=True)
class Report:
    command: str
    hosts: Tuple[HostReport, ...]
    run: Optional[str] = None
    saved_plan: Optional[str] = None  # its digest
    stop: Optional[Stop] = None  # of a rollout that did not finish

    @property
    def exit_code(self) -> int:
        codes = {EXIT_CODES[host.status] for host in self.hosts}
        return next((code for code in (1, 4, 3) if code in codes), 0)


def status_of(plan: Plan, error: Optional[str] = None) -> Status:
    if error or plan.unexplained:
        return "failed"
    if plan.is_cut_short:
        return "unverified"
    if any(step.state == "pending" for step in plan.steps):
        return "changes-pending"
    errors = [finding for finding in plan.findings if finding.is_open_error]
    if errors:
        return "reboot-required" if errors[0].needs_reboot else "needs-action"
    if not plan.for_image and any(check.result == "skipped" for check in plan.checks):
        return "unverified"
    return "ok"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
