"""dpkg's status file and apt's source lists, read directly because `plan` cannot wait for apt to start."""

from __future__ import annotations

import glob
import os
import re
from typing import Iterator, NamedTuple

from gpufix.model.packages import Package, Source, branch_in_name
from gpufix.onhost.packages.database import own_holds, whose_hold, without_credentials
from gpufix.onhost.reading import read_text

SOURCE_FOLDER = "/etc/apt/sources.list.d"
_STATUS = "/var/lib/dpkg/status"
_FIELDS = ("Package", "Status", "Architecture", "Version")
_ONE_LINE = re.compile(r"^\s*deb\s+(?:\[([^\]]*)\]\s+)?(\S+)\s+(\S+)([^#\n]*)", re.MULTILINE)
_STANZA_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
# apt refuses to work at all while two entries for one archive differ in any of these.
_MUST_AGREE = (
    "trusted",
    "allow-insecure",
    "allow-weak",
    "allow-downgrade-to-insecure",
    "inrelease-path",
    "check-valid-until",
    "valid-until-min",
    "valid-until-max",
    "check-date",
    "date-max-future",
)
_FALSE = ("no", "false", "without", "off", "disable", "0")  # as apt reads a setting, in any case
_SETTLED = ("installed", "triggers-awaited", "triggers-pending")


class Status(NamedTuple):
    name: str  # as apt spells it
    version: str
    # The three words of dpkg's Status field.
    want: str
    flag: str
    state: str
    depends: str = ""

    @property
    def is_torn(self) -> bool:
        return self.flag == "reinstreq" or self.state == "half-installed"


def status_text() -> str:
    with open(_STATUS, errors="replace") as file:
        return file.read()


def status_records(text: str, *more_fields: str) -> tuple[list[dict[str, str]], str | None]:
    """And the machine's own architecture."""
    names = "|".join(_FIELDS + more_fields)
    field = re.compile(rf"^({names}): (.*)", re.MULTILINE)
    records = [dict(field.findall(stanza)) for stanza in text.split("\n\n")]
    for record in records:
        if record.get("Package") == "dpkg":
            return records, record.get("Architecture")
    return records, None


def statuses() -> Iterator[Status]:
    records, native = status_records(status_text(), "Depends")
    for record in records:
        words = record.get("Status", "").split()
        if "Package" not in record or "Version" not in record or len(words) != 3:
            continue
        name = record["Package"]
        architecture = record.get("Architecture")
        if architecture not in (native, "all"):
            name += f":{architecture}"
        want, flag, state = words
        yield Status(name, record["Version"], want, flag, state, record.get("Depends", ""))


def installed() -> list[Package]:
    ours = own_holds()
    packages = []
    for status in statuses():
        if status.state in ("config-files", "not-installed"):
            continue
        hold = None
        if status.want == "hold":
            hold = whose_hold(status.name, ours)
        is_broken = status.state not in _SETTLED
        packages.append(
            Package(status.name, status.version, is_broken, hold, is_transitional(status.name, status.depends))
        )
    return packages


def is_transitional(name: str, depends: str) -> bool:
    """Whether a package that is named for one driver branch only leads to another."""
    branch = branch_in_name(name) if "nvidia" in name else None
    if branch is None:
        return False
    needed = [clause.split()[0] for clause in depends.split(",") if "nvidia" in clause]
    branches = set(map(branch_in_name, needed)) - {None}
    return bool(branches) and branch not in branches


def sources() -> list[Source]:
    found: list[Source] = []
    for file in ("/etc/apt/sources.list", *sorted(glob.glob(f"{SOURCE_FOLDER}/*.list"))):
        found += _one_line_sources(file)
    for file in sorted(glob.glob(f"{SOURCE_FOLDER}/*.sources")):
        found += _deb822_sources(file)
    return found


def _one_line_sources(file: str) -> Iterator[Source]:
    for options, url, suite, components in _ONE_LINE.findall(read_text(file)):
        fields = dict(re.findall(r"([\w-]+)=(\S+)", options))
        fields["components"] = components
        yield _source(file, url, suite, fields)


def _deb822_sources(file: str) -> Iterator[Source]:
    for stanza in re.split(r"\n\s*\n", read_text(file)):
        fields = {name.lower(): value.strip() for name, value in _STANZA_FIELD.findall(stanza)}
        types = fields.get("types", "").split()
        if "deb" not in types or fields.get("enabled", "").lower() in _FALSE:
            continue
        for url in fields.get("uris", "").split():
            for suite in fields.get("suites", "").split():
                yield _source(file, url, suite, fields)


def _source(file: str, url: str, suite: str, fields: dict[str, str]) -> Source:
    settings = [f"{name.title()}: {fields[name]}" for name in _MUST_AGREE if name in fields]
    key = fields.get("signed-by", "")
    if "-----BEGIN" in key:
        settings.append(f"Signed-By:\n {key}")
        key = ""
    is_one_path = key.startswith("/") and "," not in key
    return Source(
        file=file,
        url=without_credentials(url),
        suite=suite,
        components=tuple(fields.get("components", "").split()),
        signed_by=key or None,
        key_missing=is_one_path and not os.path.isfile(key),
        settings=tuple(settings),
    )
