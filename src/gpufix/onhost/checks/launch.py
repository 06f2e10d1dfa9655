"""Runs one check in a child process with a deadline, since checks crash and hang."""

from __future__ import annotations

import contextlib
import os
import sys
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterator, Mapping, NamedTuple

from gpufix.model.view import CheckResult, Device
from gpufix.onhost import boot
from gpufix.onhost.accounts import Account, stand_in_for
from gpufix.onhost.experiments.limits import limits_of
from gpufix.onhost.experiments.setting import Setting
from gpufix.onhost.process import Finished, run

_PACKAGE = "gpufix.onhost.checks"
_HELPERS = {
    "cudnn": ("cudnn_graph", "cudnn_library"),
    "nvrtc": ("cuda",),
    "nvcc": ("cuda",),
    "python": ("cuda", "bindings"),
    "memory": ("bindings",),
    "bandwidth": ("bindings", "memory"),
    "peer": ("bindings", "memory", "bandwidth"),
}
_NEED_SCRATCH = ("compile", "nvcc", "opencl", "python")
_NO_CACHES = {"CUDA_CACHE_DISABLE": "1", "OPTIX_CACHE_MAXSIZE": "0", "HOME": "/nonexistent", "LC_ALL": "C"}
_WITH_PACKAGES = ("-B", "-X", "utf8", "-")


@dataclass(frozen=True)
class Job:
    """One check of one subject, in one environment."""

    check: str
    subject: str = ""  # the library or program under test
    env: Mapping[str, str] = field(default_factory=dict)
    exposed: str | None = None  # a place that root must not load from
    first_only: bool = False
    skip: str | None = None
    identity: tuple[str | None, ...] = ()  # jobs that agree in this would give the same result
    interpreter: str | None = None  # the Python that has the packages which it needs
    title: str = ""  # what each of its results opens with
    preload: tuple[str, ...] = ()  # a program's libraries; the results then belong to that program
    is_optional: bool = False  # nobody asked for it, so it has no result where it finds nothing to run on
    is_alone: bool = False  # it measures, so nothing else may run meanwhile
    setting: Setting | None = None  # the user's limits, and the variables that `env` leaves out


class Answer(NamedTuple):
    results: list[CheckResult]
    cuda_version: str | None = None
    devices: tuple[Device, ...] = ()


def run_job(job: Job, deadline: float) -> Answer:
    if job.skip:
        return Answer([CheckResult(job.check, "skipped", detail=job.skip)])
    account = None
    if job.exposed:
        account = stand_in_for(job.exposed)
    others = _other_variables(job)
    with _scratch(job, account) as scratch:
        results, facts = _on_every_device(job, {**others, **job.env, **scratch}, account, deadline)
    results = [_without_secrets(result, others) for result in results]
    if account:
        note = f" (run as {account.name}: root loads nothing under {job.exposed})"
        results = [replace(result, detail=result.detail + note) for result in results]
    if job.is_optional:
        results = [result for result in results if result.device and result.result != "skipped"]
    if job.title:
        results = [_of_framework(result, job, facts) for result in results]
    devices = tuple(Device(**gpu) for gpu in facts.get("gpus", ()))
    return Answer(results, facts.get("cuda_version"), devices)


def _other_variables(job: Job) -> dict[str, str]:
    if job.setting is None or job.exposed:
        return {}  # Whoever stands in for root must not learn root's secrets.
    return {name: value for name, value in job.setting.environment.items() if name not in _NO_CACHES}


def _without_secrets(result: CheckResult, environment: Mapping[str, str]) -> CheckResult:
    """A library that refuses a value often quotes it."""
    if result.result == "passed":
        return result
    from gpufix.onhost.experiments.secrets import redacted

    return replace(result, detail=redacted(result.detail, environment))


def _preparation(setting: Setting | None) -> Callable[[], None] | None:
    """None where the child would inherit the right limits anyway, since it then starts sooner."""
    if setting is None:
        return None
    if setting.limits in ({}, limits_of()) and not setting.has_larger_shm:
        return None
    return setting.enter


