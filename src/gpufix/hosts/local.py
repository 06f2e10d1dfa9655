"""The machine that gpufix runs on. The classes of requests and answers load late, so that a probe starts early."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from gpufix.hosts import debug
from gpufix.hosts.bundle import local_python, program
from gpufix.hosts.invoker import invoking_environment, operator, shell_facts, sudo_user, whereabouts
from gpufix.hosts.progress import run_relaying
from gpufix.hosts.replies import read_reply
from gpufix.model.codec import encode
from gpufix.model.errors import HostBusy, HostError, NeedsRoot
from gpufix.model.names import PROXY_VARIABLES
from gpufix.model.probe import DEFAULT_DEADLINE, Probe
from gpufix.onhost.accounts import account_of
from gpufix.onhost.process import SYSTEM_ENV, find_tool

if TYPE_CHECKING:
    from gpufix.model.binaries import Located
    from gpufix.model.command import Bisect
    from gpufix.model.requests import (
        HostStatus,
        ListRuns,
        Locate,
        Outcome,
        Perform,
        Reboot,
        Rehearse,
        Rehearsed,
        Request,
        Undo,
    )
    from gpufix.model.snapshot import Snapshot
    from gpufix.model.survey import Survey, Surveyed
    from gpufix.model.view import View

T = TypeVar("T")

_PLAIN = Probe()


class LocalHost:
    is_local = True
    ignored_processes: tuple[str, ...] = ()

    def __init__(
        self,
        user: str | None = None,
        deadline: float = DEFAULT_DEADLINE,
        *,
        probe: Probe = _PLAIN,
        name: str | None = None,
        may_sudo: bool = True,
        sudo_password: str | None = None,
    ) -> None:
        """`probe` adds what else to look at, such as an interpreter."""
        invoker = account_of(sudo_user() or os.geteuid())
        subject = account_of(user) if user else invoker
        if os.geteuid() not in (0, subject.uid):
            raise NeedsRoot(f"looking at the machine as {subject.name} needs root")
        self.name = name or os.uname().nodename
        self.user = subject.name if subject.uid else None
        self.has_root = os.geteuid() == 0
        self._probe = replace(probe, user=self.user, deadline=deadline)
        self._is_invoker = subject.uid == invoker.uid
        self._may_sudo = may_sudo
        self._sudo_password = sudo_password
        debug.hide(sudo_password)
        self.why_no_root = "sudo is missing, refused, or could not ask" if may_sudo else "the inventory forbids sudo"

    def forgo_root(self, reason: str) -> None:
        self._may_sudo = False
        self.why_no_root = reason

    def gain_root(self) -> bool:
        sudo = find_tool("sudo")
        if self.has_root or not (sudo and self._may_sudo):
            return self.has_root
        if self._sudo_password is not None and _succeeds([sudo, "-n", "-k", "true"]):
            self._sudo_password = None  # It is the other hosts'.
        if self._sudo_password is not None:
            self.has_root = self._renew_sudo()
            self._may_sudo = self.has_root  # Another try could lock the account.
            self.why_no_root = "sudo did not accept the password"
        else:
            self.has_root = _succeeds([sudo, "-n", "true"]) or _asks_at_the_terminal(sudo)
        return self.has_root

    def _renew_sudo(self) -> bool:
        """For each command, since a rollout outlasts sudo's memory, and comes to this machine last."""
        return _succeeds(["sudo", "-S", "-v"], f"{self._sudo_password}\n")

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """One lock per invoking account, so that no user can block root. The runner's own lock covers the rest."""
        uid = os.geteuid()
        path = "/run/gpufix.lock" if uid == 0 else f"/tmp/gpufix-{uid}.lock"
        with contextlib.ExitStack() as stack:
            try:
                lock = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                stack.callback(os.close, lock)
                if os.fstat(lock).st_uid == uid:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HostBusy("another gpufix apply or rollback is at work on this machine") from None
            except OSError:
                pass  # A read-only root.
            yield

    def probe(self, checks: tuple[str, ...] = (), every_present: bool = False) -> Snapshot:
        return self._snapshot(replace(self._login(), checks=checks, every_present=every_present))

    def probe_login(self) -> Snapshot:
        return self._snapshot(replace(self._login(), python_of_login=True))

    def recheck(self, checks: tuple[str, ...], every_present: bool = False) -> Snapshot:
        return self._snapshot(replace(self._login(), checks=checks, every_present=every_present, experiments=False))

    def probe_command(self, command: tuple[str, ...]) -> Snapshot:
        return self._snapshot(replace(self._login(), command=command))

    def _snapshot(self, request: Probe) -> Snapshot:
        # Only root can give the probe the groups of a fresh login.
        output, errors = self._run(_script(), _program(request), as_root=self.has_root)
        from gpufix.model.snapshot import Snapshot

        return replace(read_reply(Snapshot, output, errors), name=self.name)

    def rehearse(self, request: Rehearse) -> Rehearsed:
        from gpufix.model.requests import Rehearsed

        return self._ask(Rehearsed, replace(request, login=self._login()), sudo=self.has_root)

    def locate(self, request: Locate) -> Located:
        from gpufix.model.binaries import Located

        return self._ask(Located, replace(request, login=self._login()), sudo=self.has_root)

    def bisect(self, request: Bisect) -> View:
        from gpufix.model.view import View

        return self._ask(View, replace(request, login=self._login()), sudo=self.has_root)

    def _login(self) -> Probe:
        """The login that every request examines. The shell that started us says nothing about another user."""
        shell = shell_facts() if self._is_invoker else whereabouts()
        return replace(self._probe, **shell)

    def status(self) -> HostStatus:
        from gpufix.model.requests import AskStatus, HostStatus

        request = AskStatus(self.user, is_thorough=True, ignored_processes=self.ignored_processes)
        return self._ask(HostStatus, request, sudo=self.has_root)

    def read(self, request: ListRuns) -> Outcome:
        from gpufix.model.requests import Outcome

        is_another_user = request.user not in (None, self.user)
        is_system_log = request.user is None and request.log_of is not None
        return self._ask(Outcome, request, sudo=self.has_root and (is_another_user or is_system_log))

    def survey(self, request: Survey) -> Surveyed:
        from gpufix.model.survey import Surveyed

        return self._ask(Surveyed, replace(request, proxies=self._proxies()), sudo=self.has_root)

    def _proxies(self) -> dict[str, str]:
        seen = {**(invoking_environment() or {}), **os.environ}
        return {name: seen[name] for name in PROXY_VARIABLES if name in seen}

    def execute(self, request: Perform | Undo | Reboot) -> Outcome:
        from gpufix.hosts.engine import run_operation
        from gpufix.model.requests import Outcome, Perform, Reboot

        request = replace(request, ignored_processes=self.ignored_processes)
        if isinstance(request, Perform):
            request = replace(request, proxies=self._proxies())
        owner = None
        if not isinstance(request, Reboot):
            request = replace(request, operator=operator())
            owner = request.user
        as_root = owner is None or owner != self.user
        output, errors = run_operation(self._run, _script(), _program(request), as_root=as_root)
        return read_reply(Outcome, output, errors)

    def _ask(self, wanted: type[T], request: Survey | Request, *, sudo: bool) -> T:
        """Reading goes around pyinfra, whose import alone would take as long as a whole plan."""
        output, errors = self._run(_script(), _program(request), as_root=sudo)
        return read_reply(wanted, output, errors)

    def _run(self, script: str, source: str, *, as_root: bool) -> tuple[str, str]:
        argv = shlex.split(script)
        if as_root and os.geteuid() != 0:
            if self._sudo_password is not None:
                self._renew_sudo()
            argv = ["sudo", "-n", *argv]
        try:
            done = _run_command(argv, source.encode())
        except OSError as error:
            raise HostError(f"cannot start {argv[0]}: {error.strerror}") from None
        return os.fsdecode(done.stdout), os.fsdecode(done.stderr)


def _program(request: Probe | Survey | Request) -> str:
    debug.log("local", f"request: {request.KIND}")
    return program({**encode(request), "debug": debug.is_enabled()})


def _script() -> str:
    variables = [f"{name}={value}" for name, value in SYSTEM_ENV.items()]
    return shlex.join(["/usr/bin/env", "-i", *variables, *local_python()])


def _run_command(argv: list[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    with debug.command("local", argv) as ending:
        done = run_relaying(argv, stdin, SYSTEM_ENV)
        ending.code = done.returncode
    return done


def _succeeds(argv: list[str], typed: str = "") -> bool:
    return _run_command(argv, os.fsencode(typed)).returncode == 0


def _asks_at_the_terminal(sudo: str) -> bool:
    """sudo asks for the password itself, so it never passes through gpufix."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    argv = [sudo, "-v"]
    with debug.command("local", argv) as ending:
        ending.code = subprocess.call(argv)
    return ending.code == 0
