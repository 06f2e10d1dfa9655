"""What a probe reads of a package manager. Nothing here can change a package."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import Sequence

from gpufix.model.packages import OURS, OWN_HOLDS, SITE, Need, Package, Source, is_relevant
from gpufix.onhost.reading import read_text


class Database(ABC):
    name: str
    exclusion_file: str  # where packages are kept from being installed

    @abstractmethod
    def installed(self) -> list[Package]: ...

    @abstractmethod
    def sources(self) -> list[Source]: ...

    def is_relevant(self, name: str, version: str) -> bool:
        """Whether a snapshot lists this package. A family with other names for what a plan needs adds them."""
        return is_relevant(name, version)

    def driver_needs(self) -> tuple[Need, ...]:
        """What depends on a driver. It is read only where a placeholder package can then stand in for the driver."""
        return ()

    def driver_stream(self) -> str | None:
        return None

    def upgrade_limit(self) -> str | None:
        """The driver branch or release at which gpufix has told this manager's upgrades to stop."""
        return None

    def digest(self) -> str | None:
        """Equal on hosts that would answer a survey alike. None where that cannot be told."""
        return None


def own_holds() -> list[str]:
    return read_text(OWN_HOLDS).split()


def whose_hold(name: str, ours: Sequence[str]) -> str:
    return OURS if name in ours else SITE


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=//)[^/\s]*@|(?<=\S)\?[^\s?=]*=\S*", "", text)
