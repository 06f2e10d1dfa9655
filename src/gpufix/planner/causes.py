"""Of all that the rules find, keeps the causes and drops their symptoms."""

from gpufix.components import VERSIONED
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.experiment import COMMAND
from gpufix.model.report import Finding
from gpufix.model.view import DEEP_CHECKS
from gpufix.planner.context import Context, Diagnosis, by_hand
from gpufix.planner.experiments import found_by_experiment, is_refuted
from gpufix.planner.rules import run_rules

_COMPONENT_OF_LAYER = {component.layer: component.name for component in VERSIONED.values()}
_PLACE_IN_CATALOGUE = {code: place for place, code in enumerate(CATALOGUE)}


def find_causes(context: Context) -> list[Diagnosis]:
    standing = [diagnosis for diagnosis in run_rules(context) if not is_refuted(context, diagnosis)]
    found = [_hands_off(context, diagnosis) for diagnosis in standing]
    causes: list[Diagnosis] = []
    for diagnosis in sorted(found, key=_errors_first):
        if not any(_covers(cause, diagnosis) for cause in causes):
            causes.append(diagnosis)
    return sorted(causes + found_by_experiment(context, causes), key=_errors_first)


def _errors_first(diagnosis: Diagnosis) -> tuple[bool, int]:
    finding = diagnosis.finding
    return finding.severity != "error", _PLACE_IN_CATALOGUE[finding.code]


def _covers(cause: Diagnosis, other: Diagnosis) -> bool:
    return hides(cause.finding, other.finding) or _has_same_cause(cause, other)


def accounts_for(finding: Finding, check: str) -> bool:
    if finding.severity != "error":
        return False
    if check in finding.explains:
        return True
    if "cuda" in finding.explains and check != COMMAND:
        return True  # The other checks stand on CUDA, and get no experiment until it works.
    if check in DEEP_CHECKS:
        check = "cuda"
    if finding.interpreter:
        return check == "python"
    return check in CATALOGUE[finding.code].breaks


def hides(cause: Finding, symptom: Finding) -> bool:
    if cause.severity != "error" or cause.interpreter:
        return False
    hidden = CATALOGUE[cause.code].hides
    return symptom.code in hidden or CATALOGUE[symptom.code].layer in hidden


def _has_same_cause(first: Diagnosis, second: Diagnosis) -> bool:
    """One directory can spoil many libraries. What the same change fixes is one finding."""
    for diagnosis in (first, second):
        layer = CATALOGUE[diagnosis.finding.code].layer
        if layer != "Loader" or not diagnosis.fix.is_automatic:
            return False
    return set(second.fix.intents) <= set(first.fix.intents)


def _hands_off(context: Context, diagnosis: Diagnosis) -> Diagnosis:
    """What the recipe calls unmanaged is neither installed nor repaired, and matters only if a check fails."""
    finding = diagnosis.finding
    component = _component_of(finding.code)
    if component is None or finding.needs_reboot or finding.interpreter:
        return diagnosis
    if context.wanted.component(component).state not in ("unmanaged", "absent"):
        return diagnosis

    advice = by_hand(f"The recipe leaves the {component} alone, so gpufix does too.")
    left_alone = diagnosis.without_steps(advice)
    has_failed = any(context.failures(check) for check in CATALOGUE[finding.code].breaks)
    if has_failed and (component == "driver" or context.cuda_passes):
        return left_alone
    return left_alone.with_severity("warning")


def _component_of(code: str) -> str | None:
    if code.startswith("opencl"):
        return "opencl"
    if code == "library-missing":
        return "toolkit"
    return _COMPONENT_OF_LAYER.get(CATALOGUE[code].layer)
