"""The first part of a probe: the shells to look at, and the CUDA check in each."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from gpufix.model.machine import DeviceNode, KernelModule
from gpufix.model.names import CHECKS, VARIABLES
from gpufix.model.probe import Probe
from gpufix.model.view import CURRENT, LOGIN
from gpufix.onhost.accounts import Account
from gpufix.onhost.checks.bench import Bench
from gpufix.onhost.experiments.limits import limits_of
from gpufix.onhost.experiments.setting import Setting
from gpufix.onhost.probes.cuda_job import cuda_job
from gpufix.onhost.probes.ldconfig import LoaderSettings
from gpufix.onhost.probes.login import Login
from gpufix.onhost.probes.shell import Shell

_SHELL_BOOKKEEPING = ("_", "PWD", "OLDPWD", "SHLVL", "TERM", "SSH_TTY")


class Opening(NamedTuple):
    """What was found and started before the first check."""

    subject: Account
    module: KernelModule
    nodes: tuple[DeviceNode, ...]
    kernel_log: int | None
    login: Login
    shells: list[Shell]
    bench: Bench


def shells_of(request: Probe, subject: Account, settings: LoaderSettings, login: Login) -> list[Shell]:
    """The login's, and then the current one if that differs."""
    shells = [Shell(LOGIN, login.variables, subject, settings, Setting(login.environment, login.limits))]
    current = _current_shell(request, shells[0])
    if current:
        shells.append(current)
    return shells


def start_cuda(request: Probe, shells: list[Shell]) -> Bench:
    bench = Bench(request.deadline)
    for shell in shells:
        bench.start(shell.name, cuda_job(shell, request))
    return bench


def _current_shell(request: Probe, login: Shell) -> Shell | None:
    """The shell that started gpufix, unless the login can stand for it."""
    if request.current is None or request.activate or request.command:
        return None
    own_checks = _own_checks(request, login.setting.environment)
    if request.current == login.variables and not own_checks:
        return None
    setting = Setting({**request.environment, **request.current}, limits_of())
    shell = Shell(CURRENT, request.current, login.subject, login.loader.settings, setting)
    shell.own_checks = own_checks
    return shell


def _own_checks(request: Probe, of_login: Mapping[str, str]) -> tuple[str, ...]:
    """The checks to run again for the current shell's further variables. A plan is about the login, and has none."""
    further = [name for name, value in request.environment.items() if of_login.get(name) != value]
    if all(name in _SHELL_BOOKKEEPING or name in VARIABLES for name in further):
        return ()
    if request.loaded:
        return CHECKS
    if request.every_present:
        return ("cuda", *request.checks)
    return request.checks
