"""Installed Python distributions, read from their .dist-info directories."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Iterable, Mapping, NamedTuple

from gpufix.model.distribution import Distribution, name_in
from gpufix.onhost.reading import list_folder, read_text

_INFO = re.compile(r"(.+?)-(\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info$")
_RELATED = re.compile(
    r"nvidia-.+|torch(vision|audio)?|jax(lib|-cuda\d+-.+)?|tensorflow(-cpu|-gpu)?|tf-nightly(-cpu)?"
    r"|onnxruntime(-gpu)?|cupy.*|numba(-cuda)?|cuda-(bindings|python)"
)
# A RECORD can have ten thousand lines, so the search starts from the rare ending and not from each line's start.
_LIBRARY_RECORD = re.compile(r"(\.so(?:\.\d+)*),[^,\n]*,(\d*)\r?$", re.MULTILINE)
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)(?:\[.*?\])?([^;\n]*)(.*)", re.MULTILINE)


class Installed(NamedTuple):
    distribution: Distribution
    site: str
    info: str

    def required(self, name_pattern: str) -> str | None:
        """The lowest release that it accepts of a requirement, an optional one included."""
        head = read_text(f"{self.info}/METADATA").partition("\n\n")[0]
        found = re.search(rf"^Requires-Dist: {name_pattern}[^;\n]*?[=>~]= ?(\d[\d.]*)", head, re.MULTILINE)
        return found.group(1) if found else None

    def requirements(self) -> dict[str, str]:
        """The releases that it accepts of each distribution that it needs without an extra."""
        head = read_text(f"{self.info}/METADATA").partition("\n\n")[0]
        accepted = {}
        for name, releases, marker in _REQUIREMENT.findall(head):
            if "extra" not in marker:
                accepted[name_in(name)] = re.sub(r"[()\s]", "", releases)
        return accepted

    def libraries(self) -> Mapping[str, int | None]:
        """The paths of its shared libraries, with the sizes that they should have."""
        return _recorded_libraries(self.site, self.info)


@lru_cache(maxsize=None)
def _recorded_libraries(site: str, info: str) -> Mapping[str, int | None]:
    """Read once, since several probes ask."""
    records = read_text(f"{info}/RECORD")
    sizes = {}
    for found in _LIBRARY_RECORD.finditer(records):
        line_start = records.rfind("\n", 0, found.start()) + 1
        path = os.path.join(site, records[line_start : found.end(1)])
        size = found.group(2)
        sizes[path] = int(size) if size else None
    return sizes


def related_among(installed: dict[str, Installed]) -> dict[str, Installed]:
    """The frameworks that have readers of their own, their companions, and NVIDIA's wheels."""
    return {name: each for name, each in installed.items() if _RELATED.fullmatch(name)}


def installed_in(path: Iterable[str]) -> dict[str, Installed]:
    """By name. The first on the path wins, as it does for an import."""
    found: dict[str, Installed] = {}
    for site in path:
        for entry in list_folder(site):
            match = _INFO.match(entry)
            if not match:
                continue
            spelling, version = match.groups()
            name = name_in(spelling)
            info = os.path.join(site, entry)
            distribution = Distribution(name, version, _installer(site, info))
            found.setdefault(name, Installed(distribution, site, info))
    return found


def _installer(site: str, info: str) -> str:
    declared = read_text(f"{info}/INSTALLER").strip()
    if declared in ("uv", "conda"):
        return declared
    if not declared and os.path.isdir(f"{site}/../../../conda-meta"):
        return "conda"
    return "pip"


def size_of(path: str) -> int | None:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return None
