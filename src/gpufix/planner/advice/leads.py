"""What to look at next, when a program fails and no cause is known."""

import re
from collections.abc import Iterator

from gpufix.knowledge.last_words import denial_in
from gpufix.model.notes import no_such_program
from gpufix.model.program import ProgramFacts
from gpufix.model.program_run import ProgramRun
from gpufix.model.python import BY_PROJECT
from gpufix.model.view import View
from gpufix.planner.program import quoted

_MOST_QUOTED = 3
_MOST_NAMED = 6
_UNFIT_LIBRARY = re.compile(r"undefined symbol: |version `[\w.]+' not found")
_STRANGE_MODULE = re.compile(
    r"module '(\w+)[\w.]*' has no attribute|cannot import name '\w+' from [a-z ]*'(\w+)|'(\w+)' is not a package"
)
_ABSENT_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")


def what_next(view: View) -> list[str]:
    if view.program is None:
        return []
    run = view.program.run
    if run.is_absent:
        return [no_such_program(run.command[0]), *_environment_to_activate(view)]
    return [
        *_what_passes(view, run),
        *(f"{quoted(message)}." for message in run.driver_log[-_MOST_QUOTED:]),
        *_from_its_ending(view, run),
        *_untried(view.program),
    ]


def _what_passes(view: View, run: ProgramRun) -> Iterator[str]:
    passed = dict.fromkeys(check.name for check in (*view.program_checks, *view.checks) if check.result == "passed")
    if passed and run.libraries:
        yield f"With the program's libraries, these checks pass: {', '.join(passed)}. That does not blame it."
    elif passed:
        yield f"It loaded no GPU library, and these checks pass: {', '.join(passed)}."


def _from_its_ending(view: View, run: ProgramRun) -> Iterator[str]:
    last_line = run.last_words.strip().rpartition("\n")[2]
    if view.program and view.program.build_input:
        file = view.program.build_input.file
        yield f"Its build lacks {file}. Unless that is the project's own, install the -dev or -devel package with it."
    elif denial := denial_in(run):
        yield denial
    elif stranger := _STRANGE_MODULE.search(last_line):
        name = next(filter(None, stranger.groups()))
        yield (
            f"Python's {name} lacks a name that the program asks for. Unless that is misspelt, {name} is another "
            f"release, or is hidden by a {name}.py or a directory {name} beside the script."
        )
    elif absent := _ABSENT_MODULE.search(run.last_words):
        yield f"Python cannot import {absent[1]}. Activate the environment that has it, or install it there."
        yield from _environment_to_activate(view)
    elif _UNFIT_LIBRARY.search(run.last_words):
        yield "One of its libraries lacks a symbol, as a wrong release would. ldd shows which copies are used."
    elif last_line.startswith("EOFError: EOF when reading a line"):
        yield "It asked for input, and got none. Put its answers in a file: sh -c 'COMMAND <answers'"
    elif run.ending == "hang":
        yield "It was neither working nor printing. If it only waits for something slow, raise --deadline."
    elif run.was_killed:
        yield "It was killed from outside, as when the machine or the job runs out of memory. See sudo dmesg."
    elif run.met_an_illegal_instruction:
        yield "It met an illegal instruction. It may be built for a newer CPU: lscpu shows whether this one has avx2."
    elif run.has_crashed and run.libraries:
        yield "To see where it crashes, run it under gdb or compute-sanitizer."


def _untried(program: ProgramFacts) -> Iterator[str]:
    own = [f"{each.name} ({each.place})" for each in program.own_variables]
    if own:
        listed = ", ".join(own[:_MOST_NAMED]) + (" and more" if own[_MOST_NAMED:] else "")
        yield f"The command sets these itself, so gpufix cannot try it without them: {listed}."
    if program.site_preloads:  # Such a hook may guard the site, so no experiment hides it.
        hooks = ", ".join(program.site_preloads)
        yield f"/etc/ld.so.preload puts {hooks} into every program. gpufix did not try it without that."


def _environment_to_activate(view: View) -> list[str]:
    python = view.python
    if python is None or python.chosen_by != BY_PROJECT or python.trouble:
        return []
    return [f"This project's environment, {python.prefix}, is not active."]
