"""From what a Python environment needs, and what its installer said of that, to a step or to advice."""

import shlex
from typing import NamedTuple

from gpufix.knowledge import builds
from gpufix.model.distribution import name_in
from gpufix.model.installs import ChangePython, Choice, PackageNeed, Resolved, Solution
from gpufix.model.python import Python
from gpufix.model.view import LOGIN
from gpufix.planner import describe_python
from gpufix.planner.advice import install_lines
from gpufix.planner.context import Context, Fix, Intent, by_hand

_RESTART = "Programs and Jupyter kernels that use it must restart afterwards."


class Remedy(NamedTuple):
    fix: Fix
    command: str | None = None
    evidence: tuple[str, ...] = ()
    fix_command: str | None = None


def remedy_for(context: Context, python: Python, need: PackageNeed, *, is_optional: bool) -> Remedy:
    """An optional need gets advice even under --fix-python."""
    if not need.choices:
        return _none_is_published(context, python, need)
    if is_optional:
        return _advice(python, need, None, "If you want it on the GPU, run:")
    if not context.options.fix_python or context.view.name != LOGIN:
        return _without_the_option(python, need)

    answers = context.snapshot.live.python if context.snapshot.live else ()
    resolved = next((each for each in answers if each.need == need), None)
    if resolved is None:
        return _not_yet_asked(context, python, need)
    if resolved.solution is None:
        return _without_solution(context, python, resolved)
    if _is_kept_by_another(python) or resolved.obstacle:
        lead = f"gpufix leaves it alone, since {resolved.obstacle}. {_RESTART} Whoever may change it can run:"
        return _advice(python, need, resolved.solution, lead)
    if _waits_for_another(resolved, answers):
        return Remedy(by_hand("Another step changes the same packages. gpufix looks at this again after it."))
    step = Intent(ChangePython(need, resolved.solution), resolved.user)
    return Remedy(Fix((step,)), evidence=resolved.refusals)


def _without_the_option(python: Python, need: PackageNeed) -> Remedy:
    line = f"gpufix apply --fix-python --python {shlex.quote(python.interpreter)}"
    lead = f"`{line}` fixes this, and can be rolled back. {_RESTART} By hand, though no index has confirmed it:"
    advice = _advice(python, need, None, lead)
    if _is_kept_by_another(python):
        return advice
    return advice._replace(fix_command=line)


def _is_kept_by_another(python: Python) -> bool:
    return bool(python.lock_file) or python.is_managed


def _none_is_published(context: Context, python: Python, need: PackageNeed) -> Remedy:
    machine = f"Python {python.version} on {context.snapshot.platform.arch}"
    advice = (
        f"gpufix knows no published build of {need.subject} for {machine} that suits this driver and GPU. "
        "A newer driver, another Python, a container or a build from source may do."
    )
    return Remedy(by_hand(advice))


def _unchosen_step(context: Context, need: PackageNeed) -> Fix:
    """The executor asks the installer about such a step, and plans again."""
    subject = context.snapshot.subject
    user = subject.name if subject.uid else None
    return Fix((Intent(ChangePython(need), user),))


def _not_yet_asked(context: Context, python: Python, need: PackageNeed) -> Remedy:
    if _is_kept_by_another(python) and context.snapshot.live is None:
        return _advice(python, need, None)
    return Remedy(_unchosen_step(context, need))


def _without_solution(context: Context, python: Python, resolved: Resolved) -> Remedy:
    if not resolved.is_unanswered:
        advice = by_hand(f"No build of {resolved.need.subject} can be installed, so the environment stays as it is.")
        return Remedy(advice, evidence=resolved.refusals)
    if _is_kept_by_another(python):
        return _advice(python, resolved.need, None)._replace(evidence=resolved.refusals)
    return Remedy(_unchosen_step(context, resolved.need), evidence=resolved.refusals)


def _waits_for_another(resolved: Resolved, answers: tuple[Resolved, ...]) -> bool:
    """Each was resolved against the environment as it is, so of two that touch one package only the first holds."""
    earlier = answers[: answers.index(resolved)]
    return any(_touched(resolved) & _touched(other) for other in earlier)


def _touched(resolved: Resolved) -> set[str]:
    packages = resolved.solution.packages if resolved.solution else ()
    return {package.name for package in packages}


def _advice(python: Python, need: PackageNeed, solution: Solution | None, lead: str = "Run:") -> Remedy:
    """`lead` comes before the line, unless a lock file or the system keeps the environment."""
    if solution:
        choice = install_lines.pinned(solution)
        line = install_lines.resolved_line(need, solution)
        evidence = [describe_python.line(package) for package in solution.packages]
        evidence.append(f"It takes {describe_python.outline(solution)}")
    else:
        choice = need.choices[0]
        line = install_lines.unresolved_line(need, python.conda)
        evidence = _downgrade(python, need, choice)

    if python.is_managed:
        lead = "The system's package manager keeps this Python (PEP 668). Make an environment of your own, and use it:"
        line = install_lines.new_environment_line(need, choice)
    elif python.lock_file:
        lead = f"{python.lock_file} decides what this environment has, so gpufix leaves it alone."
        if not need.is_restore or python.installer == "pixi":  # Or else the lock file holds afterwards too.
            line = install_lines.project_line(need, choice, python.lock_file)
            lead += _to_drop(need, choice)
        lead += f" {_RESTART} Run:"
    return Remedy(by_hand(lead), line, tuple(evidence))


def _to_drop(need: PackageNeed, choice: Choice) -> str:
    wanted = {name_in(requirement) for requirement in choice.requirements}
    unwanted = [name for name in need.remove if name not in wanted]
    if not unwanted or need.installer == "conda":
        return ""
    return f" If the project lists {' or '.join(unwanted)}, take that out first."


def _downgrade(python: Python, need: PackageNeed, choice: Choice) -> list[str]:
    for framework in python.frameworks:
        if framework.module == need.subject and builds.is_past(framework.distribution.version, choice.last_release):
            return [f"The builds that suit this machine end at {choice.last_release}, so the line is a downgrade"]
    return []
