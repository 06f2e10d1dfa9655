"""What apt-get says that it is about to do.

It says so in a third of the time that --simulate takes, which goes on to put the work in order and gives no sizes.
"""

from __future__ import annotations

import re
from typing import Mapping

from gpufix.model.transactions import PackageChange, Preview

# The settings undo a site's own, which could hide the lists or reword them.
ONLY_SAY = (
    "--print-uris",
    "--verbose-versions",
    "--show-upgraded",
    "--quiet=1",
    *("-o", "APT::Output-Version=0"),
    *("-o", "Debug::NoLocking=true"),
)

_LIST = re.compile(
    r"^The following (?:NEW )?packages will be (installed|upgraded|DOWNGRADED|REMOVED):((?:\n   .*)+)", re.MULTILINE
)
_PACKAGE = re.compile(r"^   ([^\s*]+)\*?(?: \((?:\S+ => )?(\S+)\))?$", re.MULTILINE)  # A star marks a purge.
_TOTALS = re.compile(
    r"^(\d+) upgraded, (\d+) newly installed, (?:\d+ reinstalled, )?(?:(\d+) downgraded, )?(\d+) to remove",
    re.MULTILINE,
)
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}


def preview_in(output: str, installed: Mapping[str, str]) -> Preview:
    """The old versions come from `installed`, since apt 2 lists a removed package with its newest version."""
    changes = {}
    for verb, lines in _LIST.findall(output):
        for name, version in _PACKAGE.findall(lines):
            new = None if verb == "REMOVED" else version
            changes[name] = PackageChange(name, installed.get(name), new)
    if len(changes) != _total(output):
        return Preview(error="apt-get's lists of packages do not add up to its totals, so gpufix cannot read them")
    return Preview(
        changes=tuple(changes[name] for name in sorted(changes)),
        download_bytes=_download_bytes(output),
        disk_bytes=_disk_bytes(output),
    )


def _total(output: str) -> int | None:
    totals = _TOTALS.search(output)
    if totals is None:
        return None
    return sum(map(int, totals.groups(default="0")))


def _download_bytes(output: str) -> int:
    sizes = re.findall(r"^'\S+' \S+ (\d+)", output, re.MULTILINE)
    return sum(map(int, sizes))


def _disk_bytes(output: str) -> int:
    match = re.search(r"(\d[\d,]*(?:\.\d+)?) ([kMG]?)B of additional disk space", output)
    if match is None:
        return 0
    number = float(match[1].replace(",", ""))
    return int(number * _UNITS[match[2]])
