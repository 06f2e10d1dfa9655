"""From dpkg's status file: which dependencies a driver meets, and which a bundle of driver and toolkit has."""

from __future__ import annotations

import re
from collections import defaultdict

from gpufix.model.packages import Need, component_of, is_bundle
from gpufix.onhost.packages.apt_files import status_records

_RELATION = re.compile(r"\s*([^\s:(]+)[^(]*(?:\(\s*([<>=]+)\s*([^\s)]+))?")


def driver_needs(status: str) -> tuple[Need, ...]:
    records, native = status_records(status, "Provides", "Depends", "Pre-Depends")
    installed = [
        record
        for record in records
        if record.get("Architecture") in (native, "all")
        and not record.get("Status", "not-installed").endswith(("not-installed", "config-files"))
    ]
    # Each name, with the packages that answer to it and at which version.
    providers: dict[str, dict[str, str]] = defaultdict(dict)
    for record in installed:
        providers[record["Package"]][record["Package"]] = record["Version"]
        for name, _, version in _relations(record.get("Provides", ""), ","):
            providers[name][record["Package"]] = version
    leavers = {x["Package"] for x in installed if component_of(x["Package"], x["Version"]) == "driver"}
    leavers.update(filter(is_bundle, providers))
    needs = (
        _need(record["Package"], clause, providers)
        for record in installed
        for clause in f"{record.get('Pre-Depends', '')},{record.get('Depends', '')}".split(",")
    )
    return tuple(need for need in needs if need and (is_bundle(need.package) or leavers.intersection(need.met_by)))


def _relations(text: str, separator: str) -> list[tuple[str, str, str]]:
    matches = (_RELATION.match(part) for part in text.split(separator))
    return [(match[1], match[2] or "", match[3] or "") for match in matches if match]


def _need(package: str, clause: str, providers: dict[str, dict[str, str]]) -> Need | None:
    # A provider without a version does not meet a dependency that has one.
    found = [
        (provider, f"{name} (= {version})" if version else name)
        for name, bound, _ in _relations(clause, "|")
        for provider, version in providers.get(name, {}).items()
        if version or not bound
    ]
    return Need(package, tuple(dict.fromkeys(provider for provider, _ in found)), found[0][1]) if found else None
