"""dnf has no pins, and meets `>=` with the newest version. So each pinned dependency is named with its version."""

from __future__ import annotations

import fnmatch
import re
from typing import NamedTuple, Sequence

from gpufix.model.names import version_key
from gpufix.model.packages import upstream
from gpufix.model.transactions import Pin, Want
from gpufix.onhost.packages.dnf_output import plain

QUERY_FORMAT = "@%{name} %{epoch}:%{version}-%{release}\n%{requires}\n"
_REQUIREMENT = re.compile(r"([\w.+-]+)(?:\([\w-]+\))?(?: (>?=) (\S+))?")


class Requirement(NamedTuple):
    name: str
    floor: str | None  # the version that its = or >= names


def requirements_in(output: str) -> dict[Want, list[Requirement]]:
    """Of each package that a query in QUERY_FORMAT lists."""
    found: dict[Want, list[Requirement]] = {}
    current: list[Requirement] = []
    for line in output.splitlines():
        if line.startswith("@"):
            name, version = line[1:].split()
            current = found.setdefault(Want(name, plain(version)), [])
            continue
        requirement = _REQUIREMENT.fullmatch(line.strip())
        if requirement:
            current.append(Requirement(requirement[1], requirement[3]))
    return found


def pinned_dependencies(
    wants: Sequence[Want], pins: Sequence[Pin], offered: dict[Want, list[Requirement]]
) -> list[Want]:
    """What `wants` require, directly or not, at the versions that `pins` ask for."""
    chosen = {want.name: want for want in wants}
    waiting = list(wants)
    while waiting:
        for requirement in offered.get(waiting.pop(0), []):
            if requirement.name in chosen:
                continue
            dependency = _pinned(requirement, pins, offered)
            if dependency:
                chosen[dependency.name] = dependency
                waiting.append(dependency)
    return [want for want in chosen.values() if want not in wants]


def _pinned(requirement: Requirement, pins: Sequence[Pin], offered: dict[Want, list[Requirement]]) -> Want | None:
    for pin in pins:
        if not any(fnmatch.fnmatchcase(requirement.name, pattern) for pattern in pin.packages.split()):
            continue
        version = requirement.floor if pin.as_declared else pin.version
        if version is None:
            continue
        builds = [want for want in offered if want.name == requirement.name]
        fitting = [want for want in builds if upstream(want.version or "") == upstream(version)]
        if fitting:
            return max(fitting, key=lambda want: version_key(want.version or ""))
    return None
