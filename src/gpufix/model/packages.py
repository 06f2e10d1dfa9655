"""The packages and repositories that a machine has, and what those offer."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple, TypeVar

Facts = TypeVar("Facts")
Argument = TypeVar("Argument")
Answer = TypeVar("Answer")

SITE = "site"
OURS = "gpufix"
OWN_HOLDS = "/var/lib/gpufix/holds"
APT_LISTS = "/var/lib/apt/lists"
DNF_SETTINGS = "/etc/dnf/dnf.conf"
APT_UPGRADE_LIMIT = "/etc/apt/preferences.d/gpufix-upgrade-limit"

DRIVER_GLOBS = "*nvidia* libcuda* cuda-drivers* libnv* libxnvctrl*"


class PackageNames(NamedTuple):
    """How a target, which has no table of components, knows a component's packages."""

    component: str
    glob: str  # what dnf is asked to list; it may take in more than the pattern
    name: str  # a pattern for the start of the name
    release: str = ""  # likewise, where the name is not enough


# The first that matches wins.
PACKAGE_NAMES = (
    # The container toolkit has the driver's name too, but is 1.x.
    PackageNames("driver", "*nvidia*", r".*nvidia|libcuda|cuda-drivers|libnv|libxnvctrl", release=r"[3-9]\d\d\.\d"),
    PackageNames("driver", "libnvsdm*", r"libnvsdm"),
    PackageNames("driver", "nvl*", r"nvlsm$|nvlink5(-\d{3})?$"),
    PackageNames("nccl", "libnccl*", r"libnccl(2|-dev|-devel|-static)?$"),
    PackageNames("dcgm", "datacenter-gpu-manager*", r"datacenter-gpu-manager(-\d+-.*)?$"),
    PackageNames("cudnn", "*cudnn*", r"(lib|nvidia-)?cudnn(?!-local-repo)"),
    PackageNames(
        "toolkit",
        "*cuda*",
        r"cuda-(?!compat|drivers|keyring|repo-)|nvidia-cuda-(toolkit|dev)|cuda$|(lib(cu|n[pv])|gds|nsight).*-\d\d-\d+$",
    ),
    PackageNames("opencl", "pocl", r"pocl(-opencl-icd)?(:|$)"),
)
_OF_ANY_COMPONENT = re.compile("|".join(row.name for row in PACKAGE_NAMES))
COMPONENT_GLOBS = tuple(row.glob for row in PACKAGE_NAMES)
# Packages outside the stack that a plan may ask for.
_SUPPORTING = re.compile(
    r"dkms$|linux-(image|headers)-[a-z]|g\+\+(-\d+)?$|gcc(\d*|-toolset-\d+-gcc)-c\+\+$|ocl-icd(-libopencl1)?$"
    r"|kernel([\d.]+|-uek|-64k|-rt)?(-devel(-matched)?)?$|nvidia-driver-pinning-"
    r"|infiniband-diags$|nvidia-container-toolkit$|cuda-compat-|linux-(modules|objects)-nvidia-\d{3}-|python3-dnf-plugin-versionlock"
)


@lru_cache(maxsize=8192)
def upstream(version: str) -> str:
    """1:580.95.05-0ubuntu1 is release 580.95.05."""
    match = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", version)
    return match.group(1) if match else "0"


@lru_cache(maxsize=8192)
def component_of(name: str, version: str) -> Optional[str]:
    for row in PACKAGE_NAMES:
        if re.match(row.name, name) and re.match(row.release, upstream(version)):
            return row.component
    return None


def branch_in_name(name: str) -> Optional[str]:
    """580 of nvidia-driver-580-open. What follows a dot is part of a release, or of a kernel's name."""
    match = re.match(r"[^.]*?-([3-9]\d\d)\b", name)
    return match.group(1) if match else None


def is_bundle(name: str) -> bool:
    """These metapackages only tie a toolkit to one driver, and hold no files."""
    return re.fullmatch(r"cuda(-runtime|-demo-suite)?(-\d+(-\d+)?)?", name) is not None


