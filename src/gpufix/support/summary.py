"""The report to paste into an issue.

It is built from codes, numbers and the catalogue's own sentences. No path, value or message from the machine goes in,
so there is nothing to scrub.
"""

import re
from collections import Counter
from collections.abc import Iterator

from gpufix import __version__
from gpufix.components.cudnn import CUDNN
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.machine import Platform
from gpufix.model.names import LIBCUDA
from gpufix.model.report import Finding
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CURRENT, CheckResult, View
from gpufix.model.wheels import FRAMEWORKS, Framework
from gpufix.planner.layers import counted, gpu_models
from gpufix.report.markup import prose
from gpufix.support import Examination

MOST_LINES = 40
_MOST_FAILURES = 6
_ROUTES = {
    "LD_PRELOAD": "`LD_PRELOAD`",
    "ld.so.preload": "`ld.so.preload`",
    "LD_LIBRARY_PATH": "`LD_LIBRARY_PATH`",
    "cache": "the loader's cache",
    "default": "a default directory",
}


def summary_of(examination: Examination) -> str:
    report = examination.report
    head = [f"**gpufix {__version__}: {report.status}**", ""]
    head += [f"- {name}: {value}" for name, value in _versions(examination.snapshot) if value]
    head += ["", "**Findings**", ""]
    tail = ["", "**Checks**", "", *_checks(report.checks)]
    findings = list(dict.fromkeys(map(_finding, report.findings))) or ["- There are none."]
    room = MOST_LINES - len(head) - len(tail)
    return "\n".join([*head, *_at_most(room, findings), *tail]) + "\n"


def _at_most(room: int, lines: list[str]) -> list[str]:
    if len(lines) <= room:
        return lines
    shown = lines[: room - 1]
    return [*shown, f"- And {len(lines) - len(shown)} more."]


def _release(text: str | None) -> str:
    """Its leading numbers. What follows them in a private build often names a person, a host or a client."""
    found = re.match(r"\d{1,4}(?:\.\d{1,4}){0,3}", text or "")
    return found[0] if found else "unknown"


def _versions(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    login = snapshot.login
    current = snapshot.live.current if snapshot.live else None
    view = current or login
    yield "System", _system(snapshot.platform)
    yield "GPUs", prose(counted(gpu_models(snapshot, login)) or "none")
    yield "Driver", _driver(snapshot)
    yield "libcuda", _libcuda(login)
    if _libcuda(view) != _libcuda(login):
        yield "libcuda in the calling shell", _libcuda(view)
    yield "Toolkit", _release(view.toolkit.version) if view.toolkit else "none"
    cudnn = CUDNN.found_in_words(snapshot, view)
    yield "cuDNN", ", ".join(re.findall(r"\d+(?:\.\d+)+", cudnn)) or "none"
    if view.python:
        yield "Python", ", ".join([_release(view.python.version), *map(_framework, view.python.frameworks)])


def _system(platform: Platform) -> str:
    distribution = f"{platform.distro} {platform.release}".strip() or "unknown"
    parts = [distribution, platform.arch, f"kernel {_release(platform.kernel)}", platform.runtime or platform.kind]
    return prose(", ".join(filter(None, parts)))


def _driver(snapshot: Snapshot) -> str:
    if not snapshot.driver_version:
        return "none is loaded"
    parts = [_release(snapshot.driver_version)]
    if snapshot.module.flavour:
        parts.append(f"{snapshot.module.flavour} modules")
    if snapshot.boot.secure_boot:
        parts.append("Secure Boot")
    return ", ".join(parts)


def _libcuda(view: View) -> str:
    copy = view.library(LIBCUDA).winner
    if copy is None:
        return "not found"
    if copy.state != "ok":
        what = str(copy.state)
    elif copy.stub:
        what = "a stub"
    elif copy.compat:
        what = f"compat {_release(copy.version)}"
    else:
        what = _release(copy.version)
    return f"{what}, found through {_ROUTES.get(copy.route, 'another route')}"


def _framework(framework: Framework) -> str:
    title = f"{FRAMEWORKS[framework.module]} {_release(framework.distribution.version)}"
    if not framework.has_cuda:
        return f"{title} (CPU only)"
    if framework.cuda:
        return f"{title} (CUDA {_release(framework.cuda)})"
    return title


def _finding(finding: Finding) -> str:
    remarks: list[str] = [finding.severity]
    if finding.framework in FRAMEWORKS:
        remarks.append(FRAMEWORKS[finding.framework])
    if finding.view == CURRENT:
        remarks.append("only in the calling shell")
    if finding.has_steps:
        remarks.append("`gpufix apply` fixes it")
    return f"- `{finding.code}` ({', '.join(remarks)}): {CATALOGUE[finding.code].meaning}"


def _checks(checks: tuple[CheckResult, ...]) -> list[str]:
    failures = Counter(_failure(check) for check in checks if check.result == "failed")
    lines = [_with_times(line, times) for line, times in failures.items()]
    lines = _at_most(_MOST_FAILURES, lines)
    for result in ("skipped", "passed"):
        names = Counter(_name(check) for check in checks if check.result == result)
        if names:
            listed = [_with_times(name, times) for name, times in names.items()]
            lines.append(f"- {result.capitalize()}: {', '.join(listed)}")
    return lines or ["- None ran."]


def _with_times(text: str, times: int) -> str:
    return text if times == 1 else f"{text} ({times} times)"


def _name(check: CheckResult) -> str:
    name = f"`{check.name}`"
    if check.framework in FRAMEWORKS:
        name += f" with {FRAMEWORKS[check.framework]}"
    if check.device_type == "cpu":
        name += " on the CPU"
    if check.view == CURRENT:
        name += " in the calling shell"
    return name


def _failure(check: CheckResult) -> str:
    line = f"- Failed: {_name(check)}"
    if check.cuda_error is not None:
        line += f", with CUDA error {check.cuda_error}"
    return line
