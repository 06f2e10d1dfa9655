"""Runs the user's own command as a fresh login would: once for its evidence, or many times to find what breaks it."""

from __future__ import annotations

import os
from dataclasses import replace

from gpufix.model.command import LONGEST_BISECTION, PATIENCE, Bisect
from gpufix.model.experiment import COMMAND
from gpufix.model.probe import Probe
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import View
from gpufix.onhost.accounts import Account, account_of, become, stand_in_for
from gpufix.onhost.descendants import leaving_nothing
from gpufix.onhost.experiments.directories import with_empty_directories
from gpufix.onhost.experiments.engine import investigate
from gpufix.onhost.experiments.limits import lift_hard_limits
from gpufix.onhost.experiments.limits_conf import as_after_pam
from gpufix.onhost.experiments.mappings import Refusal, outgrow, refusal_in, with_refusal
from gpufix.onhost.experiments.secrets import redacted
from gpufix.onhost.experiments.setting import Setting
from gpufix.onhost.experiments.sources import with_sources
from gpufix.onhost.exposure import exposed_source
from gpufix.onhost.probes.login import Login, LoginStart, trace_login
from gpufix.onhost.probes.login_start import activation_of, login_variables
from gpufix.onhost.program.follow_up import request_after
from gpufix.onhost.program.run import observe
from gpufix.onhost.progress import say


def after_command(request: Probe, subject: Account, login: Login) -> Probe:
    """Runs the request's command, and returns the request that follows its evidence up."""
    if login.trouble:  # Half an environment would prove nothing.
        return request
    setting = Setting(login.environment, login.limits, umask=login.umask)
    run = _Runner(request.command, request, subject, setting).run(setting)
    run = replace(run, last_words=redacted(run.last_words, setting.environment))
    return request_after(request, run)


def bisect(request: Bisect) -> View:
    probe = request.login
    subject = account_of(probe.user or os.geteuid())
    is_another_user = subject.uid != os.geteuid()
    inherited = login_variables(probe)
    lift_hard_limits()
    become(subject)

    start = LoginStart(subject, inherited, activation_of(probe, subject))
    login = trace_login(*start)
    if login.trouble:
        return View()
    limits = login.limits
    if is_another_user:
        limits = as_after_pam(limits, subject)
    actual = Setting(login.environment, limits, umask=login.umask)
    runner = _Runner(request.command, probe, subject, actual)
    refusals: list[Refusal] = []

    def passes(setting: Setting) -> bool:
        try:
            with with_empty_directories(setting) as trial:
                run = runner.run(trial)
        except OSError:  # A trial that cannot be set up proves nothing.
            return False
        refusal = refusal_in(run.last_words, run.files, setting.limits)
        # The command may have set itself a lower limit, so the sizes must bear this one out.
        if refusal and run.has_failed and outgrow(run.files, refusal.limit, setting.limits):
            refusals.append(refusal)
        has_left_the_gpu = request.needs_gpu and not run.libraries
        return run.ending == "ok" and not has_left_the_gpu

    seconds = LONGEST_BISECTION * probe.deadline
    experiment = investigate(
        COMMAND,
        passes,
        actual,
        start,
        may_need_variables=request.may_need_variables,
        progress=_announce,
        seconds=seconds,
    )
    experiment = with_refusal(experiment, next(iter(refusals), None))
    return with_sources(View(), experiment, start)


def _announce(number: int, most: int) -> None:
    say(f"Running the command with other settings: run {number} of at most {most}")


class _Runner:
    """Where and as whom a command runs is settled once, so that its runs differ only in their setting."""

    def __init__(self, command: tuple[str, ...], probe: Probe, subject: Account, actual: Setting) -> None:
        self._command = command
        self._deadline = probe.deadline
        self._directory = _first_to_enter(probe.folder, subject.home)
        self._account = subject
        self._remark = ""
        exposed = exposed_source(command, actual.environment, self._directory) if subject.uid == 0 else None
        if exposed:
            self._account = stand_in_for(exposed)
            self._remark = f" (run as {self._account.name}: root runs nothing under {exposed})"

    def run(self, setting: Setting) -> ProgramRun:
        environment = {**setting.environment, "PWD": self._directory}
        # A worker or a server in a session of its own would hold the GPU, or answer, in the next run.
        with leaving_nothing():
            run = observe(
                self._command,
                environment,
                self._deadline,
                cwd=self._directory,
                account=self._account,
                prepare=setting.enter,
                patience=PATIENCE * self._deadline,
            )
        return replace(run, summary=run.summary + self._remark)


def _first_to_enter(*directories: str | None) -> str:
    for directory in directories:
        if directory and os.access(directory, os.X_OK):
            return directory
    return "/"
