"""A Linux driver's packages in WSL, where only Windows's libraries can reach the GPU."""

from collections.abc import Iterator

from gpufix.distros import find_family
from gpufix.model import names
from gpufix.model.packages import is_bundle
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Placeholder
from gpufix.model.view import Copy
from gpufix.planner.advice.evidence import describe, why_it_wins
from gpufix.planner.advice.windows import windows_libcuda
from gpufix.planner.context import Context, Diagnosis, Fix, Rules, by_hand, diagnose
from gpufix.planner.fixes import provision
from gpufix.planner.fixes.remedies import link_in_own_folder, list_folder

_JUDGED = (names.LIBCUDA, names.LIBCUDA_LINK, names.NVML)
# None of these matches a package of the toolkit or of the container toolkit.
_DRIVER_PATTERNS = (
    "libcuda1",
    "libnvidia-*-cuda1",
    "libnvidia-compute*",
    "libnvidia-ml1",
    "nvidia-driver*",
    "cuda-drivers*",
    "nvidia-open",
    "nvidia-open-*",
    "nvidia-*dkms*",
    "kmod-nvidia*",
    "xorg-x11-drv-nvidia*",
)


def linux_driver(context: Context) -> Iterator[Diagnosis]:
    good = windows_libcuda(context)
    if context.snapshot.platform.kind != "wsl2" or good is None:
        return
    wrong = _linux_winners(context)
    if not wrong:
        return
    evidence = []
    for name, winner in wrong.items():
        evidence.append(f"{name} resolves to {describe(context, winner)}")
        evidence.append(why_it_wins(context, winner))
    if names.LIBCUDA not in wrong and names.LIBCUDA_LINK in wrong:
        evidence.append(f"A program that opens {names.LIBCUDA_LINK} first gets that file for both names")
    evidence.append(f"Windows's own is {good.path}")
    if not _is_listed(context):
        evidence.append(_why_windows_is_unlisted(context))
    evidence += context.symptoms()
    first = next(iter(wrong))
    summary = f"A Linux driver's {first} is loaded in place of Windows's"
    fix = _remove(context) + _lead_to(context, good)
    yield diagnose("wsl-linux-driver", summary, evidence, fix)


def _installed_drivers(context: Context) -> set[str]:
    installed = context.snapshot.packages.installed
    return {package.name for package in installed if package.component == "driver"}


def _linux_winners(context: Context) -> dict[str, Copy]:
    """The libraries that the loader takes from a Linux driver's package."""
    drivers = _installed_drivers(context)
    winners = {}
    for name in _JUDGED:
        winner = context.view.library(name).winner
        if winner and context.file(winner.real).package in drivers:
            winners[name] = winner
    return winners


def _is_listed(context: Context) -> bool:
    return any(entry.real == names.WSL_LIBRARIES for entry in context.snapshot.loader_conf)


def _why_windows_is_unlisted(context: Context) -> str:
    reason = "wsl.conf has ldconfig = false"
    if context.snapshot.wsl.lists_libraries:
        reason = "ld.wsl.conf is missing"
    return f"No conf file lists {names.WSL_LIBRARIES}: {reason}"


def _lead_to(context: Context, good: Copy) -> Fix:
    """In files of our own, since WSL writes ld.wsl.conf anew at each start."""
    fix = link_in_own_folder(context, {names.LIBCUDA_LINK: good.path})
    if not _is_listed(context):
        fix += list_folder(context, names.FIRST_CONF, good.folder)
    return fix


def _remove(context: Context) -> Fix:
    leaving = _with_dependants(context, _library_packages(context))
    remove = tuple(sorted(leaving))
    listed = ", ".join(remove)
    family = find_family(context.snapshot)
    if family is None:
        return by_hand(f"Remove {listed} with this distribution's package manager.")
    transaction = Transaction(remove=remove, replaces=("driver",), placeholders=_placeholders(context, leaving))
    patterns = tuple(dict.fromkeys(_DRIVER_PATTERNS + remove))
    location = context.file(family.exclusion_file).location
    exclusion = family.exclude(location, patterns)
    keep_out = context.change(family.exclusion_file, exclusion, f"Keep {listed} from coming back")
    return provision.transact(transaction) + keep_out


def _library_packages(context: Context) -> set[str]:
    """The driver packages that hold a copy of a library that Windows supplies."""
    drivers = _installed_drivers(context)
    packages = set()
    for name in (*_JUDGED, names.PTX_COMPILER):
        for copy in context.view.library(name).copies:
            owner = context.file(copy.real).package
            if owner and owner in drivers:
                packages.add(owner)
    return packages


def _with_dependants(context: Context, leaving: set[str]) -> set[str]:
    """The rest of the driver goes too, as far as it depends on these. Anything else stays."""
    drivers = _installed_drivers(context)
    needs = context.snapshot.packages.needs
    stranded = {need.package for need in needs if leaving.issuperset(need.met_by)}
    followers = {name for name in stranded if name in drivers or is_bundle(name)}
    if followers <= leaving:
        return leaving
    return _with_dependants(context, leaving | followers)


def _placeholders(context: Context, leaving: set[str]) -> tuple[Placeholder, ...]:
    provides = set()
    brought: set[str] = set()
    for need in context.snapshot.packages.needs:
        if need.package not in leaving and leaving.issuperset(need.met_by):
            provides.add(need.relation)
        elif need.package in leaving and is_bundle(need.package):
            brought.update(need.met_by)
    drivers = _installed_drivers(context)
    # A toolkit that came with a bundle would go at the next autoremove.
    keeps = brought - leaving - drivers
    if not provides and not keeps:
        return ()
    placeholder = Placeholder(
        name=f"gpufix-in-place-of-{min(leaving & drivers)}",
        provides=tuple(sorted(provides)),
        keeps=tuple(sorted(keeps)),
    )
    return (placeholder,)


RULES: Rules = {"operation": (linux_driver,)}
