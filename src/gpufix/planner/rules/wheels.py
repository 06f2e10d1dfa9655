"""Do the frameworks get the libraries that their wheels brought?"""

import posixpath
import re
from collections.abc import Iterator
from functools import partial

from gpufix.knowledge import builds
from gpufix.model import names
from gpufix.model import view as routes
from gpufix.model.distribution import Distribution
from gpufix.model.python import Python
from gpufix.model.report import Severity
from gpufix.model.view import Rival
from gpufix.model.wheels import FRAMEWORKS
from gpufix.planner.advice.evidence import conf_entries, describe, set_by, why_it_wins
from gpufix.planner.context import Context, Diagnosis, Fix, Rules, by_hand, diagnose
from gpufix.planner.environments import about, checks_of, failures_of, passes, reinstall
from gpufix.planner.fixes.remedies import list_folder
from gpufix.planner.fixes.variables import change_entry
from gpufix.planner.program import blamed_for_the_run, gaps_met


def shadowed(context: Context) -> Iterator[Diagnosis]:
    """One finding for each entry of a variable."""
    python = context.view.python
    if python is None:
        return
    by_entry: dict[tuple[str, str], list[Rival]] = {}
    for rival in context.view.rivals:
        theirs, ours = _releases(rival)
        if theirs != ours and _victims(context, python, rival):
            entry = (rival.copy.route, rival.copy.entry)
            by_entry.setdefault(entry, []).append(rival)
    for rivals in by_entry.values():
        yield about(context, _shadowed_by(context, python, rivals))


def _shadowed_by(context: Context, python: Python, rivals: list[Rival]) -> Diagnosis:
    first, *others = rivals
    victims: list[str] = []
    for rival in rivals:
        victims += _victims(context, python, rival)
    victims = list(dict.fromkeys(victims))
    failures = []
    for module in victims:
        failures += failures_of(context, module)

    evidence = [
        f"{first.name} resolves to {describe(context, first.copy)}",
        why_it_wins(context, first.copy),
    ]
    if others:
        listed = ", ".join(rival.name for rival in others)
        evidence.append(f"That directory also wins {listed}")
    evidence.append(f"The wheel's own is {first.own} ({first.wheel.name} {first.wheel.version})")
    evidence += failures

    # A newer release is meant to serve in an older one's place.
    is_older = any(theirs < ours for theirs, ours in map(_releases, rivals))
    all_pass = all(passes(context, module) for module in victims)
    fix = by_hand(_advice(context, first))
    severity: Severity = "warning"
    if failures or (is_older and not all_pass):
        severity = "error"
        if context.has_gpu:
            fix = _unshadow(context, first)
    who = " and ".join(FRAMEWORKS.get(module, module) for module in victims)
    summary = f"Another {first.name} is loaded in place of {who}'s own in {python.interpreter}"
    return diagnose("wheel-shadowed", summary, evidence, fix, severity=severity)


def _releases(rival: Rival) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The rival's and the wheel's, to the same length. One that is unknown or broken counts as the oldest."""
    theirs = names.version_key(rival.copy.version or "")
    ours = names.version_key(rival.wheel.version)
    if not theirs or not rival.copy.usable:
        return (), ours
    return theirs, ours[: len(theirs)]


def _victims(context: Context, python: Python, rival: Rival) -> list[str]:
    """What a check saw being loaded outweighs what the metadata foretold."""
    victims = []
    for framework in python.frameworks:
        module = framework.module
        seen: set[str] = set()
        for check in checks_of(context, module):
            seen.update(check.libraries)
        is_foretold = module in rival.wins_in and rival.own not in seen
        is_seen = rival.copy.real in seen and module in ("torch", "jax", "tensorflow")
        if is_foretold or is_seen:
            victims.append(module)
    return victims


def _advice(context: Context, rival: Rival) -> str:
    copy = rival.copy
    where: str = copy.route
    if copy.route != routes.PRELOAD_FILE:
        where += f", set by {set_by(context, copy.route, copy.entry)}"
    return f"If the framework misbehaves, keep {copy.entry} out of {where}, while you use this environment."


def _unshadow(context: Context, rival: Rival) -> Fix:
    """The loader's cache comes after a wheel's own search path, so other programs can find the directory there."""
    copy = rival.copy
    if copy.route == routes.PRELOAD_FILE:
        return by_hand(f"Remove {copy.entry} from {names.LOADER_PRELOAD}.")
    fix = change_entry(context, copy.route, copy.entry)
    folder = context.folder(copy.folder)
    is_found_anyway = folder.default or conf_entries(context, copy)
    if copy.route == routes.PRELOAD_VARIABLE or is_found_anyway or fix.by_hand:
        return fix

    toolkit = context.view.toolkit
    is_in_toolkit = toolkit is not None and folder.real.startswith(f"{toolkit.root}/")
    if copy.trusted and (rival.among_others or is_in_toolkit):
        return fix + list_folder(context, names.LAST_CONF, copy.folder)
    if rival.among_others:
        own = posixpath.dirname(rival.own)
        advice = f"{copy.folder} holds other libraries too. Move its CUDA libraries away, or put {own} before it."
        return Fix(by_hand=(advice,), shell=fix.shell)
    return fix


def overwritten(context: Context) -> Iterator[Diagnosis]:
    python = context.view.python
    if python is None:
        return
    for overlap in python.overlaps:
        wheels = " and ".join(wheel.name for wheel in overlap.wheels)
        summary = f"{wheels} overwrite each other in {python.interpreter}"
        evidence = [f"Both unpack to {overlap.path}"]
        if overlap.survivor:
            evidence.append(f"The file there is {overlap.survivor}'s")
        else:
            evidence.append("Whose file is there is unclear")
        keep = max(overlap.wheels, key=partial(_claim, python))
        need = builds.restoration(python, overlap.wheels, keep)
        is_harmless = overlap.survivor == keep.name or _all_pass(context, python)
        severity: Severity = "warning" if is_harmless else "error"
        yield reinstall(context, "wheel-shadowed", summary, evidence, need, severity)


def _claim(python: Python, wheel: Distribution) -> tuple[bool, bool, str]:
    """The wheel for the first framework's CUDA has the best claim, then a GPU build, then the newest CUDA's."""
    cuda = next((each.cuda for each in python.frameworks if each.cuda), "")
    major = cuda.partition(".")[0]
    is_for_that_cuda = bool(major and re.search(f"-cu(da)?{major}x?$", wheel.name))
    is_gpu_build = wheel.name.endswith("-gpu")
    return is_for_that_cuda, is_gpu_build, wheel.name


def _all_pass(context: Context, python: Python) -> bool:
    modules = [each.module for each in python.frameworks if each.has_cuda]
    return bool(modules) and all(passes(context, module) for module in modules)


def damaged(context: Context) -> Iterator[Diagnosis]:
    python = context.view.python
    if python is None:
        return
    severity: Severity = "warning" if _all_pass(context, python) else "error"
    for gap in python.gaps:
        wheel = gap.wheel
        code = "cudnn-incomplete" if "cudnn" in wheel.name else "library-missing"
        summary = f"{wheel.name} in {python.interpreter} has lost files"
        evidence = [
            f"There is no {gap.path}",
            "Uninstalling a wheel for another CUDA major deletes the files they share",
        ]
        need = builds.restoration(python, [wheel], wheel)
        if gap in gaps_met(context.view).values():
            yield blamed_for_the_run(reinstall(context, code, summary, evidence, need, "error"))
        else:
            yield reinstall(context, code, summary, evidence, need, severity)


RULES: Rules = {"installation": (shadowed, overwritten, damaged)}
