"""Constructed: what each distribution and NVIDIA's repository for it offer, in their own naming, and bare machines."""

from dataclasses import dataclass, replace
from functools import partial

from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.planning import plan_live
from gpufix.model import names
from gpufix.model.machine import Boot, Kernel, PciGpu, Platform, Subject
from gpufix.model.packages import Offer, Offers, PackageFacts, Source
from gpufix.model.recipe import Options
from gpufix.model.snapshot import Snapshot
from gpufix.model.survey import Surveyed
from gpufix.model.view import CheckResult, FileFacts, View
from gpufix.planner import make_plan, wanted_on
from gpufix.recipe.load import load_recipe

CARDS = {"pascal": "1b38", "ampere": "20b0", "hopper": "2330", "blackwell": "2901", "geforce": "2684"}
RELEASES = {535: "535.274.02", 550: "550.163.01", 570: "570.211.01", 575: "575.57.08", 580: "580.178.04"}
RELEASES |= {595: "595.91.07", 620: "620.18.03"}
CUDNNS = {"9.10.2.21": (12,), "9.14.0.64": (12, 13)}
OWN_FILES = [value for name, value in vars(names).items() if name.isupper() and str(value).startswith("/")]


def offers(source, versions):
    return [Offer(name, version, source) for name, version in versions]


def nvidia(branches, toolkits, *, rpm=False, suffixed=False):
    found = []
    for branch in branches:
        version, suffix = f"{RELEASES[branch]}-1", f"-{branch}" * (suffixed and branch <= 580)
        leads = ["nvidia-open"] * (branch >= 560) + ["cuda-drivers"] * (branch <= 610)
        old_manager = "nvidia-fabric-manager" if rpm else f"nvidia-fabricmanager-{branch}"
        found += [(lead + suffix, "3:" * rpm + version) for lead in leads]
        found.append(("nvidia-fabricmanager" if branch >= 580 else old_manager, version))
    for toolkit in toolkits:
        found += [(f"cuda-{part}-{toolkit.replace('.', '-')}", f"{toolkit}.1-1") for part in ("toolkit", "compat")]
    majors = {int(toolkit.partition(".")[0]) for toolkit in toolkits}
    for version, builds in CUDNNS.items():
        found += [(f"libcudnn9-cuda-{major}", f"{version}-1") for major in builds if major in majors]
    return offers("nvidia", found)


def ubuntu(branches):
    found = []
    for branch in branches:
        stems = [f"nvidia-driver-{branch}{kind}" for kind in ("", "-open", "-server", "-server-open")]
        stems += [f"nvidia-fabricmanager-{branch}"]
        stems += [f"linux-modules-nvidia-{branch}{flavour}-generic" for flavour in ("", "-open")]
        found += [(stem, f"{RELEASES[branch]}-0ubuntu1") for stem in stems]
    # A transitional name, which leads to the newest branch.
    return offers("distro", [*found, ("nvidia-driver-470", f"{RELEASES[branches[-1]]}-0ubuntu1")])


def debian(branch):
    stems = ("nvidia-kernel-dkms", "nvidia-open-kernel-dkms", "libcuda1", "nvidia-smi")
    return offers("distro", [(stem, f"{RELEASES[branch]}-1") for stem in stems])


@dataclass
class Distribution:
    distro: str
    release: str
    gcc: int
    nvidia: list
    own: tuple = ()  # on Debian, only once non-free is added
    like: tuple = ()

    @property
    def is_apt(self):
        return self.distro in ("ubuntu", "debian")

    @property
    def kernel(self):
        return {"ubuntu": "6.8.0-60-generic", "debian": "6.12.48-1-amd64"}.get(self.distro, "5.14.0-570.x.x86_64")

    @property
    def base(self):
        if self.is_apt:
            stems = [f"linux-headers-{self.kernel}", f"linux-headers-{self.kernel.rpartition('-')[2]}", "dkms"]
            found = [(stem, "1") for stem in stems] + [("g++", f"4:{self.gcc}.2"), ("g++-14", "14.3")]
        else:
            found = [(stem, self.kernel.rpartition(".")[0]) for stem in ("kernel-devel", "kernel-devel-matched")]
            found += [("dkms", "3"), ("gcc-c++", f"{self.gcc}.1"), ("gcc14-c++", "14.3"), ("gcc15-c++", "15.2")]
        return offers("distro", found)


