"""Turns what experiments found into findings and fixes, for the failures that no rule explains."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gpufix.knowledge.findings import CATALOGUE
from gpufix.knowledge.last_words import sign_of_limit
from gpufix.model import cuda_errors
from gpufix.model.experiment import COMMAND, BadDirectory, BadVariable, Experiment, Limit
from gpufix.model.names import SEPARATORS, VARIABLES, separator_of, split_list
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CURRENT, View
from gpufix.planner.context import Context, Diagnosis, Fix, ShellChange, by_hand, diagnose, together
from gpufix.planner.fixes.variables import remove_culprit

_SHM = "/dev/shm"
_ADDRESS_SPACE = "ulimit -v"
_READ_FROM_AN_ERROR_CODE = ("gpu-busy", "uvm-unavailable")
_PLAIN_TEXT = re.compile(r"[\w ,:/=.+@%^-]*")  # means the same to a shell in any quotes
_ENDINGS = {
    "fails-anyway": "also fails with a clean environment, and with limits as high as this user can set",
    "unsteady": "both passed and failed in the same environment, so no variable is blamed",
    "cut-short": "was still being narrowed down when the runs or the time ran out",
}


def with_experiments(snapshot: Snapshot, found: View) -> Snapshot:
    """With the experiments, origins and files that a later request brought back about the login."""
    login = snapshot.login
    retraced = {origin.variable for origin in found.origins}
    earlier = [origin for origin in login.origins if origin.variable not in retraced]
    login = replace(
        login,
        experiments=login.experiments + found.experiments,
        origins=(*earlier, *found.origins),
        files=found.files | login.files,
    )
    return replace(snapshot, login=login)


def what_was_tried(view: View) -> list[str]:
    """A sentence for each experiment that blamed nothing."""
    sentences = []
    for experiment in view.experiments:
        if not experiment.has_culprit:
            sentences.append(f"In an experiment, {_subject(experiment)} {_ENDINGS[experiment.verdict]}.")
    return sentences


def is_refuted(context: Context, diagnosis: Diagnosis) -> bool:
    """What works once a variable or a limit changes is neither busy, stuck nor broken, whatever the error said."""
    finding = diagnosis.finding
    if finding.code == "framework-broken":
        of_python = [each for each in context.view.experiments if each.subject == "python"]
        return any(each.has_culprit and each.framework == finding.framework for each in of_python)
    if finding.code not in _READ_FROM_AN_ERROR_CODE or diagnosis.fix.is_automatic:
        return False
    failed = {check.name for check in context.view.checks if check.cuda_error}
    for experiment in context.view.experiments:
        is_settled = experiment.has_culprit and experiment.subject in failed
        if is_settled or any(_stops_cuda_starting(context, limit) for limit in experiment.untried):
            return True
    return False


def _stops_cuda_starting(context: Context, limit: Limit) -> bool:
    """cuInit takes none of a GPU's memory, but reserves many gigabytes of addresses."""
    before_any_gpu = [check.cuda_error for check in context.failures("cuda") if check.device is None]
    return limit.name == _ADDRESS_SPACE and cuda_errors.OUT_OF_MEMORY in before_any_gpu


def found_by_experiment(context: Context, known: list[Diagnosis]) -> list[Diagnosis]:
    """What `known`, the rules' diagnoses, leave open. A culprit that breaks several things is one finding."""
    if context.options.image:
        return []
    by_culprit: dict[object, Diagnosis] = {}
    for experiment in context.view.experiments:
        is_wanted = context.wanted.needs_gpu or experiment.subject in ("opencl", COMMAND)
        if not is_wanted or any(_explains(diagnosis, experiment) for diagnosis in known):
            continue
        for culprit, diagnosis in _diagnoses(context, experiment):
            first = by_culprit.get(culprit, diagnosis)
            if first.finding.severity != "error" and diagnosis.finding.severity == "error":
                first = diagnosis
            explains = (*first.finding.explains, experiment.subject)
            by_culprit[culprit] = first.amended(explains=explains)
    return list(by_culprit.values())


