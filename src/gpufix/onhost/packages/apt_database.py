"""What a probe reads of apt and dpkg."""

from __future__ import annotations

from gpufix.model.packages import APT_UPGRADE_LIMIT, Need, Package, Source
from gpufix.onhost.packages import apt_files
from gpufix.onhost.packages.database import Database
from gpufix.onhost.reading import first_match, read_text


class AptDatabase(Database):
    name = "apt"
    exclusion_file = "/etc/apt/preferences.d/gpufix-no-linux-driver"

    def driver_needs(self) -> tuple[Need, ...]:
        from gpufix.onhost.packages.needs import driver_needs

        return driver_needs(apt_files.status_text())

    def installed(self) -> list[Package]:
        return apt_files.installed()

    def upgrade_limit(self) -> str | None:
        return first_match(r"^# Limit: ([\d.]+)$", read_text(APT_UPGRADE_LIMIT))

    def sources(self) -> list[Source]:
        return apt_files.sources()

    def digest(self) -> str | None:
        from gpufix.onhost.packages.apt_digest import digest

        return digest()
