"""Installed packages and configured repositories. What those offer is slow to read, and is a survey of its own."""

from __future__ import annotations

from dataclasses import replace

from gpufix.model.machine import Platform
from gpufix.model.packages import PackageFacts, is_relevant
from gpufix.onhost.packages import manager_for


def probe_packages(platform: Platform) -> PackageFacts:
    manager = manager_for(platform)
    if manager is None:
        return PackageFacts()
    installed = [each for each in manager.installed() if each.broken or is_relevant(each.name, each.version)]
    facts = PackageFacts(manager.name, tuple(sorted(installed, key=lambda each: each.name)), tuple(manager.sources()))
    if platform.wsl and manager.name == "apt" and any(package.component == "driver" for package in installed):
        from gpufix.onhost.packages.apt_files import status_text
        from gpufix.onhost.packages.needs import driver_needs

        return replace(facts, needs=driver_needs(status_text()))
    return facts
