"""NCCL, as a system package. A Python environment's own copy is the framework's business."""

import re

from gpufix.components.choices import Choice, Situation, offers_named
from gpufix.components.library import CudaLibrary, cuda_major_of
from gpufix.model.packages import upstream
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Pin, Want
from gpufix.model.view import View

_HEADERS = "libnccl-dev(el)?"
_CUDA_BUILDS = {"2.7": "11", "2.16": "11 12", "2.27": "12 13", "2.28": "12 13"}


class Nccl(CudaLibrary):
    name = "nccl"
    title = "NCCL"
    layer = "NCCL"
    checks = ("nccl",)
    lead = "libnccl2?"
    cuda_builds = _CUDA_BUILDS

    def found_in_words(self, snapshot: Snapshot, view: View) -> str:
        return " and ".join(choice.version for choice in self.installed(snapshot))

    def installed(self, snapshot: Snapshot) -> list[Choice]:
        choices = []
        for package in snapshot.packages.named(self.lead):
            # Only NVIDIA's own builds name their CUDA release: 2.27.5-1+cuda12.9.
            cuda = cuda_major_of(package)
            source = "nvidia" if cuda else "distro"
            choices.append(Choice(upstream(package.version), source, cuda=cuda, installed=True))
        return choices

    def installation(self, choice: Choice, situation: Situation) -> Transaction:
        lead = choice.offer
        assert lead
        present = [re.escape(package.name) for package in self.packages(situation.snapshot)]
        parts = [lead, *offers_named("|".join([_HEADERS, *present]), situation.snapshot)]
        wants = dict.fromkeys(Want(part.name, part.version) for part in parts if part.version == lead.version)
        return Transaction(tuple(wants), pins=(Pin("libnccl*", lead.version),), replaces=(self.name,))


NCCL = Nccl()