def _on_every_device(
    job: Job, env: Mapping[str, str], account: Account | None, deadline: float
) -> tuple[list[CheckResult], dict[str, Any]]:
    """The results, and whatever else the children said. A crash costs only its own device."""
    results: list[CheckResult] = []
    facts: dict[str, Any] = {}
    while True:
        order = {
            "check": job.check,
            "subject": job.subject,
            "from": len(results),
            "first_only": job.first_only,
            "preload": job.preload,
        }
        finished = run_child("child", order, env, account, deadline, job.check, job.interpreter, job.setting)
        latest: dict[str, Any] = {}
        for message in boot.received(finished.out):
            latest.update(message)
            if "result" in message:
                results.append(CheckResult(job.check, **message["result"]))
        facts.update(latest)
        if "done" in latest:
            return results, facts
        ended_within_a_device = latest.get("index") == len(results)
        results.append(_cut_short(job, finished, latest, deadline))
        if not ended_within_a_device or not latest.get("more"):
            return results, facts


def _of_framework(result: CheckResult, job: Job, facts: dict[str, Any]) -> CheckResult:
    detail = f"{job.title}: {result.detail}"
    raised_in = None
    if result.result == "failed":
        raised_in = facts.get("raised_in")
    if raised_in:
        detail += f" (raised in {raised_in}, not by CUDA)"
    libraries = tuple(facts.get("libraries", ()))
    return replace(result, detail=detail, framework=job.subject, libraries=libraries, raised_in=raised_in)


def _cut_short(job: Job, finished: Finished, latest: dict[str, Any], deadline: float) -> CheckResult:
    detail = finished.ending(deadline)
    last_line = finished.err.strip().rpartition("\n")[2]
    if last_line and job.setting:
        from gpufix.onhost.experiments.secrets import redacted

        last_line = redacted(last_line, job.setting.environment)  # Before it is cut, perhaps within a secret.
    if last_line:
        detail += f": {last_line[:300]}"
    return CheckResult(job.check, "failed", latest.get("device"), detail)


def child_program(entry: str, argument: object, check: str = "") -> str:
    modules = {entry, "child", "driver", check, *_HELPERS.get(check, ())} - {""}
    sources = boot.sources_of([*boot.FOUNDATION, _PACKAGE, *(f"{_PACKAGE}.{module}" for module in modules)])
    return boot.program(sources, f"{_PACKAGE}.{entry}", argument)


def run_child(
    entry: str,
    argument: object,
    env: Mapping[str, str],
    account: Account | None,
    deadline: float,
    check: str = "",
    interpreter: str | None = None,
    setting: Setting | None = None,
) -> Finished:
    command = [sys.executable, *boot.PYTHON_OPTIONS]
    if interpreter:
        command = [interpreter, *_WITH_PACKAGES]
    return run(
        command,
        env={**_NO_CACHES, **env},
        stdin=child_program(entry, argument, check),
        deadline=deadline,
        account=account,
        until=f'{boot.FRAME}{{"done": true}}'.encode(),
        heartbeat=boot.FRAME.encode(),
        prepare=_preparation(setting),
    )


def _can_hold_programs(place: str) -> bool:
    if not os.access(place, os.W_OK):
        return False
    unfit = os.ST_NOEXEC | os.ST_RDONLY
    return not os.statvfs(place).f_flag & unfit


@contextlib.contextmanager
def _scratch(job: Job, account: Account | None) -> Iterator[dict[str, str]]:
    """A private directory for compilers and their caches, on a file system that lets its programs run."""
    places = [place for place in ("/tmp", "/var/tmp", "/dev/shm") if _can_hold_programs(place)]
    if job.check not in _NEED_SCRATCH or not places:
        yield {}
        return
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="gpufix-", dir=places[0])
    try:
        if account:
            os.chown(folder, account.uid, account.gid)
        yield {"HOME": folder, "TMPDIR": folder}
    finally:
        shutil.rmtree(folder, ignore_errors=True)
