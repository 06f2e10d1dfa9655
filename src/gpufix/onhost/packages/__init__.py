"""apt and dnf behind one interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from gpufix.onhost.process import find_tool

if TYPE_CHECKING:
    from gpufix.model.machine import Platform
    from gpufix.onhost.packages.database import Database
    from gpufix.onhost.packages.manager import Manager


def manager_for(platform: Platform, proxies: Mapping[str, str] | None = None) -> Manager | None:
    if _has_apt(platform):
        from gpufix.onhost.packages.apt import Apt

        return Apt(proxies or {})
    if _is_like(platform, "rhel", "fedora", "centos", "amzn") and find_tool("dnf"):
        from gpufix.onhost.packages.dnf import Dnf

        return Dnf(proxies or {})
    return None


def database_for(platform: Platform) -> Database | None:
    """Every manager is one. apt's is plain files, so a probe need not load the rest of that manager."""
    if _has_apt(platform):
        from gpufix.onhost.packages.apt_database import AptDatabase

        return AptDatabase()
    return manager_for(platform)


def package_digest(platform: Platform) -> str | None:
    database = database_for(platform)
    return database.digest() if database else None


def _has_apt(platform: Platform) -> bool:
    return _is_like(platform, "debian", "ubuntu") and find_tool("apt-get") is not None


def _is_like(platform: Platform, *distros: str) -> bool:
    return any(name in distros for name in (platform.distro, *platform.like))
