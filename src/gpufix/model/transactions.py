"""The parts of a package transaction, and what a package manager says it would do."""

from dataclasses import dataclass
from typing import Optional, Tuple


@dataclass(frozen=True)
class Key:
    path: str
    fingerprint: str
    url: str
    text: Optional[str] = None  # base64, from the recipe's key file, in place of fetching the URL


@dataclass(frozen=True)
class Repository:
    id: str
    path: str
    content: str
    key: Optional[Key] = None


@dataclass(frozen=True)
class Want:
    name: str
    version: Optional[str] = None


@dataclass(frozen=True)
class Pin:
    """For one transaction, dependencies that match `packages` are taken at this version rather than the newest."""

    packages: str
    version: str
    as_declared: bool = False  # they have versions of their own, so each is taken at the lowest that is asked of it


@dataclass(frozen=True)
class Placeholder:
    """An empty package, made on the target."""

    name: str
    provides: Tuple[str, ...] = ()
    keeps: Tuple[str, ...] = ()  # from the next autoremove


@dataclass(frozen=True)
class PackageChange:
    name: str
    old: Optional[str]
    new: Optional[str]


@dataclass(frozen=True)
class Saved:
    name: str
    version: str
    file: Optional[str]  # None where it could not be had
    automatic: bool = False  # installed as a dependency


@dataclass(frozen=True)
class PinnedOut:
    """A version that would be installed although a pin in this file of the site's rules it out."""

    name: str
    version: str
    file: str


@dataclass(frozen=True)
class Preview:
    changes: Tuple[PackageChange, ...] = ()
    download_bytes: int = 0
    disk_bytes: int = 0
    site_held: Tuple[str, ...] = ()  # would change although the site holds them
    unsaveable: Tuple[str, ...] = ()  # would be replaced, and could not be put back
    error: Optional[str] = None
    site_pinned: Tuple[PinnedOut, ...] = ()

    @property
    def removals(self) -> Tuple[str, ...]:
        return tuple(change.name for change in self.changes if change.new is None)