def _explains(diagnosis: Diagnosis, experiment: Experiment) -> bool:
    finding = diagnosis.finding
    if finding.severity != "error":
        return False
    changed = {change.variable for change in diagnosis.fix.shell}
    blamed = {variable.name for variable in experiment.variables}
    if blamed:
        # A rule that would leave the proven culprit in place is about something else.
        is_known_fault = experiment.subject in CATALOGUE[finding.code].breaks and blamed <= set(VARIABLES)
        return blamed <= changed or is_known_fault
    if experiment.limits:
        return False
    if experiment.directories:
        return finding.code == "bad-directory"
    return experiment.subject in CATALOGUE[finding.code].breaks


def _diagnoses(context: Context, experiment: Experiment) -> Iterator[tuple[object, Diagnosis]]:
    if experiment.variables:
        yield experiment.variables, _bad_variables(context, experiment)
    for limit in experiment.limits:
        yield limit.name, _tight_limit(context, experiment, limit)
    for directory in experiment.directories:
        yield directory, _bad_directory(context, experiment, directory)
    for limit in experiment.untried:
        yield limit.name, _suspect_limit(context, experiment, limit)


def _subject(experiment: Experiment) -> str:
    if experiment.subject == COMMAND:
        return "the command"
    return f"the {experiment.framework or experiment.subject} check"


def _together_with(experiment: Experiment) -> str:
    if not experiment.partners:
        return ""
    return f", together with {' and '.join(experiment.partners)}"


def _proof(context: Context, experiment: Experiment, otherwise: str) -> list[str]:
    subject = _subject(experiment)
    proof = f"In an experiment of {experiment.runs} runs, {subject} failed as things are and passed {otherwise}"
    return [*context.symptoms(experiment.subject), f"{proof}, at least twice each"]


def _bad_variables(context: Context, experiment: Experiment) -> Diagnosis:
    variables = experiment.variables
    names = " and ".join(variable.name for variable in variables)
    verb = "breaks" if len(variables) == 1 else "break"
    summary = f"{names} {verb} {_subject(experiment)}{_together_with(experiment)}"
    evidence = [f"{_described(each)} is set by {_source(context, each.places)}" for each in variables]
    evidence += _proof(context, experiment, "without that")
    fix = together(_removal(context, variable) for variable in variables)
    return diagnose("bad-variable", summary, evidence, fix)


def _described(variable: BadVariable) -> str:
    if variable.value is None:
        return f"{variable.name}, whose value may be a secret and is not shown,"
    if variable.entries:
        return f"{' and '.join(variable.entries)} in {variable.name}"
    return f"{variable.name}={variable.value}"


def _source(context: Context, places: tuple[str, ...]) -> str:
    if places:
        return " and ".join(places)
    if context.view.name == CURRENT:
        return "this shell"
    if context.in_container:
        return "the container's settings, or a line that could not be traced"
    return "whatever started the session, or a line that could not be traced"


def _removal(context: Context, variable: BadVariable) -> Fix:
    name = variable.name
    source = _source(context, variable.places)
    if variable.value is None:
        advice = f"Correct or remove {name}, set by {source}; gpufix leaves it to you, since it may hold a secret."
        return by_hand(advice) + Fix(shell=(ShellChange(name, ""),))
    if name == "PATH" and not variable.entries:
        return by_hand(f"Correct PATH, set by {source}: it lacks the system's directories, or has them out of order.")
    if variable.places and not any(origin.file for origin in context.view.origins if origin.variable == name):
        return by_hand(f"Remove {_described(variable)}, set by {source}; gpufix does not edit this shell's files.")
    entries = split_list(name, variable.value)
    if name in SEPARATORS:
        guilty = variable.entries or dict.fromkeys(entries)
        return together(remove_culprit(context, name, entry) for entry in guilty)
    # A login's trace knows any other variable only as a whole, so its innocent entries become its new value.
    remainder = None
    if variable.entries:
        innocent = [entry for entry in entries if entry and entry not in variable.entries]
        remainder = separator_of(name, variable.value).join(innocent)
        if not _PLAIN_TEXT.fullmatch(remainder):
            return by_hand(f"Remove {_described(variable)}, set by {source}; its quoting is too involved for gpufix.")
    return remove_culprit(context, name, variable.value, remainder or None)


