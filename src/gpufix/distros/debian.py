"""Debian, Ubuntu and what is built on them."""

import re
from collections.abc import Sequence

from gpufix.distros.family import NON_FREE, Family, is_installed, not_installed, offers_named
from gpufix.model import names
from gpufix.model.machine import Kernel, Platform
from gpufix.model.names import version_key
from gpufix.model.packages import APT_UPGRADE_LIMIT, DRIVER_GLOBS, Source
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import MoveAside, WriteFile
from gpufix.model.transactions import Repository, Want

_NON_FREE_FILE = "/etc/apt/sources.list.d/gpufix-non-free.sources"
_NON_FREE_COMPONENTS = ("contrib", "non-free", "non-free-firmware")
_IMAGE_METAPACKAGE = re.compile(r"linux-image-(?!unsigned)[a-z].*")
_KEEP_DRIVER = f"""# NVIDIA's repository reuses the distribution's driver names at higher versions.
Package: {DRIVER_GLOBS}
Pin: release l=NVIDIA CUDA
Pin-Priority: 100
"""
_EXCLUSION = """# Written by gpufix. In WSL the driver is Windows's, and these packages would hide it.
Package: {}
Pin: version *
Pin-Priority: -1
"""
_UPGRADE_LIMIT = """# Written by gpufix, so that upgrades keep the driver within its recipe.
# Limit: {limit}

Explanation: A later branch under its own name, to which a transitional package would lead.
Package: /nvidia[^.]*-{later_branch}(-|$)/
Pin: version /^([0-9]+:)?{later_branch}[.]/
Pin-Priority: -1

Explanation: A later release under the same name.
Package: {globs}
Pin: version /^([0-9]+:)?({later_release})[.-]/
Pin-Priority: 1
"""


def _nvidia_directory(platform: Platform) -> str:
    if platform.distro == "ubuntu":
        return "ubuntu" + platform.release.replace(".", "")
    major = platform.release.partition(".")[0]
    return platform.distro + major


def _flat_entry(url: str, key_path: str) -> str:
    return f"Types: deb\nURIs: {url}\nSuites: /\nSigned-By: {key_path}\n"


def _container_toolkit_entry(url: str, key_path: str) -> str:
    return _flat_entry(f"{url}/stable/deb/$(ARCH)", key_path)


def _non_free_repository(snapshot: Snapshot) -> Repository | None:
    sources = snapshot.packages.sources
    is_added = any(source.file == _NON_FREE_FILE for source in sources)
    if snapshot.platform.distro != "debian" or is_added:
        return None
    stanzas = []
    for source in _debians_own(sources):
        lacking = _lacking_components(source, sources)
        stanza = _stanza(source, lacking)
        if lacking and stanza not in stanzas:
            stanzas.append(stanza)
    if not stanzas:
        return None
    return Repository(NON_FREE, _NON_FREE_FILE, "\n".join(stanzas))


def _debians_own(sources: Sequence[Source]) -> list[Source]:
    """Vendors name their directories debian too, but have keys of their own. So may a mirror, which stands alone."""
    alike = [source for source in sources if _looks_like_debians(source)]
    with_debians_key = [source for source in alike if not _has_own_key(source)]
    return with_debians_key or alike


def _looks_like_debians(source: Source) -> bool:
    directory = source.url.rstrip("/").rpartition("/")[2]
    return "main" in source.components and "debian" in directory


def _has_own_key(source: Source) -> bool:
    is_inline = any(setting.startswith("Signed-By") for setting in source.settings)
    if is_inline:
        return True
    return bool(source.signed_by and "debian-archive" not in source.signed_by)


def _lacking_components(source: Source, sources: Sequence[Source]) -> list[str]:
    present: set[str] = set()
    for other in sources:
        if other.url == source.url and other.suite == source.suite:
            present.update(other.components)
    return [component for component in _NON_FREE_COMPONENTS if component not in present]


def _stanza(source: Source, components: Sequence[str]) -> str:
    lines = [
        "Types: deb",
        f"URIs: {source.url}",
        f"Suites: {source.suite}",
        f"Components: {' '.join(components)}",
    ]
    if source.signed_by:
        lines.append(f"Signed-By: {source.signed_by}")
    lines += source.settings
    return "\n".join(lines) + "\n"


def _headers(snapshot: Snapshot, lacking: Sequence[Kernel]) -> list[Want] | None:
    exact = {}
    for kernel in lacking:
        name = f"linux-headers-{kernel.release}"
        if offers_named(snapshot, name):
            exact[kernel] = Want(name)
    metapackage = _metapackage(snapshot, "linux-headers")
    upcoming = snapshot.boot.next
    if upcoming in exact or upcoming not in lacking:
        return [*exact.values(), *not_installed(snapshot, metapackage)]
    # Its headers have left the repository, so only a newer kernel can have the module.
    if not metapackage:
        return None
    return [*exact.values(), *metapackage, *_metapackage(snapshot, "linux-image")]


