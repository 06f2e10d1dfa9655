"""A machine that is reached through a link. Each request is one connection, and leaves nothing there but a journal.

The classes of requests and answers load late, so that a probe starts early.
"""

from __future__ import annotations

import contextlib
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from gpufix.hosts import debug
from gpufix.hosts.bundle import packed_program
from gpufix.hosts.conversation import Patience
from gpufix.hosts.invoker import operator
from gpufix.hosts.launcher import NO_PYTHON, install_python, launcher
from gpufix.hosts.links import Link
from gpufix.hosts.replies import last_message, read_reply
from gpufix.model.codec import encode
from gpufix.model.command import LONGEST_BISECTION, PATIENCE, Bisect
from gpufix.model.errors import HostError, NoRoot
from gpufix.model.names import PROXY_VARIABLES, VARIABLES
from gpufix.model.probe import Probe
from gpufix.model.target import DOCKER, PODMAN, Target

if TYPE_CHECKING:
    from gpufix.model.binaries import Located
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
_Said = tuple[str, str]  # frames and errors

LONGEST_CHANGE = 4 * 3600.0
_LONGEST_SURVEY = 1800.0
_LONGEST_REHEARSAL = 900.0
_MOST_GPUS = 16
_CONTAINER_CONNECTORS = ("dockerssh", "podmanssh")


