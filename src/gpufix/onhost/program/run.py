"""Runs a program under a deadline, and watches what it loads, prints and asks of the driver."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import replace
from typing import Any, Callable, Mapping, Sequence

from gpufix.model.errors import InputError
from gpufix.model.program_run import Ending, ProgramRun
from gpufix.onhost.accounts import Account, account_of, become
from gpufix.onhost.process import SYSTEM_ENV, SYSTEM_PATH, Finished, in_background
from gpufix.onhost.program.driver_log import DriverLog
from gpufix.onhost.program.loads import Loads
from gpufix.onhost.program.progress import GpuUse, IsError, Progress, names_a_gpu_error
from gpufix.onhost.program.start import NOT_STARTED, file_of, why_not_started

# A launcher such as torchrun needs the first to end its workers, and the GPU takes a moment to come back.
_ENDINGS = ((signal.SIGTERM, 3), (signal.SIGKILL, 10))
_LOOKS = 30  # for progress, within one deadline
_SHORTEST_PAUSE = 0.25
_LAST_LOOK = 1.0  # seconds in which a silent program can show that it computes
_LAST_WORDS = 16_000  # bytes. A framework's traceback can follow the error that matters.
# Both pipes are drained, even once the disk is full. The directory stays for as long as the program does, because a
# loader that cannot open its log writes it to the stdout of each new process.
_KEEPER = (
    'cat "$2/driver" >/dev/null & cat || cat >/dev/null; '
    'while kill -s 0 -- "-$1"; do sleep 1; done; kill $!; rm -rf "$2"'
)
# As in bash, the first of its name on PATH is the one. Left to itself, exec would pass over it if it cannot start.
_STARTER = 'program=$(command -v -- "$1") || program=$1; shift; exec "$program" "$@" 2>&1'

OnOutput = Callable[[bytes], None]


def observe(
    command: Sequence[str],
    env: Mapping[str, str],
    deadline: float,
    *,
    cwd: str | None = None,
    account: Account | None = None,
    prepare: Callable[[], None] | None = None,
    on_output: OnOutput | None = None,
    patience: float | None = None,
) -> ProgramRun:
    """One run, whose process group is ended afterwards. A program that keeps working gets `patience` seconds."""
    with Watch(command, env, account or account_of(os.geteuid())) as watch:
        watch.start(watch.argv, cwd=cwd, prepare=prepare)
        return watch.follow(deadline, on_output, patience=patience)


class Watch:
    """On leaving it, the program's process group is ended, unless it was left running."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], account: Account) -> None:
        self._command = tuple(command)
        self._env = env
        self._account = account
        self._cleanup = contextlib.ExitStack()
        self._last_words = b""
        self._is_printing = True
        self._mistakes_survived = 0  # An autotuner makes launches that fail, and goes on.

    def __enter__(self) -> Watch:
        self.directory = tempfile.mkdtemp(prefix="gpufix-")
        self._cleanup.callback(shutil.rmtree, self.directory, ignore_errors=True)
        self._driver_log = DriverLog(f"{self.directory}/driver")
        if self._account.uid != os.geteuid():
            os.fchown(self._driver_log.descriptor, self._account.uid, self._account.gid)
            os.chown(self.directory, self._account.uid, self._account.gid)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._driver_log.close()

    @property
    def argv(self) -> list[str]:
        variables = [
            "LD_DEBUG=libs,files",
            f"LD_DEBUG_OUTPUT={self.directory}/loader",
            f"CUDA_LOG_FILE={self.directory}/driver",
            "PYTHONUNBUFFERED=1",  # So that what it printed before a hang is not lost.
        ]
        return ["/usr/bin/env", *variables, "/bin/sh", "-c", _STARTER, "sh", *self._command]

    def start(
        self,
        argv: list[str],
        *,
        stdin: int | None = subprocess.DEVNULL,
        cwd: str | None = None,
        prepare: Callable[[], None] | None = None,
    ) -> None:
        """`argv` is our own, or something that ends by running it."""
        self._cwd = cwd or "."
        self._child = self._spawn(argv, prepare, env=self._env, cwd=cwd, stdin=stdin, stdout=subprocess.PIPE)
        self._cleanup.callback(_end, self._child)

    def _spawn(self, argv: list[str], prepare: Callable[[], None] | None, **options: Any) -> subprocess.Popen[bytes]:
        def enter() -> None:
            if prepare:
                prepare()
            become(self._account)

        try:
            return subprocess.Popen(
                argv,
                stderr=subprocess.DEVNULL,  # A login shell complains there that it has no terminal.
                start_new_session=True,
                preexec_fn=enter,  # noqa: PLW1509 - Popen's user= needs 3.9
                **options,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise InputError(f"cannot start the command: {error}") from None

    def follow(
        self,
        deadline: float,
        on_output: OnOutput | None,
        *,
        patience: float | None = None,
        is_error: IsError = names_a_gpu_error,
    ) -> ProgramRun:
        self._on_output = on_output
        self._progress = Progress(self._child.pid, is_error)
        self._gpu_use = GpuUse(self._child.pid)
        patience = patience or deadline
        ending = self._await_ending(deadline, patience)
        status = self._child.returncode
        how = Finished(status, "", "").ending(deadline)
        if ending == "running":
            how = f"is still at work after {patience:g} s"
        last_words = self._last_words.decode(errors="replace")
        search_path = self._env.get("PATH", SYSTEM_PATH)
        loads = Loads(self.directory, search_path, self._cwd)
        file = file_of(self._command[0], search_path, self._cwd)
        obstacle = None
        if file and status in NOT_STARTED:
            obstacle = why_not_started(file, self._cwd)
        return ProgramRun(
            self._command,
            ending,
            status,
            f"{self._command[0]} {how}",
            libraries=loads.libraries,
            missing=loads.missing,
            unfound=loads.unfound(last_words),
            files=loads.files,
            executables=loads.executables,
            framework_files=loads.framework_files,
            interpreter=loads.interpreter,
            driver_log=self._driver_log.messages,
            opened_gpu=self._gpu_use.is_seen,
            last_words=last_words,
            why_not_started=obstacle,
            is_absent=status in NOT_STARTED and not (file or loads.libraries or loads.missing),
            directory=os.path.abspath(self._cwd),
        )

    def _await_ending(self, deadline: float, patience: float) -> Ending:
        """Until it ends, is stuck for `deadline` seconds, or is seen at work after `patience` seconds."""
        pause = max(_SHORTEST_PAUSE, deadline / _LOOKS)
        started = last_look = last_progress = time.monotonic()
        mistakes = 0
        has_had_last_look = False
        while self._listen(pause):
            now = time.monotonic()
            is_retrying = self._driver_log.mistakes > mistakes
            mistakes = self._driver_log.mistakes
            if self._progress.was_made(now - last_look, is_retrying):
                if not is_retrying:
                    self._mistakes_survived = mistakes
                last_progress = now
                if last_look >= started + patience:
                    if has_had_last_look or not self._stops_working():
                        return "running"
                    has_had_last_look = True
            elif now >= last_progress + deadline:
                is_computing = self._computes_in_silence()
                if self._child.poll() is not None:
                    break
                if not is_computing:
                    return "hang"
                if now >= started + patience:
                    return "running"
                last_progress = now
            last_look = now
        # What it left behind may go on printing.
        ends = max(started + deadline, time.monotonic() + _LAST_LOOK)
        while self._read() and time.monotonic() < ends:
            pass
        return _ending_of(self._child.returncode)

    def _stops_working(self) -> bool:
        """What looked like work may have been the end of a slow start, or the first lines of the driver's log."""
        mistakes = self._driver_log.mistakes
        has_ended = not self._listen(_LAST_LOOK)
        return has_ended or self._driver_log.mistakes > mistakes

    def _computes_in_silence(self) -> bool:
        """A loop that waits for a failed launch is busy too, but the driver's log gives it away."""
        before = self._progress.cpu_seconds()
        mistakes = self._driver_log.mistakes
        self._listen(_LAST_LOOK)
        is_retrying = self._driver_log.mistakes > mistakes
        if is_retrying or self._progress.only_reports_errors():
            return False
        has_failed_launch = any(message.is_mistake for message in self._driver_log.messages)
        if has_failed_launch and mistakes > self._mistakes_survived:
            return self._progress.keeps_a_gpu_busy()
        return self._progress.is_computing(before, _LAST_LOOK)

    def _listen(self, seconds: float) -> bool:
        """Says whether it is still running."""
        ends = time.monotonic() + seconds
        while self._child.poll() is None:
            if time.monotonic() >= ends:
                return True
            self._read()
        return False

    def _read(self) -> bool:
        """Waits a moment at most, and says whether anything came."""
        assert self._child.stdout
        output = self._child.stdout.fileno()
        pipes = [self._driver_log.descriptor]
        if self._is_printing:
            pipes.append(output)
        ready = select.select(pipes, [], [], 0.05)[0]
        self._gpu_use.look()
        has_logged = self._driver_log.read()
        if output not in ready:
            return has_logged
        data = os.read(output, 65536)
        self._is_printing = bool(data)
        if data:
            self._last_words = (self._last_words + data)[-_LAST_WORDS:]
            self._progress.printed(data)
            if self._on_output:
                self._on_output(data)
        return has_logged or bool(data)

    def leave_running(self, run: ProgramRun) -> ProgramRun:
        """Hands its output and its directory to a keeper that outlives gpufix."""
        child = self._child
        assert child.stdout
        descriptor, log = tempfile.mkstemp(prefix="gpufix-output-", suffix=".log")
        with open(descriptor, "wb"), child.stdout:
            if self._account.uid != os.geteuid():
                os.fchown(descriptor, self._account.uid, self._account.gid)
            argv = ["/bin/sh", "-c", _KEEPER, "gpufix-keeper", str(child.pid), self.directory]
            held_open = (self._driver_log.descriptor,)  # Or the driver's next line would end the program.
            keeper = self._spawn(argv, None, env=SYSTEM_ENV, stdin=child.stdout, stdout=descriptor, pass_fds=held_open)
        for process in (child, keeper):
            in_background(process.wait)  # A caller that lives on is left no zombie.
        self._cleanup.pop_all()
        return replace(run, summary=f"{run.summary}, so it was left running", process_group=child.pid, log=log)


def _ending_of(status: int) -> Ending:
    if status < 0:
        return "signal"
    return "error" if status else "ok"


def _end(child: subprocess.Popen[bytes]) -> None:
    """Whatever it started ends with it."""
    assert child.stdout
    for number, patience in _ENDINGS:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, number)
            child.wait(patience)
    child.stdout.close()
