"""Transactions with apt and dpkg."""

from __future__ import annotations

import contextlib
import glob
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, Sequence

from gpufix.model.errors import HostError
from gpufix.model.packages import APT_LISTS, Package, upstream
from gpufix.model.transactions import PackageChange, PinnedOut, Preview, Saved
from gpufix.onhost.packages import apt_files
from gpufix.onhost.packages.apt_lists import NO_CACHE_FILES, AptLists
from gpufix.onhost.packages.manager import (
    LOCK_PATIENCE,
    check_names,
    complaint,
    targets,
    wait_for_locks,
)
from gpufix.onhost.reading import list_folder, read_text

if TYPE_CHECKING:
    from gpufix.model.steps import Transaction

_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", f"{APT_LISTS}/lock", "/var/cache/apt/archives/lock")
_INSTALL = ("install", "-y", "--no-install-recommends", "--allow-downgrades", "-o", "APT::Get::AutomaticRemove=false")
# apt 3's new solver disregards --ignore-hold, so it could not plan to move a held driver.
_CLASSIC_SOLVER = ("-o", "APT::Solver=internal")
_PAST_HOLDS = ("--ignore-hold", "--allow-change-held-packages")
_KEEP_SETTINGS = ("-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold")
_EVEN_IF_TORN = ("-o", "Dpkg::Options::=--force-remove-reinstreq")
_PIN = "Package: {}\nPin: version {}\nPin-Priority: {}\n\n"


