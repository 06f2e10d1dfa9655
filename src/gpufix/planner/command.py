"""Narrows a plan to the user's own command: only a fault that the command met is its cause, and gets steps."""

from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.experiment import COMMAND
from gpufix.model.names import LIBCUDA_LINK, SMI
from gpufix.model.program import Unstarted
from gpufix.model.program_run import ProgramRun
from gpufix.model.report import Finding
from gpufix.model.view import CheckResult, View
from gpufix.planner.causes import accounts_for
from gpufix.planner.context import Diagnosis, by_hand

WRONG_LIBCUDA = ("libcuda-stub", "libcuda-shadowed")
_ABSENT_LIBRARIES = {
    "libcuda.so": ("libcuda-not-found", "libcuda-link-missing"),
    "libcudnn": ("cudnn-missing", "cudnn-incomplete"),
    "lib": ("toolkit-link-broken",),
}
_UNRELATED = "The command did not meet this fault, so it is left alone. gpufix apply, with no command, deals with it."


def run_in(view: View) -> ProgramRun | None:
    """The command's run, where the probe made one."""
    if view.program and view.outcome(COMMAND):
        return view.program.run
    return None


def uses_gpu(run: ProgramRun) -> bool:
    return bool(run.libraries or run.missing)


def checks_of_command(view: View, run: ProgramRun) -> list[CheckResult]:
    """Those that say something about it. One that was repeated with its own libraries stands for the usual one."""
    repeated = {check.name for check in view.program_checks}
    usual = [check for check in view.checks if check.name not in repeated]
    if not uses_gpu(run):
        usual = [check for check in usual if check.name != "cuda"]
    return [*view.program_checks, *usual]


def for_the_command(diagnoses: list[Diagnosis], view: View) -> list[Diagnosis]:
    """All of them where no command ran."""
    run = run_in(view)
    if run is None:
        return diagnoses
    causes = [each for each in diagnoses if is_cause(each.finding, view, run)]
    others = [_left_alone(each) for each in diagnoses if each not in causes]
    return causes + others


def _left_alone(diagnosis: Diagnosis) -> Diagnosis:
    if diagnosis.fix.is_automatic or diagnosis.fix.to_rehearse:
        diagnosis = diagnosis.without_steps(by_hand(_UNRELATED))
    if diagnosis.finding.severity == "error":
        diagnosis = diagnosis.with_severity("warning")
    return diagnosis


def is_cause(finding: Finding, view: View, run: ProgramRun) -> bool:
    if finding.severity != "error":
        return False
    failed = [check.name for check in checks_of_command(view, run) if check.result == "failed"]
    return any(accounts_for(finding, name) for name in failed) or _is_tied_to(finding, view, run)


def _is_tied_to(finding: Finding, view: View, run: ProgramRun) -> bool:
    """Whether the run itself points to the finding, though no check of ours fails for it."""
    if finding.code in WRONG_LIBCUDA:
        return any(library.path == finding.library for library in run.libraries)
    if not run.has_failed:
        return False
    if _explains_a_missing_library(finding, run):
        return True
    if view.program and view.program.unstarted == Unstarted(SMI):
        return accounts_for(finding, "cuda")
    if finding.code == "libcuda-link-missing" and view.program and view.program.build_input:
        return view.program.build_input.file == LIBCUDA_LINK
    if finding.interpreter:
        return bool(run.framework_files)
    layer = CATALOGUE[finding.code].layer
    if layer == "Toolkit":
        return "nvcc" in run.last_words or _ran_nvcc(run)
    is_about_opencl = layer == "ICD" and "opencl" in finding.code
    return is_about_opencl and any(check.name == "opencl" for check in view.program_checks)


def _explains_a_missing_library(finding: Finding, run: ProgramRun) -> bool:
    for start, codes in _ABSENT_LIBRARIES.items():
        if finding.code in codes:
            return any(name.startswith(start) for name in run.missing)
    return False


def _ran_nvcc(run: ProgramRun) -> bool:
    return any(path.endswith("nvcc") for path in run.executables)