class RemoteHost:
    is_local = False
    ignored_processes: tuple[str, ...] = ()

    def __init__(self, target: Target, link: Link, probe: Probe, timeout: float) -> None:
        """`probe` says whose view is taken, and how."""
        self.name = target.name
        self.why_no_root: str | None = None
        self._target = target
        self._link = link
        self._probe = probe
        self._timeout = timeout
        self._gained_root = False

    @cached_property
    def _login(self) -> str | None:
        """The account that the link lands in, or None for root. The first probe usually tells."""
        return self._at_login.user

    @cached_property
    def _at_login(self) -> HostStatus:
        return self._bare_status(as_root=False)

    def _bare_status(self, *, as_root: bool) -> HostStatus:
        from gpufix.model.requests import AskStatus, HostStatus

        return self._read(HostStatus, self._send(AskStatus(), 0, as_root=as_root))

    @property
    def user(self) -> str | None:
        if self._probe.user in ("root", "0"):
            return None
        return self._probe.user or self._login

    @property
    def has_root(self) -> bool:
        return self._gained_root or self._login is None

    def forgo_root(self, reason: str) -> None:
        self.why_no_root = reason

    def gain_root(self) -> bool:
        if not self.has_root and self.why_no_root is None:
            try:
                self._bare_status(as_root=True)
                self._gained_root = True
            except NoRoot as error:
                self.why_no_root = str(error)
        return self.has_root

    def exclusive(self) -> AbstractContextManager[None]:
        """No connection stays open to hold a lock. The runner's own keeps two changes apart."""
        return contextlib.nullcontext()

    def probe(self, checks: tuple[str, ...] = (), every_present: bool = False) -> Snapshot:
        request = replace(self._login_probe(), checks=checks, every_present=every_present)
        # A hanging check may use up its deadline on each GPU, and once more on a second try.
        deadlines = _MOST_GPUS if checks or every_present else 2
        return self._snapshot(request, 2 * request.deadline * deadlines)

    def recheck(self, checks: tuple[str, ...], every_present: bool = False) -> Snapshot:
        request = replace(self._login_probe(), checks=checks, every_present=every_present, experiments=False)
        return self._snapshot(request, 2 * request.deadline * _MOST_GPUS)

    def probe_login(self) -> Snapshot:
        return self.probe()

    def probe_command(self, command: tuple[str, ...]) -> Snapshot:
        request = replace(self._login_probe(), command=command)
        return self._snapshot(request, 2 * request.deadline * (PATIENCE + _MOST_GPUS))

    def _snapshot(self, request: Probe, allowance: float) -> Snapshot:
        is_as_login = not (request.user or self._gained_root)
        if request.user:
            said = self._send_as_another(request, allowance, request.user)
        elif self._gained_root:
            said = self._send(replace(request, user=self._login), allowance, as_root=True)
        else:
            said = self._send(request, allowance, as_root=False)
        from gpufix.model.snapshot import Snapshot

        found = self._read(Snapshot, said)
        if is_as_login:
            self._login = found.subject.name if found.subject.uid else None
        return replace(found, name=self.name)

    def bisect(self, request: Bisect) -> View:
        from gpufix.model.view import View

        allowance = 2 * self._probe.deadline * (PATIENCE + LONGEST_BISECTION)
        return self._read(View, self._send_with_login(request, allowance))

    def rehearse(self, request: Rehearse) -> Rehearsed:
        from gpufix.model.requests import Rehearsed

        return self._read(Rehearsed, self._send_with_login(request, _LONGEST_REHEARSAL))

    def _send_with_login(self, request: Bisect | Rehearse, allowance: float) -> _Said:
        login = self._login_probe()
        if login.user:
            return self._send_as_another(replace(request, login=login), allowance, login.user)
        if self._gained_root:
            login = replace(login, user=self._login)
        return self._send(replace(request, login=login), allowance, as_root=self._gained_root)

    def locate(self, request: Locate) -> Located:
        from gpufix.model.binaries import Located

        login = self._login_probe()
        request = replace(request, login=login)
        if login.user:
            return self._read(Located, self._send_as_another(request, login.deadline, login.user))
        return self._read(Located, self._send(request, login.deadline, as_root=False))

    def _login_probe(self) -> Probe:
        """A container's programs start with its own variables, and without a login."""
        target = self._target
        if target.connection in (DOCKER, PODMAN) or target.connector in _CONTAINER_CONNECTORS:
            return replace(self._probe, current=self._variables(VARIABLES))
        return self._probe

    def status(self) -> HostStatus:
        from gpufix.model.requests import AskStatus, HostStatus

        user = self.user if self._gained_root else None
        request = AskStatus(user, is_thorough=True, ignored_processes=self.ignored_processes)
        return self._read(HostStatus, self._send(request, 0, as_root=self._gained_root))

    def read(self, request: ListRuns) -> Outcome:
        from gpufix.model.requests import Outcome

        if request.user in (None, self._login):
            is_system_log = request.user is None and request.log_of is not None
            return self._read(Outcome, self._send(request, 0, as_root=is_system_log and self._gained_root))
        return self._read(Outcome, self._send_as_another(request, 0, request.user))

    def survey(self, request: Survey) -> Surveyed:
        from gpufix.model.survey import Surveyed

        if request.refresh:
            request = replace(request, proxies=self._variables(PROXY_VARIABLES))
        return self._read(Surveyed, self._send(request, _LONGEST_SURVEY, as_root=self._gained_root))

    def execute(self, request: Perform | Undo | Reboot) -> Outcome:
        from gpufix.model.requests import Outcome, Perform, Reboot

        request = replace(request, ignored_processes=self.ignored_processes)
        if isinstance(request, Perform):
            request = replace(request, proxies=self._variables(PROXY_VARIABLES))
        if isinstance(request, Reboot):
            owner = None
            patience = self._patience(0)
        else:
            request = replace(request, operator=replace(operator(), login=self._login or "root"))
            owner = request.user
            patience = self._patience(LONGEST_CHANGE)
        said = self._start_runner(self._program(request), patience, as_root=owner != self._login)
        return self._read(Outcome, said)

    def _start_runner(self, program: str, patience: Patience, *, as_root: bool) -> _Said:
        from gpufix.hosts.engine import run_operation

        def carry(script: str, text: str, /, *, as_root: bool) -> _Said:
            return self._link.run(script, text, patience, as_root=as_root)

        return run_operation(carry, launcher(self._target.python), program, as_root=as_root)

    def _variables(self, names: tuple[str, ...]) -> dict[str, str]:
        """The machine's own: the controller's proxies and paths mean nothing there."""
        return {name: value for name, value in self._at_login.variables.items() if name in names}

    def _send_as_another(self, request: Probe | Request, allowance: float, user: str | None) -> _Said:
        try:
            said = self._send(request, allowance, as_root=True)
        except NoRoot as error:
            if user != self._login:
                raise NoRoot(f"looking at the machine as {user} needs root: {error}") from None
            return self._send(request, allowance, as_root=False)
        self._gained_root = True
        return said

    def _send(self, request: Probe | Survey | Request, allowance: float, *, as_root: bool) -> _Said:
        script = launcher(self._target.python)
        return self._link.run(script, self._program(request), self._patience(allowance), as_root=as_root)

    def _program(self, request: Probe | Survey | Request) -> str:
        debug.log(self.name, f"request: {request.KIND}")
        return packed_program({**encode(request), "heartbeat": self._timeout / 4, "debug": debug.is_enabled()})

    def _patience(self, allowance: float) -> Patience:
        return Patience(self._timeout, 3 * self._timeout + allowance)

    def _read(self, wanted: type[T], said: _Said) -> T:
        frames, errors = said
        reply = last_message(frames)
        if NO_PYTHON not in reply:
            return read_reply(wanted, frames, errors, self.name)
        if self._target.python:
            raise HostError(f"{self._target.python}, which the inventory names, is not a complete Python 3.8 or later")
        command = install_python(reply[NO_PYTHON])
        advice = f"To add it: {self._link.by_hand(command)}" if command else "Install it, or add it to the image."
        raise HostError(f"gpufix needs a complete Python 3.8 or later there, and found none. {advice}")


class ConnectorHost(RemoteHost):
    """Its link goes through pyinfra already."""

    def execute(self, request: Perform | Undo | Reboot) -> Outcome:
        from gpufix.model.requests import Reboot

        if isinstance(request, Reboot) and self._target.connector == "chroot":
            raise HostError("a chroot has no kernel of its own to reboot; provision it with --image")
        return super().execute(request)

    def _start_runner(self, program: str, patience: Patience, *, as_root: bool) -> _Said:
        return self._link.run(launcher(self._target.python), program, patience, as_root=as_root)
