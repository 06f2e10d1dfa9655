"""dpkg's status file and apt's source lists, read directly because `plan` cannot wait for apt to start."""

from __future__ import annotations

import glob
import os
import re
from typing import Iterator

from gpufix.model.packages import Package, Source
from gpufix.onhost.packages.manager import own_holds, whose_hold, without_credentials
from gpufix.onhost.reading import read_text

SOURCE_FOLDER = "/etc/apt/sources.list.d"
_STATUS = "/var/lib/dpkg/status"
_FIELDS = ("Package", "Status", "Architecture", "Version")
_ONE_LINE = re.compile(r"^\s*deb\s+(?:\[([^\]]*)\]\s+)?(\S+)\s+(\S+)([^#\n]*)", re.MULTILINE)
_STANZA_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
# apt refuses to work at all while two entries for one archive differ in any of these.
_MUST_AGREE = (
    *("trusted", "allow-insecure", "allow-weak", "allow-downgrade-to-insecure", "inrelease-path"),
    *("check-valid-until", "valid-until-min", "valid-until-max", "check-date", "date-max-future"),
)
_SETTLED = ("installed", "triggers-awaited", "triggers-pending")


def status_text() -> str:
    with open(_STATUS, errors="replace") as file:
        return file.read()


def status_records(text: str, *more_fields: str) -> tuple[list[dict[str, str]], str | None]:
    """And the machine's own architecture."""
    field = re.compile(rf"^({'|'.join((*_FIELDS, *more_fields))}): (.*)", re.MULTILINE)
    records = [dict(field.findall(stanza)) for stanza in text.split("\n\n")]
    return records, next((record.get("Architecture") for record in records if record.get("Package") == "dpkg"), None)


def statuses() -> Iterator[tuple[str, str, list[str]]]:
    """Each package's name as apt spells it, its version, and the three words of its status."""
    records, native = status_records(status_text())
    for record in records:
        if not ({"Package", "Version"} <= record.keys() and len(record.get("Status", "").split()) == 3):
            continue
        is_foreign = record.get("Architecture") not in (native, "all")
        name = record["Package"] + (f":{record.get('Architecture')}" if is_foreign else "")
        yield name, record["Version"], record["Status"].split()


def installed() -> list[Package]:
    ours = own_holds()
    return [
        Package(name, version, state not in _SETTLED, whose_hold(name, ours) if want == "hold" else None)
        for name, version, (want, _, state) in statuses()
        if state not in ("config-files", "not-installed")
    ]


def sources() -> list[Source]:
    found = []
    for file in ("/etc/apt/sources.list", *sorted(glob.glob(f"{SOURCE_FOLDER}/*.list"))):
        for options, url, suite, components in _ONE_LINE.findall(read_text(file)):
            fields = dict(re.findall(r"([\w-]+)=(\S+)", options), components=components)
            found.append(_source(file, url, suite, fields))
    for file in sorted(glob.glob(f"{SOURCE_FOLDER}/*.sources")):
        for stanza in re.split(r"\n\s*\n", read_text(file)):
            fields = {key.lower(): value.strip() for key, value in _STANZA_FIELD.findall(stanza)}
            if "deb" in fields.get("types", "").split() and fields.get("enabled") != "no":
                found += [
                    _source(file, url, suite, fields)
                    for url in fields.get("uris", "").split()
                    for suite in fields.get("suites", "").split()
                ]
    return found


def _source(file: str, url: str, suite: str, fields: dict[str, str]) -> Source:
    key = fields.get("signed-by") or None
    settings = [f"{name.title()}: {fields[name]}" for name in _MUST_AGREE if name in fields]
    if key and "-----BEGIN" in key:
        key, settings = None, [*settings, f"Signed-By:\n {key}"]
    is_missing = bool(key and key.startswith("/") and "," not in key and not os.path.isfile(key))
    components = tuple(fields.get("components", "").split())
    return Source(file, without_credentials(url), suite, components, key, is_missing, tuple(settings))
