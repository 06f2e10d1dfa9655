"""NVIDIA's Data Center GPU Manager. Unlike a library, its build goes by the driver's CUDA major."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpufix.components import driver
from gpufix.components.choices import Choice, Clash, Demand, Selection, Situation, offers_named, runs_on
from gpufix.components.kind import Versioned
from gpufix.components.library import CudaLibrary, cuda_major_of
from gpufix.knowledge import vendor
from gpufix.model.packages import upstream
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Pin, Want
from gpufix.model.view import View

_ALL_IN_ONE = "datacenter-gpu-manager"  # up to release 3
_CUDA_MAJORS = (13, 12, 11)
_CUDA_BUILDS = {"3.0": "11 12 13", "4.0": "11 12", "4.4": "11 12 13"}


class Dcgm(CudaLibrary):
    name = "dcgm"
    title = "DCGM"
    layer = "DCGM"
    built_on = ("driver",)
    checks = ()
    lead = rf"{_ALL_IN_ONE}(-\d+-cuda\d+)?"
    cuda_builds = _CUDA_BUILDS
    series_digits = 1
    machine_limits = Versioned.machine_limits  # The toolkit has no say.

    def found_in_words(self, snapshot: Snapshot, view: View) -> str:
        return " and ".join(dict.fromkeys(choice.version for choice in self.installed(snapshot)))

    def installed(self, snapshot: Snapshot) -> list[Choice]:
        packages = snapshot.packages.named(self.lead)
        return [Choice(upstream(each.version), cuda=cuda_major_of(each), installed=True) for each in packages]

    def demand(self, situation: Situation, available: Sequence[Choice]) -> Demand | None:
        """A GPU that CUDA has dropped needs the build for its last major, whatever the driver is."""
        demand = super().demand(situation, available)
        lasts = [vendor.branch_of(gpu.last_toolkit) for gpu in situation.gpus if gpu.last_toolkit]
        if demand is None or not lasts:
            return demand
        choices = [replace(choice, cuda=None) for choice in demand.choices if choice.cuda in (min(lasts), None)]
        return Demand(choices, demand.constraints)

    def compatible(self, choices: Sequence[Choice], earlier: Selection) -> list[Choice]:
        if earlier.driver is None:
            return list(choices)
        major = _major_of(earlier.driver)
        return [choice for choice in choices if choice.cuda in (major, None)]

    def why_incompatible(self, choices: Sequence[Choice], earlier: Sequence[Selection]) -> Clash:
        builds = sorted({choice.cuda for choice in choices if choice.cuda})
        majors = {_major_of(selection.driver) for selection in earlier if selection.driver}
        if max(majors) < builds[0]:
            return driver.too_old_for(builds[0], earlier)
        return Clash(
            f"the DCGM that fits is built for CUDA {' or '.join(map(str, builds))}",
            f"the driver that fits needs one for CUDA {min(majors)}",
            ("driver", self.name),
        )

    def installation(self, choice: Choice, situation: Situation) -> Transaction:
        lead = choice.offer
        assert lead
        present = [package.name for package in self.packages(situation.snapshot)]
        core = re.sub(r"cuda\d+$", "core", lead.name)
        parts = offers_named("|".join(map(re.escape, [lead.name, core, *present])), situation.snapshot)
        wants = dict.fromkeys(Want(part.name, part.version) for part in parts if part.version == lead.version)
        staying = {want.name for want in wants}
        return Transaction(
            install=tuple(wants),
            remove=tuple(name for name in present if name not in staying),
            pins=(Pin(f"{_ALL_IN_ONE}-?-*", lead.version),),
            replaces=(self.name,),
        )


DCGM = Dcgm()


def _major_of(chosen_driver: Choice) -> int:
    supported = [major for major in _CUDA_MAJORS if runs_on(chosen_driver, f"{major}.0")]
    return max(supported, default=min(_CUDA_MAJORS))