_ALL, _NEW = (570, 580, 595, 620), (595, 620)
_BOTH, _RHEL = ("12.8", "12.9", "13.0", "13.2"), ("rhel", "centos", "fedora")
DISTRIBUTIONS = {
    f"{each.distro}-{each.release}": each
    for each in (
        Distribution("ubuntu", "20.04", 9, nvidia((570, 575), _BOTH[:2], suffixed=True), ubuntu((535, 570))),
        Distribution("ubuntu", "22.04", 11, nvidia(_ALL, _BOTH, suffixed=True), ubuntu((535, 570, 580))),
        Distribution("ubuntu", "24.04", 13, nvidia(_ALL, _BOTH, suffixed=True), ubuntu((535, 580, 595))),
        Distribution("ubuntu", "26.04", 15, nvidia(_NEW, ("13.2",)), ubuntu((580, 595))),
        Distribution("debian", "12", 12, nvidia(_ALL, _BOTH), debian(535)),
        Distribution("debian", "13", 14, nvidia(_NEW, ("13.2",)), debian(550)),
        Distribution("rhel", "8.10", 8, nvidia(_ALL, _BOTH, rpm=True), like=("fedora",)),
        Distribution("rocky", "9.6", 11, nvidia(_ALL, _BOTH, rpm=True), like=_RHEL),
        Distribution("almalinux", "10.1", 14, nvidia((580, *_NEW), _BOTH[2:], rpm=True), like=_RHEL),
        Distribution("fedora", "43", 15, nvidia(_NEW, ("13.2",), rpm=True)),
        Distribution("amzn", "2023", 11, nvidia(_ALL, _BOTH, rpm=True), like=("fedora",)),
    )
}


def bare(distribution, card, **boot):
    """A machine with that card and nothing else."""
    kernel, manager = Kernel(distribution.kernel), "apt" if distribution.is_apt else "dnf"
    source = Source("/etc/apt/sources.list", f"http://example.org/{distribution.distro}", "stable", ("main",))
    view = View(
        files={path: FileFacts(path, exists=False) for path in OWN_FILES},
        checks=(CheckResult("cuda", "failed", detail="libcuda.so.1 does not load"),),
    )
    return Snapshot(
        "bare",
        Platform("linux", distribution.distro, distribution.release, "x86_64", kernel.release, like=distribution.like),
        Subject("root", 0),
        view,
        pci=(PciGpu("0000:01:00.0", CARDS[card]),),
        gcc=0,
        boot=replace(Boot(kernel, kernel, nvswitch=card == "hopper"), **boot),
        packages=PackageFacts(manager, sources=(source,) * distribution.is_apt),
    )


class Repositories:
    """Answers surveys as that distribution's package manager would, without simulating transactions."""

    def __init__(self, distribution):
        self.distribution = distribution

    def survey(self, request):
        each, added = self.distribution, tuple(repository.id for repository in request.repositories)
        own = each.own if each.distro != "debian" or "debian-non-free" in added else ()
        return Surveyed(Offers((*each.base, *own, *each.nvidia * ("nvidia" in added)), previewed=added))


def plan_for(snapshot, distribution, recipe):
    bound = {"recipe": load_recipe(str(recipe)), "options": Options()}
    planner = Planner(str(recipe), partial(make_plan, **bound), partial(wanted_on, **bound), picks_checks=False)
    return plan_live(Repositories(distribution), snapshot, planner, Dialogue(), refresh=True)


def installs(plan):
    return {want.name: want.version for step in plan.steps if step.kind == "packages" for want in step.change.install}
