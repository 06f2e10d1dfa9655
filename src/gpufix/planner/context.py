"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from gpufix.components.driver import installed_driver
from gpufix.knowledge import published, vendor
from gpufix.model.machine import DriverOwner
from gpufix.model.recipe import Options, Recipe, Wanted
from gpufix.model.rehearsal import Goal
from gpufix.model.report import Finding, Severity
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Change
from gpufix.model.view import CheckResult, Copy, FileFacts, Folder, View
from gpufix.planner.resolver.machine import Resolution, resolve
from gpufix.planner.user_source import with_toolkit_settled


@dataclass(frozen=True)
class Intent:
    change: Change
    user: str | None = None
    precaution: bool = False  # as in a Step


@dataclass(frozen=True)
class ShellChange:
    variable: str
    entry: str
    replacement: str | None = None


@dataclass(frozen=True)
class Fix:
    intents: tuple[Intent, ...] = ()
    by_hand: tuple[str, ...] = ()  # what only a person can do; with any of it, none of the intents is planned
    shell: tuple[ShellChange, ...] = ()  # the same fix, for a shell that is already running
    withheld: tuple[Intent, ...] = ()  # what would have been done, could the file be written
    needs_reboot: bool = False  # a reboot is all that it takes
    to_rehearse: tuple[Goal, ...] = ()  # those for which only a rehearsal can find an edit

    def __add__(self, other: "Fix") -> "Fix":
        parts = [part for part in (self, other) if part != NO_FIX]
        return Fix(
            intents=self.intents + other.intents,
            by_hand=self.by_hand + other.by_hand,
            shell=self.shell + other.shell,
            withheld=self.withheld + other.withheld,
            needs_reboot=bool(parts) and all(part.needs_reboot for part in parts),
            to_rehearse=self.to_rehearse + other.to_rehearse,
        )

    @property
    def is_automatic(self) -> bool:
        return bool(self.intents) and not self.by_hand

    @property
    def action(self) -> str | None:
        if self.is_automatic:
            return "gpufix apply fixes this."
        return " ".join(dict.fromkeys(self.by_hand)) or None


NO_FIX = Fix()
REBOOT = Fix(
    by_hand=("Reboot, or pass --reboot. The next gpufix apply then carries on and verifies.",), needs_reboot=True
)


def together(fixes: Iterable[Fix]) -> Fix:
    return sum(fixes, NO_FIX)


def by_hand(advice: str) -> Fix:
    return Fix(by_hand=(advice,))


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    fix: Fix

    def amended(self, **changes: Any) -> "Diagnosis":
        """With these fields of its finding changed."""
        return replace(self, finding=replace(self.finding, **changes))

    def with_severity(self, severity: Severity) -> "Diagnosis":
        return self.amended(severity=severity)

    def without_steps(self, advice: Fix) -> "Diagnosis":
        """With `advice` in place of an automatic fix, and with no line to paste."""
        fix = advice if self.fix.is_automatic else self.fix
        finding = replace(
            self.finding,
            action=fix.action,
            command=None,
            lasting_advice=None,
            has_steps=False,
        )
        return Diagnosis(finding, fix)


def diagnose(
    code: str,
    summary: str,
    evidence: list[str],
    fix: Fix,
    *,
    severity: Severity = "error",
    components: tuple[str, ...] = (),
) -> Diagnosis:
    finding = Finding(
        code,
        severity,
        summary,
        evidence=tuple(dict.fromkeys(evidence)),
        action=fix.action,
        has_steps=fix.is_automatic,
        needs_reboot=fix.needs_reboot,
        components=components,
    )
    return Diagnosis(finding, fix)


def architectures(snapshot: Snapshot, options: Options) -> tuple[vendor.Architecture, ...]:
    if options.gpu:
        return (vendor.ARCHITECTURES[options.gpu],)
    # A card that is passed to a virtual machine, or left to another driver beside ours, is not our concern.
    cards = [gpu for gpu in snapshot.pci if gpu.driver != "vfio-pci"]
    if any(gpu.driver == "nvidia" for gpu in cards):
        cards = [gpu for gpu in cards if gpu.driver in ("nvidia", None)]
    found = (vendor.architecture_of(gpu.device_id) for gpu in cards)
    return tuple(dict.fromkeys(filter(None, found)))


