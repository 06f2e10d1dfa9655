"""Decides as whom, and in which environment, `explain` runs the user's program."""

import os
import re
import resource
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from gpufix.explain.recogniser import suspects_in
from gpufix.hosts import debug
from gpufix.hosts.invoker import invoking_environment, sudo_user, whereabouts
from gpufix.model.errors import InputError
from gpufix.model.program_run import ProgramRun
from gpufix.onhost.accounts import account_of, stand_in_for
from gpufix.onhost.exposure import exposed_source
from gpufix.onhost.process import SYSTEM_PATH, Finished
from gpufix.onhost.program.run import Watch

_MEMORY_LIMITS = {"ulimit -v": resource.RLIMIT_AS, "ulimit -d": resource.RLIMIT_DATA}
_MEMORY_VARIABLE = re.compile(r"(CU|GPU|XLA|TF_|TORCH|JAX|NCCL|RMM)\w*(MEM|ALLOC|WORKSPACE|LIMIT)")


def run_program(
    command: Sequence[str], deadline: float, user: str | None, activate: str | None, on_output: Callable[[bytes], None]
) -> tuple[ProgramRun, tuple[str, ...]]:
    """The run, and notes on it."""
    invoker = account_of(sudo_user() or os.geteuid())
    account = account_of(user) if user else invoker
    own = invoking_environment() if account.uid == invoker.uid else None
    env = own or {"HOME": account.home, "USER": account.name, "PATH": SYSTEM_PATH}
    notes = []
    exposed = exposed_source(command, env, whereabouts()["folder"] or "/") if account.uid == 0 else None
    if exposed:
        account = stand_in_for(exposed)
        notes.append(f"It ran as {account.name}, because root runs nothing under {exposed}.")

    with Watch(command, env, account) as watch, debug.command("local", command) as logged:
        argv = watch.argv
        witness = f"{watch.directory}/activated"
        if activate or own is None:
            argv = _after_login(argv, activate or ":", witness)
        watch.start(argv, stdin=None)
        run = watch.follow(deadline, on_output, is_error=_is_a_gpu_error)
        logged.code = run.status
        if activate and not os.path.exists(witness):
            how = Finished(run.status, "", "").ending(deadline)
            raise InputError(f"--activate {activate!r} failed: the shell {how}")
        if run.ending == "running":
            run = watch.leave_running(run)
            notes.append(f"Its further output goes to {run.log}. To stop it: kill -- -{run.process_group}")
            notes.append("To watch a program for longer, raise --deadline.")
    return replace(run, memory_caps=_memory_caps(env)), tuple(notes)


def _memory_caps(env: Mapping[str, str]) -> tuple[str, ...]:
    limits = [name for name, kind in _MEMORY_LIMITS.items() if resource.getrlimit(kind)[0] != resource.RLIM_INFINITY]
    return (*limits, *filter(_MEMORY_VARIABLE.search, sorted(env)))


def _is_a_gpu_error(line: bytes) -> bool:
    return any(not suspect.is_vague for suspect in suspects_in([line + b"\n"]))


def _after_login(argv: list[str], activate: str, witness: str) -> list[str]:
    """The shell gets no arguments, since a script that `activate` sources would take them for its own."""
    script = f"eval {shlex.quote(activate)} 2>&1 || exit; : >{shlex.quote(witness)}; exec {shlex.join(argv)}"
    return ["bash", "-l", "-i", "-c", script]
