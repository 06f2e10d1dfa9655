"""RHEL and its rebuilds, Fedora and Amazon Linux."""

import re
from collections.abc import Iterable, Sequence

from gpufix.distros.family import Family, not_installed, offers_named
from gpufix.model.machine import Kernel, Platform
from gpufix.model.names import version_key
from gpufix.model.packages import DNF_SETTINGS
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import ExcludePackages, LimitUpgrades
from gpufix.model.transactions import Want

_CUDA_ENTRY = """[gpufix-nvidia]
name=NVIDIA CUDA
baseurl={}
enabled=1
gpgcheck=1
gpgkey=file://{}
module_hotfixes=1
"""
# NVIDIA signs this repository's index, which holds each package's checksum.
_CONTAINER_TOOLKIT_ENTRY = """[gpufix-container-toolkit]
name=NVIDIA Container Toolkit
baseurl={}/stable/rpm/$basearch
enabled=1
repo_gpgcheck=1
gpgcheck=0
gpgkey=file://{}
"""


def _nvidia_directory(platform: Platform) -> str:
    major = platform.release.partition(".")[0]
    is_rebuild = "rhel" in platform.like and platform.distro != "amzn"
    if is_rebuild or platform.distro in ("ol", "centos"):
        return f"rhel{major}"
    return platform.distro + major


def _headers(snapshot: Snapshot, lacking: Sequence[Kernel]) -> list[Want] | None:
    upcoming = snapshot.boot.next
    wants = []
    for kernel in lacking:
        wants += _at_kernel(snapshot, "devel", kernel)
    if upcoming in lacking and not _at_kernel(snapshot, "devel", upcoming):
        # Its headers have left the repository, so only a newer kernel can have the module.
        newer = _newer_kernel(snapshot, upcoming)
        if not newer:
            return None
        return wants + newer
    # At any other version it would bring that kernel's core without its modules, and the next boot would take it.
    matched = _at_kernel(snapshot, "devel-matched", upcoming)
    return wants + not_installed(snapshot, matched) + _extra_modules(snapshot, dict.fromkeys([*lacking, upcoming]))


def _extra_modules(snapshot: Snapshot, kernels: Iterable[Kernel]) -> list[Want]:
    """Amazon Linux keeps the DRM modules apart, and without them NVIDIA's build but do not load."""
    if snapshot.platform.distro != "amzn":
        return []
    installed = {Want(package.name, package.version) for package in snapshot.packages.installed}
    wants = [want for kernel in kernels for want in _at_kernel(snapshot, "modules-extra", kernel)]
    return [want for want in wants if want not in installed]


def _newer_kernel(snapshot: Snapshot, kernel: Kernel) -> list[Want]:
    """The newest on offer, with its headers, if it is newer than `kernel`."""
    stem = _stem(snapshot, kernel)
    versions = [offer.version for offer in offers_named(snapshot, f"{stem}-devel")]
    newest = max(versions, key=_order, default="")
    if _order(newest) <= _order(_version(kernel)):
        return []
    parts = [stem, f"{stem}-devel", f"{stem}-devel-matched"]
    if snapshot.platform.distro == "amzn":
        parts.append(f"{stem}-modules-extra")
    return [Want(name, newest) for name in parts if offers_named(snapshot, name)]


def _stem(snapshot: Snapshot, kernel: Kernel) -> str:
    """kernel, Amazon's kernel6.12, Oracle's kernel-uek, or a variant such as kernel-64k."""
    series = ".".join(kernel.release.split(".")[:2])
    if offers_named(snapshot, f"kernel{series}-devel"):
        return f"kernel{series}"
    stem = "kernel"
    if "uek" in kernel.release:
        stem += "-uek"
    variant = kernel.release.partition("+")[2]
    if variant:
        stem += f"-{variant}"
    return stem


def _at_kernel(snapshot: Snapshot, part: str, kernel: Kernel) -> list[Want]:
    """That part of the kernel at the kernel's own version, if it is on offer."""
    name = f"{_stem(snapshot, kernel)}-{part}"
    for offer in offers_named(snapshot, name):
        if _without_epoch(offer.version) == _version(kernel):
            return [Want(name, offer.version)]
    return []


def _version(kernel: Kernel) -> str:
    """Its release without the architecture."""
    return kernel.release.rpartition(".")[0]


def _without_epoch(version: str) -> str:
    return version.rpartition(":")[2]


def _order(version: str) -> tuple[int, ...]:
    """Without the distribution's tag, whose digits would count as the release's."""
    untagged = re.split(r"\.[a-z]", _without_epoch(version))[0]
    return version_key(untagged)


FAMILY = Family(
    manager="dnf",
    opencl_loader="ocl-icd",
    pocl="pocl",
    compiler="gcc-c++",
    where_else="on RHEL and its rebuilds, EPEL has it",
    repository_file="/etc/yum.repos.d/gpufix-{}.repo",
    key_file="/etc/pki/rpm-gpg/RPM-GPG-KEY-gpufix-{}",
    nvidia_directory=_nvidia_directory,
    cuda_entry=_CUDA_ENTRY.format,
    container_toolkit_entry=_CONTAINER_TOOLKIT_ENTRY.format,
    non_free_repository=lambda _snapshot: None,
    keep_driver=None,
    refuses_two_keys=False,
    headers=_headers,
    signed_modules=lambda _snapshot, _lead: [],
    exclusion_file=DNF_SETTINGS,
    exclude=ExcludePackages,
    hold_plugin="python3-dnf-plugin-versionlock",
    unhold_command="dnf versionlock delete",
    simulates_without_root=False,
    removes_without_lists=False,
    limit_upgrades=lambda _snapshot, series: LimitUpgrades(DNF_SETTINGS, series),
)
