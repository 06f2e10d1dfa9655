"""cuDNN."""

import re
from collections.abc import Iterator, Sequence

from gpufix.components.choices import Choice, Constraint, Situation, in_series, offers_named
from gpufix.components.kind import Advice
from gpufix.components.library import CudaLibrary, cuda_major_of
from gpufix.knowledge import vendor
from gpufix.model.names import CUDNN_PARTS, cudnn_names
from gpufix.model.packages import Offer, upstream
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Pin, Want
from gpufix.model.view import View

_NVIDIA_PACKAGE = r"libcudnn9-cuda-\d+|libcudnn8"
# It holds only a script, which downloads cuDNN once a person has accepted the licence, and otherwise does nothing.
_DISTRO_PACKAGE = "nvidia-cudnn"


class Cudnn(CudaLibrary):
    name = "cudnn"
    title = "cuDNN"
    layer = "cuDNN"
    checks = ("cudnn",)
    is_always_shown = True
    lead = f"{_NVIDIA_PACKAGE}|{_DISTRO_PACKAGE}"
    cuda_builds = vendor.CUDNN_BUILDS
    missing_code = "cudnn-missing"

    def found_in_words(self, snapshot: Snapshot, view: View) -> str:
        versions = []
        for cudnn in view.cudnn:
            versions += _loaded_versions(view, cudnn_names(cudnn.major))
        versions += [cudnn.version for cudnn in view.cudnn if cudnn.version]
        return " and ".join(dict.fromkeys(versions))

    def installed(self, snapshot: Snapshot) -> list[Choice]:
        packaged = []
        for package in snapshot.packages.named(_NVIDIA_PACKAGE):
            release = upstream(package.version)
            packaged.append(Choice(release, "nvidia", cuda=cuda_major_of(package), installed=True))
        view = snapshot.login
        fronts = [cudnn_names(cudnn.major)[0] for cudnn in view.cudnn if cudnn.major in CUDNN_PARTS]
        loose = []
        for version in _loaded_versions(view, fronts):
            if not any(in_series(choice.version, version) for choice in packaged):
                loose.append(Choice(version, installed=True))
        return packaged + loose

    def choice_of(self, offer: Offer) -> Choice:
        source = "distro" if offer.name == _DISTRO_PACKAGE else "nvidia"
        return Choice(upstream(offer.version), source, cuda=cuda_major_of(offer), offer=offer)

    def limits(self, gpus: Sequence[vendor.Architecture]) -> Iterator[Constraint]:
        for gpu in gpus:
            yield from self.series_limits(gpu, gpu.first_cudnn, gpu.last_cudnn)
            yield self.build_limit(gpu)

    def installation(self, choice: Choice, situation: Situation) -> Transaction | Advice:
        snapshot = situation.snapshot
        lead = choice.offer
        assert lead
        if lead.name == _DISTRO_PACKAGE:
            return _accept_the_licence(snapshot)
        stem, dash, build = lead.name.partition("-")
        headers = offers_named(f"{stem}-dev(el)?{re.escape(dash + build)}", snapshot)
        wants = [Want(offer.name, offer.version) for offer in (lead, *headers) if offer.version == lead.version]
        # The builds for two CUDA majors hold the same files.
        any_build = rf"(lib)?{stem.removeprefix('lib')}.*-cuda-\d+(-\d+)?"
        present = [package.name for package in snapshot.packages.named(any_build)]
        return Transaction(
            install=tuple(wants),
            remove=tuple(name for name in present if f"-{build}" not in name),
            pins=(Pin("libcudnn* cudnn*", lead.version),),
            replaces=(self.name,),
        )


CUDNN = Cudnn()


def _loaded_versions(view: View, libraries: Sequence[str]) -> list[str]:
    winners = [view.library(name).winner for name in libraries]
    return [winner.version for winner in winners if winner and winner.version]


def _accept_the_licence(snapshot: Snapshot) -> Advice:
    is_installed = snapshot.packages.named(_DISTRO_PACKAGE)
    command = "dpkg-reconfigure" if is_installed else "apt install"
    return Advice(
        f"Run `sudo {command} {_DISTRO_PACKAGE}`, which asks you to accept NVIDIA's licence and then downloads cuDNN. "
        "Or give cudnn `source: nvidia` in the recipe."
    )
