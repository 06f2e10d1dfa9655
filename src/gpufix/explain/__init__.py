"""From an error text, a finding code or a failing command to its cause.

>>> explain_text("cuInit returned 803", probe=False).causes[0].code
'libcuda-shadowed'
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from gpufix.explain.launch import run_program
from gpufix.explain.machine import WITNESSES, Machine, unjudged
from gpufix.explain.pastes.reading import SMI, PasteReader
from gpufix.explain.pastes.verdict import judge_paste
from gpufix.explain.recogniser import Recogniser, Suspect, suspects_in
from gpufix.explain.result import POSSIBLE, Cause, Explanation, Program
from gpufix.explain.verdict import judge_program, judge_text
from gpufix.hosts.base import Host
from gpufix.hosts.local import LocalHost
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.check_words import checks_called_for
from gpufix.model.errors import InputError
from gpufix.model.notes import no_such_program
from gpufix.model.probe import DEFAULT_DEADLINE, Probe, check_kind
from gpufix.model.program_run import ProgramRun
from gpufix.onhost.program.follow_up import request_after
from gpufix.planner.program import gpu_unused

__all__ = ["Cause", "Explanation", "explain_code", "explain_command", "explain_text"]

_READ = 1 << 20


def explain_text(text: str | BinaryIO, *, probe: bool = True, host: Host | None = None) -> Explanation:
    """The likely causes of the errors in `text`, which may be a stream of any length.

    With `probe`, `host` (by default this machine) confirms or rules out each. Unknown text gets only the
    faults that the machine has. The output of nvidia-smi, collect_env or nvidia-bug-report.sh is judged by
    its own facts instead, since it may be another machine's.
    """
    reader = PasteReader()
    suspects = suspects_in(reader.watch(_pieces_of(text)))
    paste = reader.paste()
    # A job's log often starts with nvidia-smi's table. Its errors are judged here if the driver is this machine's.
    may_be_a_log = paste and paste.source == SMI and paste.driver and not paste.torch and suspects
    if paste and not (probe and may_be_a_log):
        return judge_paste(paste, suspects)
    if not probe:
        return Explanation(tuple(map(unjudged, suspects)), is_recognised=bool(suspects))
    host = host or LocalHost()
    snapshot = host.probe(tuple(sorted({"cuda", *_witnesses(suspects)})))
    if paste and paste.driver != snapshot.driver_version:
        return judge_paste(paste, suspects)
    return judge_text(suspects, Machine(snapshot))


def _witnesses(suspects: list[Suspect]) -> set[str]:
    checks = {WITNESSES[suspect.code] for suspect in suspects if suspect.code in WITNESSES}
    quotes = [quote for suspect in suspects for quote in suspect.quotes]
    return checks.union(checks_called_for(" ".join(quotes)))


def _pieces_of(text: str | BinaryIO) -> Iterable[bytes]:
    if isinstance(text, str):
        return [text.encode(errors="replace")]
    return iter(partial(text.read, _READ), b"")


def explain_code(code: str) -> Explanation | None:
    """A finding's page, or None where `code` is none."""
    kind = CATALOGUE.get(code.strip().lower())
    if kind is None:
        return None
    facts = [kind.background, f"To see it yourself, run: {kind.command}", kind.reading, f"Layer: {kind.layer}"]
    if kind.breaks:
        facts.append(f"Checks that it can make fail: {', '.join(kind.breaks)}")
    if kind.hides:
        facts.append(f"Until it is fixed, these are not reported: {', '.join(kind.hides)}")
    action = f"What gpufix does: {kind.remedy}"
    cause = Cause(kind.code, POSSIBLE, kind.meaning.rstrip("."), tuple(facts), action)
    return Explanation((cause,), ("To find out whether this machine has it, run: gpufix plan",))


def explain_command(
    command: Sequence[str],
    *,
    deadline: float = DEFAULT_DEADLINE,
    probe: bool = True,
    user: str | None = None,
    python: str | None = None,
    activate: str | None = None,
    kind: str | None = None,
    on_output: Callable[[bytes], None] = lambda data: None,
) -> Explanation:
    """Run `command` here, and say whether its failure is the machine's or its own.

    It is ended as hung after `deadline` seconds without progress. If it makes progress, or computes, later
    than `deadline` seconds after its start, it is left running, and nothing is confirmed.

    It runs as `user`, or else as whoever ran gpufix, also under sudo. `on_output` gets what it prints.
    """
    if not command:
        raise InputError("name the command to run after --")
    platform_kind = check_kind(kind)
    LocalHost(user)  # Refuses another user's name before anything runs.
    recogniser = Recogniser()

    def listen(data: bytes) -> None:
        on_output(data)
        recogniser.feed(data)

    run, notes = run_program(command, deadline, user, activate, listen)
    suspects = recogniser.suspects()
    if run.is_absent and not suspects:
        raise InputError(no_such_program(command[0]))
    # A check would compete with a running program for the GPU.
    if not probe or run.ending == "running" or _went_well(run, suspects):
        return Explanation(tuple(map(unjudged, suspects)), notes, Program.of(run))
    request = request_after(Probe(python=python, activate=activate, platform_kind=platform_kind, checks=("cuda",)), run)
    snapshot = LocalHost(user, probe=request).probe(request.checks)
    answer = judge_program(run, suspects, Machine(snapshot))
    return replace(answer, notes=notes + answer.notes)


def _went_well(run: ProgramRun, suspects: list[Suspect]) -> bool:
    """A program that ignores errors, or falls back on the CPU, ends well too."""
    if run.ending != "ok" or suspects or gpu_unused(run):
        return False
    return not any(message.is_mistake or message.lacks_code or message.call == "cuInit" for message in run.driver_log)
