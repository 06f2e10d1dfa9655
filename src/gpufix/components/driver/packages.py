"""The packages that make one release of the driver."""

import re
from functools import lru_cache

from gpufix.components.choices import Choice, Situation, offers_named
from gpufix.knowledge import package_names, vendor
from gpufix.model.names import version_key
from gpufix.model.node import PERSISTENCE_SERVICE
from gpufix.model.packages import DRIVER_GLOBS, Offer, branch_in_name
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Pin, Want

_FOLLOWS_THE_RELEASE = f"{package_names.LIBCUDA_PART}|nvidia-(driver|opencl-icd)"
# Ubuntu's names: a part, the branch, the line, the flavour, and for prebuilt modules the kernel.
_UBUNTU_NAME = re.compile(r"(?P<part>[^.]+?)-\d{3}(?P<line>-server)?(?P<flavour>-open)?(?P<kernel>-.+)?")
_HAS_A_FLAVOUR = f"nvidia-(headless|kernel-source|driver)-.*|{package_names.KERNEL_PART}"


@lru_cache(maxsize=8192)
def family_of(offer: Offer) -> package_names.DriverFamily | None:
    for family in package_names.DRIVER_FAMILIES:
        if family.source == offer.source and re.fullmatch(family.lead, offer.name):
            return family
    return None


def names_another_branch(package: str, release: str) -> bool:
    branch = branch_in_name(package)
    return branch is not None and int(branch) != vendor.branch_of(release)


def at_release(snapshot: Snapshot, pattern: str, release: str, source: str | None = None) -> Want | None:
    """From `source` if it has one."""
    offers = snapshot.packages.offers
    found = offers.at_release(pattern, release) if offers else ()
    if not found:
        return None
    best = max(found, key=lambda offer: (offer.source == source, version_key(offer.version)))
    return Want(best.name, best.version)


def transaction_for(choice: Choice, situation: Situation) -> Transaction:
    snapshot = situation.snapshot
    lead = choice.offer
    assert lead
    family = family_of(lead)
    assert family

    companions = list(family.companions)
    if family.opencl and situation.wanted.opencl.is_wanted:
        companions.append(family.opencl)
    if family.headless:
        companions += _headless_parts(snapshot, lead)
    if lead.source == "nvidia":  # It builds the daemon for each release, and a distribution does not.
        companions += [package.name for package in snapshot.packages.named(PERSISTENCE_SERVICE)]
    headless = situation.wanted.driver.headless
    if family.headless is None and headless is False:
        companions.append(package_names.DEBIANS_DESKTOP)
    dropped = []
    for name in _tied_to_the_release(snapshot, lead):
        is_another_driver = names_another_branch(name, choice.version) or _is_another_line(name, lead, snapshot)
        is_unwanted = headless and re.fullmatch(package_names.DISPLAY_PART, name)
        if is_another_driver or is_unwanted or _is_another_flavour(name, choice):
            dropped.append(name)
        elif re.fullmatch(_FOLLOWS_THE_RELEASE, name):
            companions.append(name)

    patterns = [re.escape(name) for name in companions]
    wants = [Want(lead.name, lead.version)]
    for pattern in patterns:
        want = at_release(snapshot, pattern, choice.version, lead.source)
        if want and want not in wants:
            wants.append(want)
    return Transaction(
        install=tuple(wants),
        remove=tuple(dropped),
        pins=(Pin(DRIVER_GLOBS, lead.version),),
        replaces=("driver",),
    )


def _tied_to_the_release(snapshot: Snapshot, lead: Offer) -> list[str]:
    """The installed packages that must move to the new release, or go."""
    names = []
    for package in snapshot.packages.installed:
        is_prebuilt = re.fullmatch(package_names.PREBUILT_MODULES, package.name)
        is_of_the_driver = package.component == "driver" or is_prebuilt
        if not is_of_the_driver or package.name == lead.name:
            continue
        is_of_another_architecture = ":" in package.name
        is_loose = re.fullmatch(package_names.LOOSELY_VERSIONED, package.name)
        if not is_of_another_architecture and not is_loose:
            names.append(package.name)
    return names


def _headless_parts(snapshot: Snapshot, lead: Offer) -> list[str]:
    """Ubuntu's headless package asks for no version of its parts, and leaves out nvidia-smi and the video libraries."""
    name = _UBUNTU_NAME.fullmatch(lead.name)
    if name is None:
        return []
    suffix = lead.name.removeprefix(name["part"])
    parts = [f"nvidia-headless-no-dkms{suffix}", _counterpart("nvidia-utils", lead)]
    for package in snapshot.packages.installed:
        old = _UBUNTU_NAME.fullmatch(package.name)
        if old is None or package.component != "driver":
            continue
        if not re.fullmatch(f"{_HAS_A_FLAVOUR}|{package_names.DISPLAY_PART}", package.name):
            parts.append(_counterpart(old["part"], lead))
    installed_module = snapshot.packages.named(f"nvidia-dkms{suffix}")
    return parts + [package.name for package in installed_module]


def _counterpart(part: str, lead: Offer) -> str:
    line = "-server" if is_server(lead.name) else ""
    return f"{part}-{branch_in_name(lead.name)}{line}"


def is_server(package: str) -> bool:
    name = _UBUNTU_NAME.fullmatch(package)
    return bool(name and name["line"])


def _is_another_line(package: str, lead: Offer, snapshot: Snapshot) -> bool:
    """Some parts, such as the fabric manager, come only once and serve the -server line without saying so."""
    name = _UBUNTU_NAME.fullmatch(package)
    if name is None or is_server(package) == is_server(lead.name):
        return False
    if name["line"] or re.fullmatch(package_names.PREBUILT_MODULES, package):
        return True
    return bool(offers_named(re.escape(_counterpart(name["part"], lead)), snapshot))


def _is_another_flavour(package: str, choice: Choice) -> bool:
    if re.fullmatch(f"{package_names.KERNEL_PART}|{package_names.PREBUILT_MODULES}", package):
        is_open = "open" in package
        wants_open = choice.flavour == "open"
        return is_open != wants_open
    others = [family for family in package_names.DRIVER_FAMILIES if family.flavour != choice.flavour]
    return any(re.fullmatch(family.lead, package) for family in others)
