"""Did the command give up over a program that is absent, off its PATH, or cannot be started?"""

import posixpath
import shlex
from collections.abc import Iterator

from gpufix.model.names import SMI
from gpufix.model.program import Unstarted
from gpufix.model.program_run import ProgramRun
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.program import CORRECT_THE_FILE, blamed_for_the_run, is_cured_by_a_setting
from gpufix.planner.toolkits import onto_the_path, toolkit_for_the_command


def unstarted_program(context: Context) -> Iterator[Diagnosis]:
    program = context.view.program
    if program is None or program.unstarted is None or is_cured_by_a_setting(context.view):
        return
    unstarted = program.unstarted
    if unstarted.obstacle:
        summary = f"{unstarted.name} cannot be started"
        found: Diagnosis | None = diagnose("cannot-start", summary, [unstarted.obstacle], by_hand(CORRECT_THE_FILE))
    elif posixpath.basename(unstarted.name) == "nvcc":
        found = _no_nvcc(context, unstarted, program.run)
    elif unstarted.name == SMI and not unstarted.copies:
        found = _no_smi(context)
    else:
        found = _absent(unstarted, program.run, "cannot-start")
    if found:
        yield blamed_for_the_run(found)


def _no_nvcc(context: Context, unstarted: Unstarted, run: ProgramRun) -> Diagnosis | None:
    if context.wanted.toolkit.is_wanted:
        return None  # The recipe's own rules bring it.
    if unstarted.copies:
        automatic = onto_the_path(context) if unstarted.name == "nvcc" and not context.options.no_root else None
        return automatic or _absent(unstarted, run, "toolkit-missing")
    return next(toolkit_for_the_command(context, "nvcc"), None)


def _no_smi(context: Context) -> Diagnosis | None:
    if not context.cuda_passes:
        return None  # Then more than this tool is wrong with the driver, and other rules say what.
    advice = f"Install the package of driver {context.snapshot.driver_version} that holds it, such as nvidia-utils."
    if context.in_container:
        advice = "Start the container with utility among its NVIDIA_DRIVER_CAPABILITIES."
    summary = f"The command needs the driver's {SMI}, which is not installed"
    return diagnose("cannot-start", summary, ["The GPU works without it"], by_hand(advice))


def _absent(unstarted: Unstarted, run: ProgramRun, code: str) -> Diagnosis | None:
    name = unstarted.name
    if run.is_absent and not unstarted.copies:
        return None  # It may be misspelt, or an alias.
    evidence = [f"There is {copy}" for copy in unstarted.copies]
    if "/" in name:
        advice = by_hand("Install it there, or correct the script or the variable that gives that path.")
        return diagnose(code, f"The command needs {name}, which does not exist", evidence, advice)
    advice = by_hand(f"Unless it is misspelt, install {name}, or set it up as with --activate 'module load NAME'.")
    if unstarted.copies:
        advice = by_hand("Activate the environment that has it, or add this line to your start-up file:")
    found = diagnose(code, f"The command needs {name}, which is not on PATH", evidence, advice)
    return found.amended(command=_line_for(unstarted))


def _line_for(unstarted: Unstarted) -> str | None:
    """At the end, where it hides no other program."""
    if not unstarted.copies or "/" in unstarted.name:
        return None
    return f'export PATH="$PATH":{shlex.quote(posixpath.dirname(unstarted.copies[0]))}'


RULES: Rules = {"always": (unstarted_program,)}
