"""dnf and rpm."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Iterator, Sequence

from gpufix.model.errors import HostError
from gpufix.model.packages import COMPONENT_GLOBS, DNF_SETTINGS, SITE, Offer, Package
from gpufix.model.transactions import Preview, Saved, Want
from gpufix.onhost.packages import dnf_files, dnf_output
from gpufix.onhost.packages.database import own_holds, whose_hold
from gpufix.onhost.packages.dnf_command import DnfCommand
from gpufix.onhost.packages.dnf_output import plain
from gpufix.onhost.packages.manager import check_names, complaint, offers_from, targets, wait_for_locks

if TYPE_CHECKING:
    from gpufix.model.steps import Transaction

_GLOBS = (*COMPONENT_GLOBS, "dkms", "kernel*", "gcc*-c++", "ocl-icd", "*-versionlock", "infiniband-diags")
_EXTRA_MODULES = re.compile(r"kernel[\d.]*-modules-extra")
_NO_REPOSITORIES = "--disablerepo=*"
_LOCK_OF_DNF_5 = "/run/dnf/rpmtransaction.lock"


class Dnf(DnfCommand):
    name = "dnf"
    exclusion_file = DNF_SETTINGS

    def is_relevant(self, name: str, version: str) -> bool:
        return super().is_relevant(name, version) or bool(_EXTRA_MODULES.fullmatch(name))

    def installed(self) -> list[Package]:
        listing = self.query("rpm", "-qa", "--qf", "%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n").out
        ours = own_holds()
        locks = dnf_files.locked_names(self._is_dnf_5)
        patterns = [lock for lock in locks if "*" in lock]
        packages = []
        for name, version in re.findall(r"^(\S+) (\S+)$", listing, re.MULTILINE):
            if name == "gpg-pubkey":
                continue
            hold = None
            if any(_matches(name, version, pattern) for pattern in patterns):
                hold = SITE
            elif name in locks:
                hold = whose_hold(name, ours)
            packages.append(Package(name, plain(version), hold=hold))
        return packages

    def driver_stream(self) -> str | None:
        return dnf_files.driver_stream()

    def offers(self, nvidia_urls: Sequence[str]) -> list[Offer] | None:
        form = "%{name} %{epoch}:%{version}-%{release} %{repoid}\n"
        found = self._list("--available", form, _GLOBS)
        if found.code or not found.out.strip():
            return None
        rows = []
        for name, version, repository in re.findall(r"^(\S+) (\d+:\S+) (\S+)$", found.out, re.MULTILINE):
            if self.is_relevant(name, version):
                rows.append((name, plain(version), repository))
        nvidia = {source.suite for source in self.sources() if source.is_nvidia}
        return offers_from(rows, nvidia)

    def simulate(self, transaction: Transaction, files: Sequence[str] = ()) -> Preview | None:
        if os.geteuid() != 0:
            return None
        installed = {package.name: package.version for package in self.installed()}
        pinned = self._with_pins(transaction)
        with self._command(pinned, files) as command:
            if not command:
                return Preview()
            # Of two settings of disable_excludes, the later counts.
            finished = self._ask("--assumeno", *command, *self._past_holds())
        output = finished.out + finished.err
        if dnf_output.is_refusal(finished.code, output):
            return Preview(error=complaint(finished))

        changes = sorted(dnf_output.changes_in(finished.out, installed), key=lambda change: change.name)
        preview = Preview(tuple(changes), dnf_output.download_bytes(output), dnf_output.disk_bytes(output))
        if files:
            return preview
        return self._held_against_offers(preview)

    def _held_against_offers(self, preview: Preview) -> Preview:
        """A rollback needs the present versions, and getting past dnf 5's locks got past the exclusions too."""
        old = [Package(change.name, change.old) for change in preview.changes if change.old]
        new = []
        if self._is_dnf_5 and self._past_holds():
            new = [Package(change.name, change.new) for change in preview.changes if change.new]
        offered = self._offered([*old, *new])
        excluded = [_spelled(package) for package in new if package not in offered]
        if excluded:
            return Preview(error=f"it needs {', '.join(excluded)}, which this site excludes")
        return replace(preview, unsaveable=tuple(package.name for package in old if package not in offered))

    def _offered(self, packages: Sequence[Package]) -> list[Package]:
        if not packages:
            return []
        listing = self._list("--available", "%{name} %{epoch}:%{version}-%{release}\n", map(_spelled, packages)).out
        found = {(name, plain(version)) for name, version in re.findall(r"^(\S+) (\S+)$", listing, re.MULTILINE)}
        return [package for package in packages if (package.name, package.version) in found]

    def _with_pins(self, transaction: Transaction) -> Transaction:
        check_names(transaction)
        if not transaction.pins:
            return transaction
        if transaction not in self._pinned:
            self._pinned[transaction] = self._resolve_pins(transaction)
        return self._pinned[transaction]

    @cached_property
    def _pinned(self) -> dict[Transaction, Transaction]:
        """So that what is simulated, downloaded and run is the same."""
        return {}

    def _resolve_pins(self, transaction: Transaction) -> Transaction:
        from gpufix.onhost.packages import dnf_pins

        patterns = [pattern for pin in transaction.pins for pattern in pin.packages.split()]
        offered = dnf_pins.requirements_in(self._list("--available", dnf_pins.QUERY_FORMAT, patterns).out)
        dependencies = dnf_pins.pinned_dependencies(transaction.install, transaction.pins, offered)
        return replace(transaction, install=(*transaction.install, *dependencies))

    @contextmanager
    def _command(self, transaction: Transaction, files: Sequence[str], may_remove: bool = True) -> Iterator[list[str]]:
        """The words that make dnf do all of it in one transaction. There are none where nothing is left to do."""
        install = [*targets(transaction, "-"), *files]
        remove = self._still_installed(transaction.remove)
        options = []
        if not transaction.install:
            options.append(_NO_REPOSITORIES)
        if files:
            # A rollback's files must get past the exclusion that keeps a Linux driver out of WSL.
            options.append("--setopt=disable_excludes=main")
        erasing = ["--allowerasing"] if may_remove else []

        if not install:
            yield [*options, "remove", *remove] if remove else []
        elif not remove:
            yield [*options, "install", *erasing, *install]
        elif self._is_dnf_5:
            yield [*options, "do", *erasing, "--action=install", *install, "--action=remove", *remove]
        else:
            import shlex

            with tempfile.NamedTemporaryFile("w", prefix="gpufix-") as script:
                script.write(f"install {shlex.join(install)}\nremove {shlex.join(remove)}\nrun\n")
                script.flush()
                yield [*options, *erasing, "shell", script.name]

    def prepare(self) -> None:
        """dnf 4 waits for another dnf, but neither dnf waits for rpm. Nothing is ever left half configured."""
        rpm_lock = self.query("rpm", "--eval", "%{_rpmlock_path}").out.strip()
        wait_for_locks((rpm_lock, _LOCK_OF_DNF_5))

    def download(self, transaction: Transaction) -> None:
        if transaction.install:
            words = targets(self._with_pins(transaction), "-")
            self._change(*self._past_holds(), "-y", "install", "--allowerasing", *words, "--downloadonly")

    def commit(self, transaction: Transaction, files: Sequence[str] = (), *, may_remove: bool = True) -> None:
        pinned = self._with_pins(transaction)
        before = {package.name for package in self.installed()}
        with self._command(pinned, files, may_remove) as command:
            if command:
                self._change("-y", *command)
        self._check_done(pinned, files)
        dependencies = [want.name for want in pinned.install if want not in transaction.install]
        self.tidy([name for name in dependencies if name not in before], ())

    def _check_done(self, transaction: Transaction, files: Sequence[str]) -> None:
        """dnf 4's shell ends with 0 whatever went wrong."""
        wants = list(transaction.install)
        if files:
            listing = self.query("rpm", "-qp", "--qf", "%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n", *files).out
            wants += [Want(name, plain(version)) for name, version in map(str.split, listing.splitlines())]
        present = {Want(package.name, package.version) for package in self.installed()}
        undone = [want.name for want in wants if want.version and want not in present]
        undone += self._still_installed(transaction.remove)
        if undone:
            raise HostError(f"dnf failed to change {', '.join(undone)} (its output is in {self.log})")

    def _still_installed(self, spellings: Sequence[str]) -> list[str]:
        present = set()
        for package in self.installed():
            present.add(package.name)
            present.add(_spelled(package))
        return [spelling for spelling in spellings if spelling in present]

    def save(self, packages: Sequence[Package], folder: str) -> list[Saved]:
        by_hand = self._names("--userinstalled")
        wanted = [_spelled(package) for package in self._offered(packages)]
        if wanted:
            self._change(*self._past_holds(), "-y", "download", f"--destdir={folder}", *wanted)
        saved = []
        for package in packages:
            without_epoch = package.version.rpartition(":")[2]
            files = glob.glob(f"{folder}/{package.name}-{without_epoch}.*.rpm")
            file = max(files, default=None)
            saved.append(Saved(package.name, package.version, file, automatic=package.name not in by_hand))
        return saved

    def with_settings(self, names: Sequence[str]) -> list[str]:
        return []

    def tidy(self, automatic: Sequence[str], purge: Sequence[str]) -> None:
        if automatic:
            verb = "dependency" if self._is_dnf_5 else "remove"
            self.change("dnf", *self._settings(), _NO_REPOSITORIES, "-y", "mark", verb, *automatic)

    def set_holds(self, hold: Sequence[str], release: Sequence[str]) -> None:
        if release:
            self.change("dnf", *self._settings(), _NO_REPOSITORIES, "versionlock", "delete", *release)
        if hold:
            self.change("dnf", *self._settings(), _NO_REPOSITORIES, "versionlock", "add", *hold)


def _spelled(package: Package) -> str:
    return f"{package.name}-{package.version}"


def _matches(name: str, version: str, pattern: str) -> bool:
    """A lock's pattern can take in the version, as *nvidia*580* does."""
    return fnmatch.fnmatchcase(name, pattern) or fnmatch.fnmatchcase(f"{name}-{version}", pattern)
