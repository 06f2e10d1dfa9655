"""Installed packages and configured repositories. What those offer is slow to read, and is a survey of its own."""

from __future__ import annotations

from dataclasses import replace

from gpufix.model.machine import Platform
from gpufix.model.packages import PackageFacts
from gpufix.onhost.packages import database_for


def probe_packages(platform: Platform) -> PackageFacts:
    database = database_for(platform)
    if database is None:
        return PackageFacts()
    relevant = []
    for package in database.installed():
        if package.broken or database.is_relevant(package.name, package.version):
            relevant.append(package)
    relevant.sort(key=lambda package: package.name)
    facts = PackageFacts(
        database.name,
        tuple(relevant),
        tuple(database.sources()),
        upgrade_limit=database.upgrade_limit(),
        driver_stream=database.driver_stream(),
    )
    has_driver = any(package.component == "driver" for package in relevant)
    if platform.wsl and has_driver:
        return replace(facts, needs=database.driver_needs())
    return facts