def wanted_on(snapshot: Snapshot, recipe: Recipe, options: Options) -> Wanted:
    wanted = recipe.select(snapshot.platform, [gpu.name for gpu in architectures(snapshot, options)])
    return with_toolkit_settled(wanted, snapshot, options)


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    view: View
    wanted: Wanted
    options: Options

    @cached_property
    def gpus(self) -> tuple[vendor.Architecture, ...]:
        return architectures(self.snapshot, self.options)

    @cached_property
    def resolution(self) -> Resolution:
        return resolve(self.snapshot, self.wanted, self.gpus, needs_driver=self.manages_driver)

    @property
    def has_gpu(self) -> bool:
        snapshot = self.snapshot
        platform = snapshot.platform
        signs = (snapshot.pci, snapshot.module.gpus, snapshot.nodes, platform.wsl, platform.tegra)
        return any(signs) or self.cuda_passes or self.options.image

    @property
    def manages_driver(self) -> bool:
        if self.driver_owner != "linux" or self.snapshot.platform.tegra:
            return False
        if not self.wanted.needs_gpu or not self.wanted.driver.may_change:
            return False
        if self.snapshot.obstacles.refused_vgpus or any(map(published.is_vgpu, self.snapshot.pci)):
            return False  # No repository has the driver for a guest.
        has_card = any(gpu.driver != "vfio-pci" for gpu in self.snapshot.pci)
        # A driver that runs kernels without showing itself is no missing driver.
        is_unseen = self.cuda_passes and installed_driver(self.snapshot) is None
        return (has_card or self.options.image) and not is_unseen

    @property
    def driver_owner(self) -> DriverOwner:
        return self.snapshot.platform.driver_owner

    @property
    def in_container(self) -> bool:
        return self.snapshot.platform.kind == "container"

    @property
    def cuda_passes(self) -> bool:
        return any(check.name == "cuda" and check.result == "passed" for check in self.view.checks)

    @property
    def cuda_errors(self) -> set[int | None]:
        return {check.cuda_error for check in self.failures("cuda")}

    def failures(self, name: str) -> list[CheckResult]:
        return [check for check in self.view.checks if check.name == name and check.result == "failed"]

    def symptoms(self, name: str = "cuda") -> list[str]:
        return [f"The {name} check failed: {check.detail}" for check in self.failures(name)[:1]]

    def winner(self, name: str) -> Copy | None:
        """The copy that the loader takes for a library's name."""
        return self.view.library(name).winner

    def file(self, path: str) -> FileFacts:
        return self.view.files.get(path) or FileFacts(path, obstacle="was not examined")

    def folder(self, path: str) -> Folder:
        return self.view.folders.get(path) or Folder(path)

    def change(self, path: str, change: Change, task: str) -> Fix:
        """`change` as whoever may change `path`, or else `task` as advice."""
        file = self.file(path)
        if file.obstacle:
            advice = f"{task}; gpufix cannot, because {path} {file.obstacle}."
            return Fix(by_hand=(advice,), withheld=(Intent(change),))
        if file.shared and not self.options.edit_shared:
            return by_hand(f"{task}, or pass --edit-shared: {path} is on a file system that other machines may share.")
        return Fix((Intent(change, file.user),))


Stage = Literal[
    "always",  # for every recipe, even one that uses no GPU
    "installation",  # needs no GPU to be there, so it also serves for building an image
    "handover",  # has Windows handed the GPU in? Until it has, nothing about its use can be judged
    "operation",
    # These are asked about the machine as it will be after a package transaction; see follow_ups.py.
    "after-toolkit",
    "after-toolkit-switch",
    "after-compiler",
    "after-fabric-manager",
    "after-any-install",
    "after-container-change",
]
Rule = Callable[[Context], Iterator[Diagnosis]]
Rules = Mapping[Stage, tuple[Rule, ...]]
