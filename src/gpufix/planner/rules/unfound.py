"""Where is each library that a program asked the loader for in vain?"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import partial

from gpufix.model import names
from gpufix.model.experiment import COMMAND
from gpufix.model.program import Sought
from gpufix.model.view import UNCACHED, Copy
from gpufix.planner.advice.evidence import why_it_is_missed
from gpufix.planner.advice.shell_commands import prepend_to
from gpufix.planner.context import Context, Diagnosis, Fix, Rules, by_hand, diagnose
from gpufix.planner.copies import best_copy, is_right, right_copy
from gpufix.planner.fixes.remedies import promote, unless_unreadable
from gpufix.planner.program import blamed_for_the_run, gaps_met, package_line

_WITH_RULES_OF_THEIR_OWN = (names.LIBCUDA, names.LIBCUDA_LINK, names.NVML, names.PTX_COMPILER)
_IN_AN_ENVIRONMENT = re.compile(r"/(site|dist)-packages/|/envs/|conda|/miniforge")
_MOST_COPIES = 3


def unfound_libraries(context: Context) -> Iterator[Diagnosis]:
    program = context.view.program
    if program is None:
        return
    for sought in program.sought:
        name = sought.library.name
        if name in _WITH_RULES_OF_THEIR_OWN or context.winner(name):
            continue
        if name in gaps_met(context.view):
            continue  # The wheel is to be restored, and not patched with a copy from elsewhere.
        is_needed = sought.library.is_fatal
        if names.DRIVER_FILE.match(name):
            found = _of_the_driver(context, sought)
            is_needed = is_needed or _a_check_fails(context)
        else:
            found = _of_the_program(context, sought)
        if found and is_needed and program.run.has_failed:
            yield blamed_for_the_run(found)
        elif found:
            waiting = by_hand("The program may do without it. If not, add its directory to LD_LIBRARY_PATH.")
            yield _optional(found, waiting)


def _optional(found: Diagnosis, advice: Fix) -> Diagnosis:
    if found.fix.is_automatic:
        found = found.without_steps(advice)
    return found.with_severity("warning")


def _a_check_fails(context: Context) -> bool:
    """The driver does not say which of its parts it missed, but our checks then fail as the program did."""
    live = context.snapshot.live
    views = [context.view]
    if live and live.current:
        views.append(live.current)
    checks = [check for view in views for check in (*view.checks, *view.program_checks)]
    return any(check.result == "failed" and check.name != COMMAND for check in checks)


def _evidence(context: Context, sought: Sought) -> list[str]:
    library = sought.library
    copies = context.view.library(library.name).copies[:_MOST_COPIES]
    evidence = [f"{library.wanted_by or 'The program'} asked for {library.name}, and the loader found none"]
    evidence += [why_it_is_missed(context, copy) for copy in copies]
    evidence += [f"{path} is that library, but has no link of that name" for path in sought.unlinked[:_MOST_COPIES]]
    if not copies and not sought.unlinked:
        evidence.append("A search of the local disks and of the Python environments found no copy")
    evidence += [f"{path} is another release, which it cannot use" for path in sought.other_releases[:_MOST_COPIES]]
    evidence += [f"It may be under {path}, which this user may not enter" for path in sought.closed[:_MOST_COPIES]]
    return evidence


def _of_the_driver(context: Context, sought: Sought) -> Diagnosis | None:
    name = sought.library.name
    good = right_copy(context, name)
    if good:
        fix = promote(context, name, good, partial(is_right, context, name))
    elif sought.library.is_fatal:
        fix = unless_unreadable(context, name, _get_driver_part(context, name))
    else:
        return None  # The driver tries many parts that a release need not have.
    return diagnose("driver-incomplete", f"The loader cannot find the driver's {name}", _evidence(context, sought), fix)


def _get_driver_part(context: Context, name: str) -> str:
    if context.in_container:
        return f"Check that the host's driver has {name}, and start the container with NVIDIA_DRIVER_CAPABILITIES=all."
    if context.driver_owner == "windows":
        return f"Windows supplies the driver's libraries. Update its driver; if {name} is still absent, WSL lacks it."
    return f"Install the package of driver {context.snapshot.driver_version} that holds {name}."


def _of_the_program(context: Context, sought: Sought) -> Diagnosis | None:
    name = sought.library.name
    good = best_copy(context.view.library(name).copies, _is_usable)
    evidence = _evidence(context, sought)
    command = None
    if good and _may_be_listed(good, sought) and not context.options.no_root:
        fix = promote(context, name, good, _is_usable)
    elif good:
        reason = "needs root to go on" if _may_be_listed(good, sought) else "is not fit for"
        fix = by_hand(f"That directory {reason} every program's path, so name it for this program alone:")
        command = prepend_to("LD_LIBRARY_PATH", good.folder)
    elif not sought.library.is_fatal:
        return None
    elif sought.unlinked:
        fix = by_hand("Make its link, and then run gpufix again if the program still fails:")
        command = shlex.join(["sudo", "ldconfig", "-n", posixpath.dirname(sought.unlinked[0])])
    elif sought.lost_by and not sought.closed:
        evidence.append(f"It belongs to {sought.lost_by}, which is installed")
        fix = by_hand("Reinstall that package.")
        command = package_line(context, "reinstall", [sought.lost_by])
    elif sought.packages:
        evidence.append(f"The package manager offers {', '.join(sought.packages)}")
        fix = unless_unreadable(context, name, "Install that package.")
        command = package_line(context, "install", sought.packages[:1])
    elif sought.closed:
        fix = by_hand(f"Ask for access to {sought.closed[0]}. If {name} is not there either, install what holds it.")
    else:
        fix = unless_unreadable(context, name, f"Install what holds {name}, or build the program for what is here.")
    code = "cudnn-missing" if name.startswith("libcudnn.") else "library-missing"
    found = diagnose(code, f"The loader cannot find {name}", evidence, fix)
    return found.amended(command=command)


def _is_usable(copy: Copy) -> bool:
    return copy.usable


def _may_be_listed(copy: Copy, sought: Sought) -> bool:
    """For every program of every user: it must be root's, be there to stay, and displace no other library."""
    if copy.route == UNCACHED:
        return True
    return copy.trusted and copy.folder not in sought.crowded and not _IN_AN_ENVIRONMENT.search(copy.path)


RULES: Rules = {"always": (unfound_libraries,)}
