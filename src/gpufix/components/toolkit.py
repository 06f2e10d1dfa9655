"""The CUDA toolkit."""

import re
from collections.abc import Iterator, Sequence

from gpufix.components import driver
from gpufix.components.choices import (
    Choice,
    Clash,
    Constraint,
    Demand,
    Selection,
    Situation,
    compiles_ptx_of,
    in_series,
    offers_named,
    runs_on,
)
from gpufix.components.kind import Versioned
from gpufix.knowledge import vendor
from gpufix.knowledge.package_names import NVIDIA_TOOLKIT
from gpufix.model.packages import Offer, Package, upstream
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Pin, Want
from gpufix.model.user_toolkits import USER_SOURCES
from gpufix.model.view import View

_DISTRO_PACKAGE = "nvidia-cuda-toolkit"


class Toolkit(Versioned):
    name = "toolkit"
    title = "CUDA"
    layer = "Toolkit"
    section = "toolkit"
    built_on = ("driver",)
    checks = ("nvcc", "nvrtc", "cublas", "cudnn")
    is_always_shown = True
    lead = f"{NVIDIA_TOOLKIT}|{_DISTRO_PACKAGE}"
    known_series = vendor.PAIRED_BRANCHES
    missing_code = "toolkit-missing"

    def found_in_words(self, snapshot: Snapshot, view: View) -> str:
        if view.toolkit is None:
            return ""
        release = view.toolkit.version or "release unknown"
        return f"{release} in {view.toolkit.root}"

    def installed(self, snapshot: Snapshot) -> list[Choice]:
        packaged = [_packaged(package) for package in snapshot.packages.named(self.lead)]
        on_disk = []
        for toolkit in (snapshot.login.toolkit, *snapshot.toolkits):
            if not (toolkit and toolkit.version and toolkit.nvcc):
                continue
            same = [choice for choice in packaged if in_series(choice.version, toolkit.version)]
            on_disk += same or [Choice(toolkit.version, installed=True)]
        return list(dict.fromkeys(on_disk + packaged))

    def demand(self, situation: Situation, available: Sequence[Choice]) -> Demand | None:
        if situation.wanted.toolkit.source in USER_SOURCES:
            return None  # It is no package, and no driver is changed for its sake.
        return super().demand(situation, available)

    def choice_of(self, offer: Offer) -> Choice:
        return Choice(upstream(offer.version), offer.source, offer=offer)

    def builds(self, version: str) -> list[Choice]:
        return [Choice(version)]

    def limits(self, gpus: Sequence[vendor.Architecture]) -> Iterator[Constraint]:
        for gpu in gpus:
            yield from self.series_limits(gpu, gpu.first_toolkit, gpu.last_toolkit)

    def compatible(self, choices: Sequence[Choice], earlier: Selection) -> list[Choice]:
        def rank(toolkit: Choice) -> tuple[bool, bool]:
            return toolkit.installed, compiles_ptx_of(earlier.driver, toolkit.version)

        if not earlier.needs_compat:
            choices = [toolkit for toolkit in choices if runs_on(earlier.driver, toolkit.version)]
        return sorted(choices, key=rank, reverse=True)

    def why_incompatible(self, choices: Sequence[Choice], earlier: Sequence[Selection]) -> Clash:
        oldest_major = min(vendor.branch_of(toolkit.version) for toolkit in choices)
        return driver.too_old_for(oldest_major, earlier)

    def installation(self, choice: Choice, situation: Situation) -> Transaction:
        assert choice.offer
        want = Want(choice.offer.name, choice.offer.version)
        return Transaction(install=(want,), pins=_pins(choice.offer, situation.snapshot), replaces=(self.name,))

    def last_under_its_name(self, version: str) -> str:
        return f"{self.series(version)}.999"


TOOLKIT = Toolkit()


def _pins(lead: Offer, snapshot: Snapshot) -> tuple[Pin, ...]:
    """NVIDIA ties the parts with >=, so an earlier patch release would get the newest one's compiler."""
    newest = offers_named(re.escape(lead.name), snapshot)[0]
    if lead.name == _DISTRO_PACKAGE or upstream(newest.version) == upstream(lead.version):
        return ()
    parts = lead.name.replace("cuda-toolkit", "*")
    return (Pin(parts, lead.version, as_declared=True),)


def _packaged(package: Package) -> Choice:
    # From 26.04 on, Ubuntu has the toolkit under NVIDIA's names.
    is_distros = package.name == _DISTRO_PACKAGE or "ubuntu" in package.version
    source = "distro" if is_distros else "nvidia"
    return Choice(upstream(package.version), source, installed=True)
