"""Do the persistence daemon and DCGM run as the recipe says?"""

from collections.abc import Iterator

from gpufix.components.driver.packages import at_release
from gpufix.model import names
from gpufix.model.node import DCGM_SERVICE, NO_PERSISTENCE_FLAG, PERSISTENCE_SERVICE, NodeSettings, Service
from gpufix.model.packages import upstream
from gpufix.model.steps import StartService, Transaction, WriteFile
from gpufix.model.transactions import Want
from gpufix.planner.context import REBOOT, Context, Diagnosis, Fix, Intent, Rules, by_hand, diagnose
from gpufix.planner.fixes import provision
from gpufix.planner.fixes.node import is_final_driver_loaded, settings_of

_CODE = "driver-settings"
_RUNNING = Service(is_enabled=True, is_active=True)
_STOPPED = Service(is_enabled=False, is_active=False)
_DROP_IN = "# Written by gpufix, from the recipe's persistence.\n[Service]\nExecStart=\nExecStart={}\n"


def persistence(context: Context) -> Iterator[Diagnosis]:
    settings = settings_of(context)
    is_wanted = context.wanted.driver.persistence
    if settings is None or is_wanted is None:
        return
    service = settings.services.get(PERSISTENCE_SERVICE)
    if service is None:
        if is_wanted:
            yield from _missing_daemon(context)
        return
    if not is_wanted and service == _STOPPED:
        return

    summary = f"Persistence mode is {'off' if is_wanted else 'on'}, against the recipe"
    command = settings.persistence_command
    # Ubuntu's unit starts the daemon with persistence mode off.
    if command and (NO_PERSISTENCE_FLAG in command.split()) == is_wanted:
        fix = _set_mode(context, command, is_wanted=is_wanted)
        yield diagnose(_CODE, summary, [f"{PERSISTENCE_SERVICE} is started as: {command}"], fix)
    elif not is_final_driver_loaded(context):
        return
    elif is_wanted and service != _RUNNING:
        yield _start_persistence(service)
    elif service.is_active and settings.runs_without_persistence == is_wanted:
        yield _old_mode(summary, settings)


def _old_mode(summary: str, settings: NodeSettings) -> Diagnosis:
    if settings.persistence_command is None:
        return diagnose(_CODE, summary, [], by_hand(f"Change how {PERSISTENCE_SERVICE} is started."))
    return diagnose(_CODE, summary, [f"{PERSISTENCE_SERVICE} still runs with its earlier flags"], REBOOT)


def _set_mode(context: Context, command: str, *, is_wanted: bool) -> Fix:
    words = [word for word in command.split() if word not in (NO_PERSISTENCE_FLAG, "--persistence-mode")]
    if not is_wanted:
        words.append(NO_PERSISTENCE_FLAG)
    path = names.PERSISTENCE_DROP_IN
    change = WriteFile(context.file(path).location, _DROP_IN.format(" ".join(words)))
    return context.change(path, change, f"Change the flags of {PERSISTENCE_SERVICE}")


def _missing_daemon(context: Context) -> Iterator[Diagnosis]:
    selection = context.resolution.selection
    if selection is None:
        return
    fix = provision.unless_listed(context, PERSISTENCE_SERVICE)
    if fix is None:
        want = _daemon_package(context)
        if want:
            fix = provision.transact(Transaction((want,)))
        elif "driver" in selection.to_install:
            return  # Ubuntu's drivers have it inside another package.
        else:
            fix = by_hand(f"Install {PERSISTENCE_SERVICE} the way the driver was installed.")
    yield diagnose(_CODE, f"Persistence mode needs {PERSISTENCE_SERVICE}, which is not installed", [], fix)


def _daemon_package(context: Context) -> Want | None:
    """NVIDIA builds it for each release. A distribution has one that goes with its own driver."""
    selection = context.resolution.selection
    driver = selection.driver if selection else None
    if driver is None or driver.source is None:
        return None
    offers = [offer for offer in provision.offers_of(context, PERSISTENCE_SERVICE) if offer.source == driver.source]
    if not offers:
        return None
    release = driver.version if driver.source == "nvidia" else upstream(offers[0].version)
    return at_release(context.snapshot, PERSISTENCE_SERVICE, release, driver.source)


def dcgm(context: Context) -> Iterator[Diagnosis]:
    settings = settings_of(context)
    wanted = context.wanted.dcgm
    if settings is None or not wanted.is_wanted or "dcgm" in context.resolution.unmet:
        return
    service = settings.services.get(DCGM_SERVICE)
    if service and service != _RUNNING and is_final_driver_loaded(context):
        yield _start_dcgm(service)


def after_an_install(context: Context) -> Iterator[Diagnosis]:
    """Whether a package starts its own service is up to the distribution."""
    settings = settings_of(context)
    if settings is None or context.options.image:
        return
    if context.wanted.driver.persistence and settings.services.get(PERSISTENCE_SERVICE) != _RUNNING:
        yield _start_persistence(_STOPPED)
    if context.wanted.dcgm.is_wanted and settings.services.get(DCGM_SERVICE) != _RUNNING:
        yield _start_dcgm(_STOPPED)


def _start_persistence(service: Service) -> Diagnosis:
    summary = f"Persistence mode needs {PERSISTENCE_SERVICE}, which {_fault_of(service)}"
    return diagnose(_CODE, summary, [], _start(PERSISTENCE_SERVICE))


def _start_dcgm(service: Service) -> Diagnosis:
    summary = f"DCGM's service {_fault_of(service)}"
    return diagnose("version-drift", summary, [], _start(DCGM_SERVICE), components=("dcgm",))


def _fault_of(service: Service) -> str:
    return "does not start at boot" if service.is_active else "is not running"


def _start(service: str) -> Fix:
    return Fix((Intent(StartService(service)),))


RULES: Rules = {"installation": (persistence, dcgm), "after-any-install": (after_an_install,)}