class Apt(AptLists):
    @contextlib.contextmanager
    def _command(self, transaction: Transaction, files: Sequence[str]) -> Iterator[list[str]]:
        import tempfile

        from gpufix.onhost.packages.placeholder import placeholder_files

        check_names(transaction)
        parts = self._declared_parts(transaction)
        packages = [*targets(transaction, "="), *files]
        # A pin alone does not move a part that is installed already.
        present = {package.name for package in self.installed()} if parts else set()
        packages += [f"{name}={version}" for name, version in parts.items() if name in present]
        packages += [f"{name}-" for name in transaction.remove]
        command = [*_INSTALL, *_CLASSIC_SOLVER]
        if not packages:
            command.append("--fix-broken")  # With packages, it would stop apt from adding their dependencies.
        placeholders = placeholder_files(self, transaction.placeholders)
        with tempfile.NamedTemporaryFile(prefix="gpufix-") as preferences, placeholders as made:
            preferences.write(os.fsencode(_preferences(transaction, parts)))
            preferences.flush()
            pinning = ["-o", f"Dir::Etc::Preferences={preferences.name}"]
            yield [*self.options, *pinning, *command, *made, *packages]

    def _declared_parts(self, transaction: Transaction) -> dict[str, str]:
        from gpufix.onhost.packages.apt_policy import declared_versions

        parts = {}
        for pin in transaction.pins:
            if pin.as_declared:
                parts.update(declared_versions(self._apt_cache, transaction.install, pin))
        return parts

    def _site_pinned(self, changes: Iterable[PackageChange]) -> tuple[PinnedOut, ...]:
        from gpufix.onhost.packages.apt_policy import ruled_out_by, site_pins

        pins = site_pins(self._apt_cache)
        pinned = []
        for change in changes:
            if change.new is None or change.new == change.old:
                continue
            file = ruled_out_by(pins, change.name, change.new)
            if file:
                pinned.append(PinnedOut(change.name, change.new, file))
        return tuple(pinned)

    def simulate(self, transaction: Transaction, files: Sequence[str] = ()) -> Preview:
        from gpufix.onhost.packages.apt_output import ONLY_SAY, preview_in

        caches = () if self.options else NO_CACHE_FILES
        with self._command(transaction, files) as command:
            said = self.query("apt-get", *_PAST_HOLDS, *ONLY_SAY, *caches, *command)
        if said.code:
            return Preview(error=complaint(said))
        preview = preview_in(said.out, {package.name: package.version for package in self.installed()})
        return replace(preview, site_pinned=self._site_pinned(preview.changes))

    def prepare(self) -> None:
        wait_for_locks(_LOCKS)
        if list_folder("/var/lib/dpkg/updates") or any(package.broken for package in self.installed()):
            self._configure()  # This also folds dpkg's own journal into its status file.
        torn = [f"{status.name}={status.version}" for status in apt_files.statuses() if status.is_torn]
        if torn:
            self._unpack_again(torn)
            self._configure()

    def _configure(self) -> None:
        with contextlib.suppress(HostError):  # The transaction may bring what they lack.
            self.change("dpkg", "--force-confdef", "--force-confold", "--configure", "-a")

    def _unpack_again(self, packages: Sequence[str]) -> None:
        """A power cut in the middle of unpacking leaves a package that dpkg will neither configure nor remove."""
        import tempfile

        with tempfile.TemporaryDirectory(prefix="gpufix-", dir="/var/cache/apt") as folder:
            for package in packages:
                self.query("apt-get", "download", package, cwd=folder)
            with contextlib.suppress(HostError):  # A rollback can still remove it, or put a saved one over it.
                self.change("dpkg", "--unpack", *glob.glob(f"{folder}/*.deb"))

    def download(self, transaction: Transaction) -> None:
        with self._command(transaction, ()) as command:
            self.change("apt-get", *_PAST_HOLDS, "--download-only", *command)

    def commit(self, transaction: Transaction, files: Sequence[str] = (), *, may_remove: bool = True) -> None:
        guards = ["-o", f"DPkg::Lock::Timeout={LOCK_PATIENCE}"]
        if may_remove:
            guards += _EVEN_IF_TORN
        else:
            guards.append("--no-remove")
        with self._command(transaction, files) as command:
            self.change("apt-get", *guards, *_KEEP_SETTINGS, "-o", "Dpkg::Use-Pty=0", *command)
        # What was only upgraded still counts as a dependency, perhaps of a package that has just been removed.
        wanted = [want.name for want in transaction.install]
        if wanted and may_remove:
            self.change("apt-mark", "manual", *wanted)

    def save(self, packages: Sequence[Package], folder: str) -> list[Saved]:
        from gpufix.onhost.packages.repack import repack

        automatic = self.query("apt-mark", "showauto").out.split()
        # One missing version fails the whole call, and then all of them are packed anew from their files.
        wanted = [f"{package.name}={package.version}" for package in packages]
        self.query("apt-get", "download", *wanted, cwd=folder)
        saved = []
        for package in packages:
            file = _downloaded(package, folder) or repack(self, package, folder)
            saved.append(Saved(package.name, package.version, file, package.name in automatic))
        return saved

    def with_settings(self, names: Sequence[str]) -> list[str]:
        removed = [status.name for status in apt_files.statuses() if status.state == "config-files"]
        return [name for name in removed if name in names]

    def tidy(self, automatic: Sequence[str], purge: Sequence[str]) -> None:
        if automatic:
            self.change("apt-mark", "auto", *automatic)
        leftovers = self.with_settings(purge)
        if leftovers:
            self.change("dpkg", "--purge", *leftovers)

    def set_holds(self, hold: Sequence[str], release: Sequence[str]) -> None:
        if release:
            self.change("apt-mark", "unhold", *release)
        if hold:
            self.change("apt-mark", "hold", *hold)


def _preferences(transaction: Transaction, parts: Mapping[str, str]) -> str:
    """The transaction's pins, and after them the site's own."""
    text = ""
    for name, version in parts.items():
        text += _PIN.format(name, version, 1002)
    for pin in transaction.pins:
        if pin.as_declared:
            continue
        text += _PIN.format(pin.packages, pin.version, 1002)
        text += _PIN.format(pin.packages, f"{upstream(pin.version)}-*", 1001)
    return text + read_text("/etc/apt/preferences")


def _downloaded(package: Package, folder: str) -> str | None:
    name, _, architecture = package.name.partition(":")
    version = package.version.replace(":", "%3a")
    files = glob.glob(f"{folder}/{name}_{version}_{architecture or '*'}.deb")
    if not architecture:
        files = [file for file in files if not file.endswith("_i386.deb")]
    return min(files, default=None)
