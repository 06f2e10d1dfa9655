"""What apt's lists declare about a version, and what the site's pins say of it."""

from __future__ import annotations

import fnmatch
import os
import re
from typing import Callable, Dict, Iterable, Iterator, NamedTuple, Sequence

from gpufix.model.packages import upstream
from gpufix.model.transactions import Pin, Want
from gpufix.onhost.packages.apt_files import is_transitional, status_records
from gpufix.onhost.reading import list_folder, read_text

PREFERENCES = "/etc/apt/preferences"
_PREFERENCES_DIRECTORY = "/etc/apt/preferences.d"
_READ_BY_APT = re.compile(r"[\w-]+|[\w.-]+\.pref")
_NAMES_PACKAGES = re.compile(r"^Package:.*(nv|cud)", re.MULTILINE | re.IGNORECASE)
_PINNED = re.compile(r"^\s+(\S+) -> (\S+) with priority (-?\d+)", re.MULTILINE)
_FLOOR = re.compile(r"(?:^|,)\s*(\S+) \(>?= ([^)]+)\)")
# In what `apt-cache policy` prints: a package, one of its versions, and a list that has that version.
_PACKAGE_LINE = re.compile(r"(\S+):")
_VERSION_LINE = re.compile(r" (?:\*\*\*|   ) (\S+) -?\d+.*")
_LIST_LINE = re.compile(r" {7,}-?\d+ (.* Packages)")
_USUAL_PRIORITY = 500

AptCache = Callable[..., str]  # runs apt-cache with these arguments, and gives its output


class SitePin(NamedTuple):
    priority: int
    file: str


SitePins = Dict[str, Dict[str, SitePin]]  # by package and version


def versions_on_offer(apt_cache: AptCache, names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Name, version and list. `madison` tells the same, but takes twice as long and reads the source lists too."""
    name = version = ""
    for line in apt_cache(*_pins_of(os.devnull), "policy", *names).splitlines():
        if found := _PACKAGE_LINE.fullmatch(line):
            name = found[1]
        elif found := _VERSION_LINE.fullmatch(line):
            version = found[1]
        elif name and (found := _LIST_LINE.fullmatch(line)):
            yield name, version, found[1]


def _pins_of(file: str) -> list[str]:
    """Options that make apt read no other pins."""
    return ["-o", f"Dir::Etc::Preferences={file}", "-o", f"Dir::Etc::PreferencesParts={os.devnull}"]


def _records(apt_cache: AptCache, names: Iterable[str]) -> list[dict[str, str]]:
    """One for each version of these packages."""
    records, _ = status_records(apt_cache("show", *sorted(names)), "Depends")
    return [record for record in records if "Package" in record and "Version" in record]


def transitional_versions(apt_cache: AptCache, names: Sequence[str]) -> set[tuple[str, str]]:
    if not names:
        return set()
    found = set()
    for record in _records(apt_cache, names):
        if is_transitional(record["Package"], record.get("Depends", "")):
            found.add((record["Package"], record["Version"]))
    return found


def declared_versions(apt_cache: AptCache, wants: Sequence[Want], pin: Pin) -> dict[str, str]:
    """The parts that the wanted packages lead to, each at the lowest release that is asked of it."""
    found: dict[str, str] = {}
    floors = {want.name: want.version for want in wants if want.version and fnmatch.fnmatch(want.name, pin.packages)}
    while floors:
        asked: dict[str, str] = {}
        for record in _records(apt_cache, floors):
            name, version = record["Package"], record["Version"]
            if name in found or name not in floors or upstream(version) != upstream(floors[name]):
                continue
            found[name] = version
            asked.update(_FLOOR.findall(record.get("Depends", "")))
        parts = fnmatch.filter(asked, pin.packages)
        floors = {name: asked[name] for name in parts if name not in found}
    return found


def site_pins(apt_cache: AptCache) -> SitePins:
    """The pins that name the stack's packages. apt reads each file alone, so that the answer can name the file."""
    pins: SitePins = {}
    for file in _sites_files():
        for name, version, priority in _PINNED.findall(apt_cache(*_pins_of(file), "policy")):
            # As in apt, the first pin of a version counts.
            pins.setdefault(name, {}).setdefault(version, SitePin(int(priority), file))
    return pins


def _sites_files() -> list[str]:
    files = [PREFERENCES]
    for name in list_folder(_PREFERENCES_DIRECTORY):
        if _READ_BY_APT.fullmatch(name) and not name.startswith("gpufix-"):
            files.append(f"{_PREFERENCES_DIRECTORY}/{name}")
    return [file for file in files if _NAMES_PACKAGES.search(read_text(file))]


def ruled_out_by(pins: SitePins, name: str, version: str) -> str | None:
    """The file that forbids this version, or that raises another above it."""
    versions = pins.get(name, {})
    own = versions.get(version)
    if own and own.priority < 0:
        return own.file
    to_beat = max(own.priority if own else 0, _USUAL_PRIORITY)
    for pin in versions.values():
        if pin.priority > to_beat:
            return pin.file
    return None
