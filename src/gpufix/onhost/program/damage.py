"""Libraries that are cut short, or are not what their wheel or package recorded."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
import re
from functools import lru_cache
from typing import Iterable, NamedTuple

from gpufix.model.distribution import Distribution, name_in
from gpufix.model.program import Damage, DamagedFile
from gpufix.onhost.probes.distributions import size_of
from gpufix.onhost.probes.files import system_packages
from gpufix.onhost.probes.soundness import is_unloadable
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.reading import list_folder, mapped, read_text, real_path

_DPKG = "/var/lib/dpkg"
_IN_A_WHEEL = re.compile(r"""(?<![^\s"'(=])/[^"'(:,\n]{0,300}?/(?:site|dist)-packages/[\w./+-]+""")
_MOST_HASHED = 4 << 30  # bytes, which take some seconds
_RPM_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}  # by the length of the digest


class _Record(NamedTuple):
    size: int | None = None
    algorithm: str = ""
    digest: str = ""  # in hexadecimal
    wheel: Distribution | None = None
    site: str | None = None
    package: str | None = None


def damaged_among(paths: Iterable[str]) -> list[DamagedFile]:
    """The last are read first, since a crash is likeliest to be over what was loaded last."""
    files = list(dict.fromkeys(map(real_path, paths)))[::-1]
    unloadable = list(filter(is_unloadable, files))
    suspects = unloadable or files
    packages = system_packages([path for path in suspects if _site_of(path) is None])
    budget = _MOST_HASHED
    damaged = []
    for path in suspects:
        size = size_of(path) or 0
        records = _wheel_records(path) or _package_records(path, packages.get(path))
        record = records[0] if records else _Record(package=packages.get(path))
        owner = (record.size, record.wheel, record.site, record.package)
        same_size = [each for each in records if each.size in (None, size)]  # Two wheels may hold one path.
        if unloadable:
            damaged.append(DamagedFile(path, "unloadable", size, *owner))
        elif records and not same_size:
            damaged.append(DamagedFile(path, "size", size, *owner))
        elif records and size <= budget:
            budget -= size
            if not any(_has_digest(path, each) for each in same_size):
                damaged.append(DamagedFile(path, "content", size, *owner))
    return damaged


def with_its_owner(path: str, damage: Damage) -> DamagedFile:
    size = size_of(path) or 0
    for record in _wheel_records(path):
        return DamagedFile(path, damage, size, record.size, record.wheel, record.site)
    return DamagedFile(path, damage, size, package=system_packages([path]).get(path))


def last_named_if_damaged(last_words: str) -> list[DamagedFile]:
    """A wheel's module, tool or data file. One that is longer than its record was edited, as people do to debug."""
    named = _IN_A_WHEEL.findall(last_words)
    if not named:
        return []
    path = real_path(named[-1].rstrip("."))
    size = size_of(path)
    records = _wheel_records(path)
    if size is None or not records or any(size >= (record.size or 0) for record in records):
        return []
    record = records[0]
    return [DamagedFile(path, "size", size, record.size, record.wheel, record.site, is_last_named=True)]


def _has_digest(path: str, record: _Record) -> bool:
    """Also where that cannot be told."""
    try:
        with mapped(path) as data:
            return hashlib.new(record.algorithm, data).hexdigest() == record.digest
    except (OSError, ValueError):
        return True


def _site_of(path: str) -> str | None:
    found = re.match(r"(.*/(?:site|dist)-packages)/", path)
    return found[1] if found else None


def _wheel_records(path: str) -> list[_Record]:
    site = _site_of(path)
    name = os.path.basename(path)
    kind = ".so" if ".so" in name else name
    return _records_in(site, kind).get(path, []) if site else []


@lru_cache(maxsize=None)
def _records_in(site: str, kind: str) -> dict[str, list[_Record]]:
    """Of the files that have `kind` in their names."""
    records: dict[str, list[_Record]] = {}
    for entry in list_folder(site):
        named = re.fullmatch(r"([^-]+)-([^-]+)\.dist-info", entry)
        installer = read_text(f"{site}/{entry}/INSTALLER").strip()
        # conda and the distributions change a library after its RECORD was written.
        if named is None or installer not in ("pip", "uv"):
            continue
        wheel = Distribution(name_in(named[1]), named[2], installer)
        lines = [line for line in read_text(f"{site}/{entry}/RECORD").splitlines() if kind in line]
        for row in map(_fields, lines):
            if len(row) == 3 and row[2].isdecimal():
                algorithm, digest = _decoded(row[1])
                record = _Record(int(row[2]), algorithm, digest, wheel, site)
                records.setdefault(os.path.join(site, row[0]), []).append(record)
    return records


def _fields(line: str) -> list[str]:
    """Whatever damaged a library may have garbled its record too."""
    try:
        return next(csv.reader([line]))
    except csv.Error:
        return []


def _decoded(recorded: str) -> tuple[str, str]:
    algorithm, _, digest = recorded.partition("=")
    try:
        return algorithm, base64.urlsafe_b64decode(f"{digest}==").hex()
    except ValueError:
        return "", ""


def _package_records(path: str, package: str | None) -> list[_Record]:
    if package is None:
        return []
    # Package databases may still record /usr/lib/x as /lib/x.
    spellings = (path, re.sub(r"^/usr(?=/lib)", "", path))
    if set(spellings) & set(read_text(f"{_DPKG}/diversions").splitlines()):
        return []
    records = _records_of(package)
    return [records[spelling] for spelling in spellings if spelling in records]


@lru_cache(maxsize=None)
def _records_of(package: str) -> dict[str, _Record]:
    records = {}
    for name in _dpkg_digest_lists():
        if re.split(r":|\.md5sums$", name)[0] == package:
            for line in read_text(f"{_DPKG}/info/{name}").splitlines():
                digest, _, path = line.partition("  ")
                records[f"/{path}"] = _Record(None, "md5", digest, package=package)
    rpm = find_tool("rpm")
    if rpm and not _dpkg_digest_lists():
        listing = run([rpm, "-q", "--qf", "[%{FILESIZES} %{FILEDIGESTS} %{FILENAMES}\n]", package]).out
        for size, digest, path in re.findall(r"^(\d+) (\w+) (/.*)$", listing, re.MULTILINE):
            records[path] = _Record(int(size), _RPM_ALGORITHMS.get(len(digest), ""), digest, package=package)
    return records


@lru_cache(maxsize=None)
def _dpkg_digest_lists() -> list[str]:
    return [name for name in list_folder(f"{_DPKG}/info") if name.endswith(".md5sums")]