def _signed_modules(snapshot: Snapshot, lead: str) -> list[Want]:
    """Ubuntu's, which follow the kernel."""
    if not lead.startswith(("nvidia-driver-", "nvidia-headless-")):
        return []
    modules = _metapackage(snapshot, re.sub("^nvidia-(driver|headless)-", "linux-modules-nvidia-", lead))
    if not modules:
        return []
    # They depend on the newest kernel's image alone. Its metapackage adds the drivers for network and disks.
    images = _metapackage(snapshot, "linux-image")
    return modules + [image for image in images if is_installed(snapshot, image.name)]


def _metapackage(snapshot: Snapshot, stem: str) -> list[Want]:
    """The one for the kernel that will boot, if there is one."""
    for flavour in _flavours(snapshot):
        name = f"{stem}-{flavour}"
        if offers_named(snapshot, name):
            return [Want(name)]
    return []


def _flavours(snapshot: Snapshot) -> list[str]:
    """Best first: that of the metapackage that brought the next kernel, then that in the kernel's name."""
    release = snapshot.boot.next.release
    series = version_key(release)[:2]
    in_name = re.sub(r"^[\d.]+(-\d+|\+[^-]+)?-", "", release)
    flavours = []
    for package in snapshot.packages.installed:
        if not _IMAGE_METAPACKAGE.fullmatch(package.name):
            continue
        flavour = package.name.removeprefix("linux-image-")
        kernels_own = flavour.replace("virtual", "generic")
        if kernels_own.startswith(in_name) and version_key(package.version)[:2] == series:
            flavours += [flavour, kernels_own]
    flavours.append(in_name)
    # A kernel that the site put in /boot, such as Proxmox's, must not be joined by the distribution's.
    if not snapshot.boot.has_initramfs:
        flavours.append("generic")
        flavours.append("arm64" if snapshot.platform.arch == "aarch64" else "amd64")
    return flavours


def _exclude(location: str, patterns: tuple[str, ...]) -> WriteFile:
    return WriteFile(location, _EXCLUSION.format(" ".join(patterns)))


def _limit_upgrades(snapshot: Snapshot, limit: str | None) -> WriteFile | MoveAside:
    """Only what is later is named, so that the site's priorities still decide among the rest."""
    if limit is None:
        return MoveAside(APT_UPGRADE_LIMIT)
    branch, *numbers = limit.split(".")
    later_branch = f"({'|'.join(_greater_than(branch))})"
    later = [later_branch]
    prefix = branch
    for number in numbers:
        longer = f"[0-9]{{{len(number) + 1},}}"
        later.append(f"{prefix}[.]({'|'.join([*_greater_than(number), longer])})")
        prefix += f"[.]{number}"
    text = _UPGRADE_LIMIT.format(
        limit=limit, later_branch=later_branch, later_release="|".join(later), globs=DRIVER_GLOBS
    )
    return WriteFile(APT_UPGRADE_LIMIT, text)


def _greater_than(number: str) -> list[str]:
    """Patterns for the greater numbers that have as many digits. apt's pins cannot compare."""
    patterns = []
    for place, digit in enumerate(number):
        if digit != "9":
            rest = "[0-9]" * (len(number) - place - 1)
            patterns.append(f"{number[:place]}[{int(digit) + 1}-9]{rest}")
    return patterns


FAMILY = Family(
    manager="apt",
    opencl_loader="ocl-icd-libopencl1",
    pocl="pocl-opencl-icd",
    compiler="g++",
    where_else=None,
    repository_file="/etc/apt/sources.list.d/gpufix-{}.sources",
    key_file="/etc/apt/keyrings/gpufix-{}.gpg",
    nvidia_directory=_nvidia_directory,
    cuda_entry=_flat_entry,
    container_toolkit_entry=_container_toolkit_entry,
    non_free_repository=_non_free_repository,
    keep_driver=WriteFile(names.APT_PREFERENCES, _KEEP_DRIVER),
    refuses_two_keys=True,
    headers=_headers,
    signed_modules=_signed_modules,
    exclusion_file="/etc/apt/preferences.d/gpufix-no-linux-driver",
    exclude=_exclude,
    limit_upgrades=_limit_upgrades,
    hold_plugin=None,
    unhold_command="apt-mark unhold",
    simulates_without_root=True,
    removes_without_lists=True,
)
