"""What dnf 4 and 5 say of a transaction that they were not allowed to run."""

from __future__ import annotations

import re
from typing import Mapping

from gpufix.model.transactions import PackageChange

_HEADING = re.compile(r"(Installing|Upgrading|Downgrading|Reinstalling|Removing)[a-z /]*:$")
_ROW = re.compile(r" (\S+)\s+(?:x86_64|aarch64|i686|noarch)\s+(\S+)\s")
_OBSOLETED = re.compile(r"\s+replacing\s+(\S+?)(?:\.(?:x86_64|aarch64|noarch))?\s")
_ERROR_IN_SHELL = re.compile(
    r"^(Error: (?!Operation aborted)| ?Problem|No match for argument|All matches were)", re.MULTILINE
)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def plain(version: str) -> str:
    """Without an epoch of zero."""
    if version.startswith("0:"):
        return version[2:]
    return version


def is_refusal(code: int | None, output: str) -> bool:
    """Declining a transaction ends dnf with 1 too. The shell of dnf 4 ends with 0, and goes on after an error."""
    if _ERROR_IN_SHELL.search(output):
        return True
    return code != 0 and "Operation aborted" not in output


def changes_in(output: str, installed: Mapping[str, str]) -> list[PackageChange]:
    """`installed` has each package's present version."""
    changes: list[PackageChange] = []
    verb = None
    for line in output.splitlines():
        if not line.startswith(" "):
            verb = _verb(line)
            continue
        obsoleted = _OBSOLETED.match(line)
        row = _ROW.match(line)
        if obsoleted:
            name = obsoleted[1]
            # dnf 5 says so too of a package's own older version.
            if all(change.name != name for change in changes):
                changes.append(PackageChange(name, installed.get(name), None))
        elif row and verb:
            changes.append(_change(verb, row[1], plain(row[2]), installed))
    return changes


def _verb(line: str) -> str | None:
    heading = _HEADING.match(line)
    if heading is None:
        return None
    return heading[1]


def _change(verb: str, name: str, version: str, installed: Mapping[str, str]) -> PackageChange:
    if verb == "Removing":
        return PackageChange(name, version, None)
    if verb == "Installing":
        return PackageChange(name, None, version)
    return PackageChange(name, installed.get(name), version)


def download_bytes(output: str) -> int:
    return _size(r"(?:Total download size:|Total size:|Need to download)", output)


def disk_bytes(output: str) -> int:
    return _size(r"(?:Installed size:|After this operation,)", output)


def _size(label: str, output: str) -> int:
    match = re.search(rf"{label} (\d+(?:\.\d+)?) ?([kKMG]?)", output)
    if match is None:
        return 0
    number, unit = match.groups()
    return int(float(number) * _UNITS[unit.lower()])
