"""From what was read or run, and what the machine says, to the causes."""

import shlex
from dataclasses import replace

from gpufix.explain.machine import Machine, confirmed, in_order
from gpufix.explain.recogniser import Suspect, suspects_in
from gpufix.explain.result import CONFIRMED, POSSIBLE, Cause, Explanation, Program
from gpufix.knowledge.findings import CATALOGUE
from gpufix.knowledge.last_words import names_a_mistake, names_exhaustion
from gpufix.model.experiment import COMMAND
from gpufix.model.names import is_python
from gpufix.model.program_run import ProgramRun
from gpufix.model.report import Finding
from gpufix.model.view import CheckResult, View
from gpufix.onhost.program.follow_up import checks_named_by
from gpufix.planner import accounts_for
from gpufix.planner.advice.leads import what_next
from gpufix.planner.command import WRONG_LIBCUDA
from gpufix.planner.experiments import what_was_tried
from gpufix.planner.program import (
    application_fault,
    crowded,
    gpu_unused,
    is_machine_in_doubt,
    not_started,
    own_choices,
    own_fault,
    quoted,
)

_APPLICATION = "application-fault"
_SUSPICIOUS = ("file-damaged", "library-missing", "cudnn-missing", "driver-incomplete", "resource-limit")
_LAST_WORDS = 2000  # characters


def judge_text(suspects: list[Suspect], machine: Machine) -> Explanation:
    if not suspects:
        return _unrecognised(machine)
    causes = machine.judge_all(suspects, [suspect for suspect in suspects if not suspect.is_vague])
    notes = machine.notes
    view = machine.view
    if not machine.has_gpu:
        notes.append("This machine has no NVIDIA GPU. If the message is from another one, run gpufix explain there.")
    elif not _has_confirmed(causes):
        if view.outcome("cuda") == "failed":  # Not what the text suggests, but it must be fixed first.
            causes += map(confirmed, machine.root_causes[:1])
        elif _mistake_among(suspects[:1]):
            evidence = [*causes[0].evidence, "gpufix's own kernel passes on this machine"]
            causes.insert(0, confirmed(application_fault(view, evidence)))
        else:
            notes.append("Kernels run here now. To judge the program with its own libraries: gpufix explain -- COMMAND")
    return Explanation(in_order(causes), tuple(notes), checks=view.checks, devices=view.devices)


def _unrecognised(machine: Machine) -> Explanation:
    view = machine.view
    faults = [finding for finding in machine.findings if finding.severity == "error" and machine.has_gpu]
    notes = machine.notes
    if faults:
        notes.append("The text is not recognised. These are this machine's faults, which may or may not be behind it.")
    causes = in_order([confirmed(finding) for finding in faults])
    return Explanation(causes, tuple(notes), checks=view.checks, devices=view.devices, is_recognised=False)


def judge_program(run: ProgramRun, suspects: list[Suspect], machine: Machine) -> Explanation:
    view = machine.view
    notes = machine.notes
    checks = _checks_of(view)
    failures = [check for check in checks if check.result == "failed"]
    relevant = [check for check in failures if _concerns(check, run, view)]
    blamed = _blamed(run, machine, relevant)
    if any(suspect.code == "gpu-busy" for suspect in suspects):
        blamed += crowded(view)
    judged = machine.judge_all(suspects, _last_suspects(run) if run.has_failed and not blamed else [])
    judged = [_unless_incidental(cause, run, machine, blamed) for cause in judged]
    causes = [*(_of_this_run(finding, run) for finding in blamed), *judged]
    if not _has_confirmed(causes) and not relevant:
        causes = _own_fault(run, view, judged) + causes
    unused = gpu_unused(run)
    if unused:
        causes.append(confirmed(unused))
    if not _has_confirmed(causes):
        causes += [replace(confirmed(finding), state=POSSIBLE) for finding in _suspicions(machine)]
        notes += _what_is_known(run, view, relevant, failures)
    return Explanation(in_order(causes), tuple(notes), Program.of(run), checks, view.devices)


def _unless_incidental(cause: Cause, run: ProgramRun, machine: Machine, blamed: list[Finding]) -> Cause:
    """Most machines have something to warn of, and most frameworks warn of something. That proves no cause."""
    severities = {finding.severity for finding in machine.findings if finding.code == cause.code}
    if cause.state != CONFIRMED or not severities or "error" in severities:
        return cause
    is_in_its_last_words = any(suspect.code == cause.code for suspect in _last_suspects(run))
    if blamed or cause.code in _SUSPICIOUS or (run.has_failed and not is_in_its_last_words):
        return replace(cause, state=POSSIBLE)
    return cause


def _of_this_run(finding: Finding, run: ProgramRun) -> Cause:
    """A plain apply never sees a fault that only the program's run gives away."""
    cause = confirmed(finding)
    if finding.has_steps and COMMAND in finding.explains:
        return replace(cause, action="This fixes it:", command=f"gpufix apply -- {shlex.join(run.command)}")
    return cause