def is_relevant(name: str, version: str) -> bool:
    if _SUPPORTING.match(name):
        return True
    # One pattern turns away nearly all of a distribution's tens of thousands of names.
    return bool(_OF_ANY_COMPONENT.match(name) and component_of(name, version))


def kept(question: Callable[[Facts, Argument], Answer]) -> Callable[[Facts, Argument], Answer]:
    """Keeps each answer with the facts, which a fleet's snapshots share. lru_cache would hash thousands of offers."""
    shelf = f"answers to {question.__name__}"

    def ask(facts: Facts, argument: Argument) -> Answer:
        answers: Dict[Argument, Answer] = vars(facts).setdefault(shelf, {})
        if argument not in answers:
            answers[argument] = question(facts, argument)
        return answers[argument]

    return ask


@dataclass(frozen=True)
class Package:
    """An installed package."""

    name: str
    version: str
    broken: bool = False  # unpacked or half configured
    hold: Optional[str] = None  # whose: SITE or OURS
    transitional: bool = False  # it is empty, and depends on a package of another driver branch

    @property
    def component(self) -> Optional[str]:
        return component_of(self.name, self.version)


@dataclass(frozen=True)
class Offer:
    """One version of a package that a repository has."""

    name: str
    version: str
    source: str  # nvidia or distro
    transitional: bool = False
    ruled_out_by: Optional[str] = None  # the site's file whose pin forbids this version, or prefers another


@dataclass(frozen=True)
class Offers:
    """What the package lists say."""

    offers: Tuple[Offer, ...] = ()
    has_index: bool = True
    previewed: Tuple[str, ...] = ()  # repositories that were read although they are not configured
    error: Optional[str] = None  # from fetching the lists

    @kept
    def named(self, pattern: str) -> Tuple[Offer, ...]:
        every_name = {offer.name for offer in self.offers}
        names = set(filter(re.compile(pattern).fullmatch, every_name))
        return tuple(offer for offer in self.offers if offer.name in names)

    def at_release(self, pattern: str, release: str) -> Sequence[Offer]:
        return self._by_release(pattern).get(release, ())

    @kept
    def _by_release(self, pattern: str) -> Dict[str, List[Offer]]:
        releases: Dict[str, List[Offer]] = {}
        for offer in self.named(pattern):
            releases.setdefault(upstream(offer.version), []).append(offer)
        return releases


@dataclass(frozen=True)
class Source:
    """A configured repository."""

    file: str
    url: str  # without credentials
    suite: str = ""
    components: Tuple[str, ...] = ()
    signed_by: Optional[str] = None
    key_missing: bool = False
    settings: Tuple[str, ...] = ()  # deb822 fields, besides a key's path, that apt wants alike in all its entries

    @property
    def is_nvidia(self) -> bool:
        signs = r"/compute/cuda/repos/|cuda-repo|/(gpufix-nvidia|cuda-)[^/]* "
        return re.search(signs, f"{self.file} {self.url}") is not None


@dataclass(frozen=True)
class Need:
    """One dependency of an installed package."""

    package: str
    met_by: Tuple[str, ...]  # installed packages
    relation: str  # what another package would have to provide to meet it


@dataclass(frozen=True)
class PackageFacts:
    """What the package manager knows that concerns the stack."""

    manager: Optional[str] = None  # apt or dnf
    installed: Tuple[Package, ...] = ()  # the relevant ones, and any that is broken
    sources: Tuple[Source, ...] = ()
    offers: Optional[Offers] = None  # slow to read, so only read when a plan needs them
    needs: Tuple[Need, ...] = ()  # in WSL: what depends on a Linux driver, and what came along with one
    upgrade_limit: Optional[str] = None  # the driver branch or release that gpufix has told upgrades not to pass
    driver_stream: Optional[str] = None  # the enabled stream of dnf's module nvidia-driver

    @kept
    def named(self, pattern: str) -> Tuple[Package, ...]:
        """Of those that are installed."""
        fits = re.compile(pattern).fullmatch
        return tuple(package for package in self.installed if fits(package.name))

    @kept
    def of_component(self, name: str) -> Tuple[Package, ...]:
        return tuple(package for package in self.installed if package.component == name)
