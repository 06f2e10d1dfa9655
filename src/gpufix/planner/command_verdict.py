"""What a plan says about the user's own command, once the rules have spoken."""

from dataclasses import replace

from gpufix.knowledge.last_words import may_be_exhaustion
from gpufix.model.experiment import COMMAND
from gpufix.model.notes import CAUSE_UNKNOWN, COMMAND_WORKS
from gpufix.model.program_run import ProgramRun
from gpufix.model.report import Finding, Plan
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CheckResult, Result, View
from gpufix.planner.advice.leads import what_next
from gpufix.planner.command import checks_of_command, is_cause, run_in, uses_gpu
from gpufix.planner.experiments import what_was_tried
from gpufix.planner.program import crowded, gpu_unused, not_started, own_choices, own_fault

_RESULTS: dict[str, Result] = {"ok": "passed", "running": "skipped"}
_NOT_FOUND = 127
_STILL_AT_WORK = "The command was ended before it came to a result. Give a shorter one, or raise --deadline."
_FURTHER = (
    "It ran in a fresh login, without your aliases. What you set by hand is missing too, unless --activate adds it. "
    "To see its output and what else is suspected, run it under gpufix explain -- COMMAND."
)


def with_command_check(snapshot: Snapshot) -> Snapshot:
    """The run that a probe made, as a check of the login."""
    login = snapshot.login
    if login.program:
        run = login.program.run
        check = CheckResult(COMMAND, _RESULTS.get(run.ending, "failed"), detail=_detail(run))
    else:
        check = CheckResult(COMMAND, "skipped", detail=login.trouble or "it was not run")
    return replace(snapshot, login=replace(login, checks=(*login.checks, check)))


def _detail(run: ProgramRun) -> str:
    """Never its output, which may hold a secret."""
    if run.status == _NOT_FOUND:
        return f"{run.summary}, which says that a program or a library was not found"
    return run.summary


def with_verdict(plan: Plan, snapshot: Snapshot) -> Plan:
    view = snapshot.login
    run = run_in(view)
    if run is None:
        return plan
    checks = checks_of_command(view, run)
    causes = [finding for finding in plan.findings if is_cause(finding, view, run)]
    further = []
    if not causes:
        further = _beyond_the_rules(snapshot, view, run)

    notes = list(plan.notes)
    unexplained: tuple[CheckResult, ...] = ()
    if run.ending == "ok":
        notes.append(COMMAND_WORKS)
    if run.ending == "running":
        notes.append(_STILL_AT_WORK)
    if not causes and not further:
        unexplained = tuple(check for check in checks if check.result == "failed")
    if run.has_failed and unexplained:
        notes += [CAUSE_UNKNOWN, *what_next(view), *what_was_tried(view), _FURTHER]
    findings = [*further, *plan.findings]
    unused = gpu_unused(run)
    if unused:
        findings.append(unused)
    return replace(
        plan,
        findings=tuple(findings),
        checks=tuple(checks),
        unexplained=unexplained,
        notes=tuple(dict.fromkeys(notes)),
    )


def _beyond_the_rules(snapshot: Snapshot, view: View, run: ProgramRun) -> list[Finding]:
    routes = {library.path: library.route for library in run.libraries}
    chosen = [*not_started(run), *own_choices(snapshot, view, routes)]
    if chosen or not run.has_failed:
        return chosen
    if may_be_exhaustion(run.last_words) and crowded(view):
        return crowded(view)
    fault = own_fault(view)
    if fault and not _is_machine_in_doubt(view, run):
        return [fault]
    return []


def _is_machine_in_doubt(view: View, run: ProgramRun) -> bool:
    """A sound program can go wrong on an unsound machine, in ways that look like its own."""
    if any(experiment.verdict == "cut-short" for experiment in view.experiments):
        return True
    own_checks = [check for check in checks_of_command(view, run) if check.name != COMMAND]
    return uses_gpu(run) and any(check.result == "failed" for check in own_checks)
