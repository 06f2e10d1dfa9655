"""What the planner must know of a family of distributions, and the questions that every family asks of a snapshot."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpufix.model.machine import Kernel, Platform
from gpufix.model.packages import Offer
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Change, WriteFile
from gpufix.model.transactions import Repository, Want

# The ids of the repositories that gpufix can add.
NVIDIA = "nvidia"
CONTAINER_TOOLKIT = "container-toolkit"
NON_FREE = "debian-non-free"


@dataclass(frozen=True, kw_only=True)
class Family:
    """No field has a default, so a row that leaves one out is a type error."""

    manager: str  # the name of its Manager in onhost/packages

    # Packages
    opencl_loader: str
    pocl: str
    compiler: str
    where_else: str | None  # where to look for a package that no configured repository offers

    # Repositories. In the two paths, {} stands for the repository's id.
    repository_file: str
    key_file: str
    nvidia_directory: Callable[[Platform], str]  # a key of `repositories` in vendor.yaml
    cuda_entry: Callable[[str, str], str]  # the file's text, from the URL and the key's path
    container_toolkit_entry: Callable[[str, str], str]  # likewise
    non_free_repository: Callable[[Snapshot], Repository | None]  # the distribution's own, where it is not enabled
    keep_driver: WriteFile | None  # keeps NVIDIA's repository from replacing the distribution's driver
    refuses_two_keys: bool  # whether a repository that is listed with two keys stops the package manager

    # Kernels. Neither answer may bring half of a newer kernel.
    headers: Callable[[Snapshot, Sequence[Kernel]], list[Want] | None]  # None where the next kernel can have none
    signed_modules: Callable[[Snapshot, str], list[Want]]  # for the driver that this package leads

    # Exclusions and holds
    exclusion_file: str
    exclude: Callable[[str, tuple[str, ...]], Change]  # from where that file really is, and name patterns
    hold_plugin: str | None
    unhold_command: str

    # Simulation
    simulates_without_root: bool
    removes_without_lists: bool

    # Stops upgrades at this driver branch or release, which its Manager then reports. None lifts the limit.
    limit_upgrades: Callable[[Snapshot, str | None], Change | None] | None = None


def offers_named(snapshot: Snapshot, name: str) -> tuple[Offer, ...]:
    offers = snapshot.packages.offers
    if offers is None:
        return ()
    return offers.named(re.escape(name))


def is_installed(snapshot: Snapshot, name: str) -> bool:
    return any(package.name == name for package in snapshot.packages.installed)


def not_installed(snapshot: Snapshot, wants: Sequence[Want]) -> list[Want]:
    return [want for want in wants if not is_installed(snapshot, want.name)]
