"""What gpufix needs from a package manager in order to survey and change packages."""

from __future__ import annotations

import fcntl
import os
import re
import time
from abc import abstractmethod
from typing import TYPE_CHECKING, Mapping, Sequence

from gpufix.model.errors import HostError
from gpufix.model.names import PROXIES
from gpufix.model.packages import Offer, Package
from gpufix.model.transactions import Preview, Repository, Saved
from gpufix.onhost.packages.database import Database, without_credentials
from gpufix.onhost.process import SYSTEM_ENV, Finished, find_tool, run, run_to_its_end

if TYPE_CHECKING:
    from gpufix.model.steps import Transaction

LOCK_PATIENCE = 900
_QUERY_DEADLINE = 900
_FETCH_DEADLINE = 60
# A leading dash would be an option, and to apt a trailing one means "remove".
_NAME = re.compile(r"[A-Za-z0-9][\w.+:-]*(?<!-)\Z", re.ASCII)
_VERSION = re.compile(r"[0-9][\w.+:~^-]*\Z", re.ASCII)
_ONLY_NVIDIAS = re.compile(r"(cuda-drivers|nvidia-open)(-\d+)?")
_COMPLAINT = re.compile(
    r"\s*(E:|Err|Error|dpkg: error|Problem|No match|- |.*(Depends|Conflicts|Breaks):|.*scriptlet failed)"
)
_EXPLAINED_ERROR = re.compile(r"^E: .*(\n +\S.*){1,30}", re.MULTILINE)


class Manager(Database):
    def __init__(self, proxies: Mapping[str, str]) -> None:
        own = {name: proxies[name] for name in PROXIES if name in proxies}  # A user's certificates are not root's.
        self.env = {**SYSTEM_ENV, "DEBIAN_FRONTEND": "noninteractive", "COLUMNS": "500", **own}
        self.options: list[str] = []
        self.log: str | None = None  # where changes write their output

    def query(self, tool: str, *arguments: str, cwd: str = "/") -> Finished:
        finished = run([find_tool(tool) or tool, *arguments], env=self.env, deadline=_QUERY_DEADLINE, cwd=cwd)
        if finished.code is None:  # Half an answer would pass for a whole one.
            raise HostError(f"{tool} {finished.ending(_QUERY_DEADLINE)}")
        return finished

    def change(self, tool: str, *arguments: str) -> None:
        assert self.log, "changes are only made within a run"
        finished = run_to_its_end([find_tool(tool) or tool, *arguments], self.env, self.log)
        if finished.code:
            raise HostError(f"{tool} failed: {complaint(finished)} (its output is in {self.log})")

    def fetch(self, url: str, most_bytes: int) -> bytes:
        """Raises OSError."""
        import http.client
        import urllib.request

        os.environ.update(self.env)
        try:
            with urllib.request.urlopen(url, timeout=_FETCH_DEADLINE) as response:
                return bytes(response.read(most_bytes))
        except http.client.HTTPException as error:  # Its text may quote a password in the URL.
            raise OSError(f"the download failed with {type(error).__name__}") from None

    def cache_in(self, folder: str) -> None:
        """From now on keep in `folder` what has been read of the system's lists, so that they are read only once."""

    @abstractmethod
    def look_from(self, folder: str, repositories: Sequence[Repository]) -> None:
        """From now on keep lists and caches in `folder`, and read `repositories` in place of files of their names."""

    @abstractmethod
    def update(self) -> str | None:
        """Fetch the lists. Returns what went wrong, if anything did."""

    @abstractmethod
    def offers(self, nvidia_urls: Sequence[str]) -> list[Offer] | None:
        """None where there are no lists to read."""

    @abstractmethod
    def simulate(self, transaction: Transaction, files: Sequence[str] = ()) -> Preview | None:
        """As if nothing were held. None where this user may not simulate."""

    @abstractmethod
    def prepare(self) -> None:
        """Wait for other users of the package manager, and finish what one of them left half done."""

    @abstractmethod
    def download(self, transaction: Transaction) -> None: ...

    @abstractmethod
    def commit(self, transaction: Transaction, files: Sequence[str] = (), *, may_remove: bool = True) -> None: ...

    @abstractmethod
    def save(self, packages: Sequence[Package], folder: str) -> list[Saved]:
        """Keep the files that would put `packages` back."""

    @abstractmethod
    def with_settings(self, names: Sequence[str]) -> list[str]:
        """Those that are not installed, but whose configuration files are still here."""

    @abstractmethod
    def tidy(self, automatic: Sequence[str], purge: Sequence[str]) -> None:
        """After a rollback: mark dependencies as such again, and drop the settings of what was only just added."""

    @abstractmethod
    def set_holds(self, hold: Sequence[str], release: Sequence[str]) -> None: ...


def offers_from(rows: Sequence[tuple[str, str, str]], nvidia: set[str]) -> list[Offer]:
    """`rows` are name, version and repository. A site's copy of NVIDIA's is known by names that no other has."""
    copies = {origin for name, _, origin in rows if _ONLY_NVIDIAS.fullmatch(name)}
    sources = dict.fromkeys(nvidia | copies, "nvidia")
    return [Offer(name, version, sources.get(origin, "distro")) for name, version, origin in rows]


def targets(transaction: Transaction, separator: str) -> list[str]:
    """What is to be installed, with `separator` between a name and its version."""
    words = []
    for want in transaction.install:
        if want.version:
            words.append(f"{want.name}{separator}{want.version}")
        else:
            words.append(want.name)
    return words


def wait_for_locks(paths: Sequence[str]) -> None:
    gives_up = time.monotonic() + LOCK_PATIENCE
    while any(map(_is_locked, paths)):
        if time.monotonic() > gives_up:
            raise HostError(f"another package manager has held its lock for {LOCK_PATIENCE // 60} minutes")
        time.sleep(0.5)


def _is_locked(path: str) -> bool:
    try:
        with open(path, "r+") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return True
    return False


def check_names(transaction: Transaction) -> None:
    names = [want.name for want in transaction.install]
    names += transaction.remove
    for name in names:
        if not _NAME.match(name):
            raise HostError(f"{name!r} is not a package name")
    versions = [want.version for want in transaction.install]
    versions += [pin.version for pin in transaction.pins]
    for version in versions:
        if version is not None and not _VERSION.match(version):
            raise HostError(f"{version!r} is not a package version")


def complaint(finished: Finished) -> str:
    lines = [line for line in f"{finished.out}\n{finished.err}".splitlines() if line.strip()]
    telling = [line for line in lines if _COMPLAINT.match(line)] or lines[-2:]
    # apt 3 gives its reasons in indented lines under the error, and the last of them names the cause.
    explained = _EXPLAINED_ERROR.search(f"{finished.out}\n{finished.err}")
    explanation = [explained[0]] if explained else []
    others = [line for line in dict.fromkeys(telling) if not (explained and line in explained[0])]
    squeezed = [" ".join(line.split()) for line in others[:5] + explanation]
    return without_credentials("; ".join(squeezed))
