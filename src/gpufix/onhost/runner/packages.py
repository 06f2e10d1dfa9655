"""A package transaction and its inverse."""

from __future__ import annotations

import os
from typing import Callable, Iterable, Sequence

from gpufix.model.errors import HostError
from gpufix.model.journal import Effect, Held, Installed
from gpufix.model.packages import OURS, OWN_HOLDS, SITE, Package
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Preview, Saved, Want
from gpufix.onhost.packages import manager_for
from gpufix.onhost.packages.manager import Manager
from gpufix.onhost.packages.survey import preview_of
from gpufix.onhost.probes.platform import probe_platform
from gpufix.onhost.runner import files
from gpufix.onhost.runner.journal import Journal

Record = Callable[[Effect, Callable[[], None]], None]

_HEADROOM = 100 << 20


def manager_of(journal: Journal) -> Manager:
    manager = manager_for(probe_platform(), journal.proxies)
    if manager is None:
        raise HostError("this distribution has neither apt nor dnf")
    manager.log = journal.log
    return manager


def transact(journal: Journal, transaction: Transaction, shown: Preview | None, record: Record) -> None:
    manager = manager_of(journal)
    if transaction.starts_nothing:
        manager.env["SYSTEMD_OFFLINE"] = "1"
    manager.prepare()
    trouble = None
    if transaction.install:
        trouble = manager.update()

    shown = shown or Preview()
    preview = preview_of(manager, transaction) or Preview()
    permitted = {*transaction.remove, *shown.removals}
    _refuse_surprises(preview, permitted, trouble)
    if set(preview.unsaveable) - set(shown.unsaveable):
        names = ", ".join(preview.unsaveable)
        raise HostError(f"{names} could not be put back by a rollback, and the plan did not say so")

    if preview.changes or any(package.broken for package in manager.installed()):
        effect = _stock_up(manager, journal, transaction, preview)
        _hold(manager, (), record)
        may_remove = bool(preview.removals)
        record(effect, lambda: manager.commit(transaction, may_remove=may_remove))

    held = []
    for package in manager.installed():
        if package.component in transaction.hold and package.hold != SITE:
            held.append(package.name)
    _hold(manager, held, record)


def _refuse_surprises(preview: Preview, permitted: set[str], trouble: str | None = None) -> None:
    if preview.error and trouble:
        raise HostError(f"{preview.error}; fetching the lists had failed: {trouble}")
    if preview.error:
        raise HostError(preview.error)
    if preview.site_held:
        raise HostError(f"it would change {', '.join(preview.site_held)}, which this site holds")
    unplanned = sorted(set(preview.removals) - permitted)
    if unplanned:
        raise HostError(f"it would also remove {', '.join(unplanned)}, which the plan did not show")


def _stock_up(manager: Manager, journal: Journal, transaction: Transaction, preview: Preview) -> Installed:
    """Fetch the new packages and save the old ones first, so that neither direction depends on the repository."""
    _check_room(preview)
    manager.download(transaction)
    folder = os.path.join(journal.folder, "packages")
    os.makedirs(folder, mode=0o700, exist_ok=True)

    replaced = []
    added = []
    for change in preview.changes:
        if change.old:
            replaced.append(Package(change.name, change.old))
        if change.new:
            added.append(Want(change.name, change.new))

    saved = []
    if replaced:
        saved = manager.save(replaced, folder)
    configured = manager.with_settings([want.name for want in added])
    return Installed(tuple(added), tuple(saved), tuple(configured))


def _check_room(preview: Preview) -> None:
    for path in ("/etc", "/usr", "/var"):
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            raise HostError(f"{path} is read-only, so packages would be left half installed")

    sizes = {"/usr": preview.disk_bytes, "/var/cache": preview.download_bytes, "/var/lib": 0}
    if any(change.old for change in preview.changes):
        # The saved packages are taken to be as large as the new ones.
        sizes["/var/lib"] = preview.download_bytes

    needs: dict[int, tuple[str, int]] = {}  # by file system: the first path on it, and the total
    for path, size in sizes.items():
        device = os.stat(path).st_dev
        first, total = needs.get(device, (path, _HEADROOM))
        needs[device] = (first, total + size)

    for path, size in needs.values():
        space = os.statvfs(path)
        free = space.f_bavail * space.f_frsize
        if free < size:
            raise HostError(f"{path} has {free >> 20} MiB free, and this needs {size >> 20} MiB")