def _bad_directory(context: Context, experiment: Experiment, directory: BadDirectory) -> Diagnosis:
    summary = f"{directory.path}, or something in it, breaks {_subject(experiment)}"
    evidence = _proof(context, experiment, f"with {directory.variable} naming an empty directory")
    advice = (
        f"Look in {directory.path} for stale or damaged files, and at its permissions, free space and mount options. "
        f"Until then, set {directory.variable} to an empty directory."
    )
    return diagnose("bad-directory", summary, evidence, by_hand(advice))


def _tight_limit(context: Context, experiment: Experiment, limit: Limit) -> Diagnosis:
    way = "high" if limit.is_too_high else "low"
    summary = f"{_limit_title(limit)} is too {way} for {_subject(experiment)}{_together_with(experiment)}"
    evidence = [_limit_source(context, limit), *_proof(context, experiment, f"with {limit.tried}")]
    return diagnose("resource-limit", summary, evidence, _changing(context, limit))


def _suspect_limit(context: Context, experiment: Experiment, limit: Limit) -> Diagnosis:
    if _stops_cuda_starting(context, limit):
        reason = "CUDA ran out of memory before it came to a GPU, while it reserved its addresses"
        facts = [_limit_source(context, limit), *context.symptoms(), reason]
        summary = f"{_limit_title(limit)} is too low for CUDA"
        return diagnose("resource-limit", summary, facts, _changing(context, limit))
    signs = _signs_of_meeting(context.view, experiment, limit)
    if signs:
        facts = [_limit_source(context, limit), *signs]
        summary = f"{_limit_title(limit)} is too low for {_subject(experiment)}"
        return diagnose("resource-limit", summary, facts, _changing(context, limit))
    summary = f"{_limit_title(limit)} may be too low for {_subject(experiment)}"
    doubt = "This user cannot raise it far enough, even for a trial, so that is not proved"
    if context.snapshot.subject.uid != 0:
        doubt += "; root may be able to"
    evidence = [_limit_source(context, limit), *context.symptoms(experiment.subject), doubt]
    return diagnose("resource-limit", summary, evidence, _changing(context, limit), severity="warning")


def _signs_of_meeting(view: View, experiment: Experiment, limit: Limit) -> list[str]:
    """What proves a limit that could not be raised for a trial."""
    if limit.kept_out:
        return [
            f"The loader could not map {limit.kept_out}, though the file is sound and may be mapped as code",
            "No other limit bounds its memory, and the kernel does not ration it",
        ]
    if experiment.subject != COMMAND or experiment.verdict != "fails-anyway" or view.program is None:
        return []
    words = sign_of_limit(limit.name, view.program.run)
    if words is None:
        return []
    return [f'The system answered it with "{words}", and it also fails in a clean environment']


def _limit_title(limit: Limit) -> str:
    return f"The limit on {limit.title} ({limit.name}, {limit.value})"


def _limit_source(context: Context, limit: Limit) -> str:
    return f"{limit.name} is {limit.value}, set by {_source(context, limit.places)}"


def _changing(context: Context, limit: Limit) -> Fix:
    changed = "lowered" if limit.is_too_high else "raised"
    if limit.name == _SHM and context.in_container:
        how = "Start the container with a larger /dev/shm, as with --shm-size=8g"
    elif limit.name == _SHM:
        how = "Have /dev/shm mounted with a larger size= in /etc/fstab"
    elif limit.places:
        how = f"Have {limit.name} {changed} at {limit.places[0]}"
    else:
        how = f"Have {limit.name} {changed} where the session, job or container is started"
    return by_hand(f"{how}. A limit is the site's policy, so gpufix does not change it.")