def _suspicions(machine: Machine) -> list[Finding]:
    return [finding for finding in machine.findings if finding.code in _SUSPICIOUS]


def _what_is_known(run: ProgramRun, view: View, relevant: list[CheckResult], failures: list[CheckResult]) -> list[str]:
    if not run.has_failed:
        return [f"{quoted(message)}. It went on all the same." for message in run.driver_log if message.is_mistake]
    notes = what_next(view) + what_was_tried(view)
    if run.memory_caps and names_exhaustion(run.last_words[-_LAST_WORDS:]):
        notes.append(f"It ran out of memory, which these may have bounded: {', '.join(run.memory_caps)}.")
    if relevant:
        check = relevant[0]
        notes.append(f"gpufix's own {check.name} check fails too, and no finding says why: {check.detail}")
    elif any(check.name == "cuda" for check in failures):
        notes.append("The program asked for no GPU library. The GPU does not work here either: see gpufix plan.")
    notes.append("To try the program itself with other variables and limits: gpufix apply -- COMMAND")
    return notes


def _has_confirmed(causes: list[Cause]) -> bool:
    return any(cause.state == CONFIRMED for cause in causes)


def _mistake_among(suspects: list[Suspect]) -> list[str]:
    """The words that only a program brings about. That every other cause is ruled out is no evidence against it."""
    return list(filter(names_a_mistake, _about_the_application(suspects)))


def _about_the_application(suspects: list[Suspect]) -> list[str]:
    return [quote for suspect in suspects if suspect.code == _APPLICATION for quote in suspect.quotes]


def _checks_of(view: View) -> tuple[CheckResult, ...]:
    """One that was repeated with the program's own libraries stands for the usual one."""
    usual = [check for check in view.checks if not _was_repeated(check.name, view)]
    return (*view.program_checks, *usual)


def _was_repeated(name: str, view: View) -> bool:
    return any(check.name == name for check in view.program_checks)


def _concerns(check: CheckResult, run: ProgramRun, view: View) -> bool:
    if check.name in checks_named_by(run) or _was_repeated(check.name, view):
        return True
    if check.name == "python":
        return bool(run.framework_files) or any(map(is_python, run.executables))
    uses_gpu = bool(run.libraries or run.missing)
    return check.name == "cuda" and uses_gpu


def _blamed(run: ProgramRun, machine: Machine, failed: list[CheckResult]) -> list[Finding]:
    """A fault that the program never met is not its cause."""
    routes = {library.path: library.route for library in run.libraries}
    loader_errors = [f"{name}: cannot open shared object file\n".encode() for name in run.missing]
    of_missing_libraries = {suspect.code for suspect in suspects_in(loader_errors)}
    used_opencl = _was_repeated("opencl", machine.view)

    def was_met(finding: Finding) -> bool:
        if any(accounts_for(finding, check.name) for check in failed):
            return True
        if finding.code in of_missing_libraries:
            return True
        if finding.code in WRONG_LIBCUDA:
            return finding.library in routes
        is_about_opencl = CATALOGUE[finding.code].layer == "ICD" and "opencl" in finding.code
        return used_opencl and is_about_opencl

    errors = [finding for finding in machine.findings if finding.severity == "error"]
    met = [finding for finding in errors if COMMAND in finding.explains or was_met(finding)]
    # A damaged file brings other findings with it, which only describe how loading it fails.
    if not any(finding.has_steps for finding in met):
        met.sort(key=lambda finding: finding.code != "file-damaged")
    met.sort(key=lambda finding: finding.code != "bad-variable")  # It is proved, where a rule only infers.
    chosen = own_choices(machine.snapshot, machine.view, routes)
    return [*not_started(run), *chosen, *met]


def _own_fault(run: ProgramRun, view: View, judged: list[Cause]) -> list[Cause]:
    finding = own_fault(view)
    if finding is None:
        finding = _by_its_own_words(run, view)
    if finding is None:
        return []
    names_the_build = any(cause.code == "arch-unsupported" for cause in judged)
    if names_the_build and run.lacks_code:
        finding = replace(finding, code="arch-unsupported")
    return [confirmed(finding)]


def _by_its_own_words(run: ProgramRun, view: View) -> Finding | None:
    """It gave up over a mistake in its use of the GPU, or wanted more memory than a free GPU has."""
    if not run.has_failed or view.outcome("cuda") != "passed" or is_machine_in_doubt(view):
        return None
    suspects = _last_suspects(run)
    quotes = _mistake_among(suspects)
    if not quotes and not run.memory_caps:
        quotes = list(filter(names_exhaustion, _about_the_application(suspects)))
    if not quotes:
        return None
    return application_fault(view, [run.summary, *(f'It said "{quote}"' for quote in quotes)])


def _last_suspects(run: ProgramRun) -> list[Suspect]:
    """Only what it said as it gave up counts: frameworks warn of many things that they can do without."""
    suspects = suspects_in([run.last_words[-_LAST_WORDS:].encode(errors="replace")])
    return [suspect for suspect in suspects if not suspect.is_vague]
