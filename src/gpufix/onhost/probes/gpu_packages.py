"""What the packages of a Python environment have to do with the GPU, as one shell would have them."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import NamedTuple

from gpufix.model.distribution import Distribution
from gpufix.model.python import Python
from gpufix.model.view import Rival
from gpufix.model.wheels import Gap, Overlap
from gpufix.onhost.probes.distributions import Installed, related_among, size_of
from gpufix.onhost.probes.frameworks import frameworks_in, with_unreached
from gpufix.onhost.probes.interpreter import code_places
from gpufix.onhost.probes.rivals import rivals_of
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.probes.wheels import Search, has_opencl_vendor, wheels_in
from gpufix.onhost.reading import list_folder


def with_gpu_packages(
    python: Python, everything: dict[str, Installed], shell: Shell
) -> tuple[Python, tuple[Rival, ...]]:
    installed = related_among(everything)
    owners, overlaps, gaps = contents_of(installed)
    if "torch" in installed:  # Some builds bring the libraries themselves.
        torch = installed["torch"]
        directory = f"{torch.site}/torch/lib"
        bundled = {f"{directory}/{name}": torch.distribution for name in list_folder(directory)}
        owners = {**bundled, **owners}
    supplied = {os.path.basename(path): path for path in owners}
    library_names = set(supplied)
    search = Search(shell.loader, (), supplied)
    if os.path.isdir(f"{python.prefix}/conda-meta"):
        search = search._replace(directories=(f"{python.prefix}/lib",))
        library_names.update(list_folder(f"{python.prefix}/lib"))
    frameworks = tuple(with_unreached(each, search) for each in frameworks_in(installed, library_names))
    related = tuple(each.distribution for each in installed.values())
    python = replace(python, frameworks=frameworks, related=related, overlaps=overlaps, gaps=gaps)
    wheels = wheels_in(everything, search)
    has_vendor = has_opencl_vendor(wheels, shell.variables, python.prefix)
    python = replace(python, wheels=wheels, has_opencl_vendor=has_vendor)
    account = shell.account(code_places(python, shell))
    return python, rivals_of(frameworks, owners, shell.loader, account)


class Contents(NamedTuple):
    owners: dict[str, Distribution]  # of each library that is there
    overlaps: tuple[Overlap, ...]
    gaps: tuple[Gap, ...]


def contents_of(installed: dict[str, Installed]) -> Contents:
    """What the wheels that can overwrite each other have left on disk."""
    owners: dict[str, Distribution] = {}
    overlaps: dict[tuple[Distribution, ...], Overlap] = {}
    gaps: dict[Distribution, Gap] = {}
    for path, sizes in _claims(installed).items():
        wheels = tuple(sizes)
        size = size_of(path)
        if size is None:
            for wheel in wheels:
                gaps.setdefault(wheel, Gap(path, wheel))
            continue
        fitting = [wheel for wheel in wheels if sizes[wheel] == size]
        owners[path] = (fitting or wheels)[0]
        known = overlaps.get(wheels)
        if len(wheels) == 1 or (known and known.survivor):
            continue
        survivor = fitting[0].name if len(fitting) == 1 else None
        overlaps[wheels] = Overlap(path, wheels, survivor)
    return Contents(owners, tuple(overlaps.values()), tuple(gaps.values()))


def _claims(installed: dict[str, Installed]) -> dict[str, dict[Distribution, int | None]]:
    """For each library, the wheels that list it and the size that each gives."""
    claims: dict[str, dict[Distribution, int | None]] = {}
    for name, each in installed.items():
        if not name.startswith(("nvidia-", "onnxruntime", "cupy")):
            continue
        for path, size in each.libraries().items():
            sizes = claims.setdefault(path, {})
            sizes[each.distribution] = size
    return claims