def _hold(manager: Manager, names: Sequence[str], record: Record) -> None:
    before = tuple(sorted(package.name for package in manager.installed() if package.hold == OURS))
    after = tuple(sorted(set(names)))
    if before != after:
        record(Held(before, after), lambda: set_own_holds(manager, names))


def set_own_holds(manager: Manager, names: Sequence[str]) -> None:
    """Our list is widened first and narrowed last, so that a hold of ours is never taken for the site's."""
    installed = manager.installed()
    ours = {package.name for package in installed if package.hold == OURS}
    wanted = {package.name for package in installed if package.name in names and package.hold != SITE}
    _write_holds(ours | wanted)
    manager.set_holds(sorted(wanted - ours), sorted(ours - wanted))
    _write_holds(wanted)


def _write_holds(names: set[str]) -> None:
    content = "".join(f"{name}\n" for name in sorted(names)).encode()
    files.put(OWN_HOLDS, files.new_file(content, 0o644), content)


def _inverse(manager: Manager, effect: Installed) -> tuple[Transaction, list[str]]:
    """What to remove, and the saved files to install."""
    installed = manager.installed()
    versions = _versions(installed)
    earlier = {saved.name for saved in effect.replaced}

    remove = []
    for want in effect.added:
        present = versions.get(want.name, set())
        if want.name in earlier or want.version not in present:
            continue
        if len(present) > 1:  # rpm keeps several kernels' packages under one name.
            remove.append(f"{want.name}-{want.version}")
        else:
            remove.append(want.name)

    whole = _versions(package for package in installed if not package.broken)
    back = []
    for saved in effect.replaced:
        if saved.file and saved.version not in whole.get(saved.name, ()):
            back.append(saved.file)
    return Transaction(remove=tuple(remove)), back


def _versions(packages: Iterable[Package | Want | Saved]) -> dict[str, set[str | None]]:
    by_name: dict[str, set[str | None]] = {}
    for package in packages:
        by_name.setdefault(package.name, set()).add(package.version)
    return by_name


def _simulate_inverse(manager: Manager, effect: Installed, transaction: Transaction, back: list[str]) -> None:
    preview = preview_of(manager, transaction, back) or Preview()
    added = {want.name for want in effect.added}
    _refuse_surprises(preview, permitted=added)


def conflict(journal: Journal, effect: Installed, changed_later: set[str]) -> str | None:
    """`changed_later` are packages of later steps, which will have been undone by then."""
    manager = manager_of(journal)
    known = _versions([*effect.added, *effect.replaced])
    now = _versions(manager.installed())

    drifted = []
    for name in sorted(known.keys() - changed_later):
        if name in now and now[name].isdisjoint(known[name]):
            drifted.append(name)
    if drifted:
        return f"{', '.join(drifted)} changed version after the run"

    lost = [saved.name for saved in effect.replaced if not _is_on_disk(saved)]
    for saved in effect.replaced:
        if saved.name in lost and saved.version not in now.get(saved.name, ()):
            return f"the earlier {', '.join(lost)} could not be saved"

    transaction, back = _inverse(manager, effect)
    if changed_later or not (transaction.remove or back):
        return None
    try:
        _simulate_inverse(manager, effect, transaction, back)
    except HostError as error:
        return f"the packages cannot be put back: {error}"
    return None


def _is_on_disk(saved: Saved) -> bool:
    return saved.file is not None and os.path.exists(saved.file)


def revert(journal: Journal, effect: Installed) -> None:
    manager = manager_of(journal)
    manager.prepare()
    transaction, back = _inverse(manager, effect)
    if transaction.remove or back:
        _simulate_inverse(manager, effect, transaction, back)
        manager.commit(transaction, back)

    added = {want.name for want in effect.added}
    earlier = {saved.name for saved in effect.replaced}
    new = added - earlier - set(effect.keep_settings)
    automatic = [saved.name for saved in effect.replaced if saved.automatic]
    manager.tidy(automatic, sorted(new))
