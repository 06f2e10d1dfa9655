"""Asks pip or uv what it would install, in a stand-in for the environment that lacks what is to be replaced."""

from __future__ import annotations

import glob
import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Mapping, NamedTuple

from gpufix.model.distribution import name_in
from gpufix.model.installer_commands import command, source
from gpufix.model.installs import Choice, PackageChange, PackageNeed
from gpufix.onhost.installers.tools import Refused, ask
from gpufix.onhost.installers.web import WEB_ERRORS, open_url
from gpufix.onhost.probes.distributions import Installed, installed_in


class Wheel(NamedTuple):
    name: str
    version: str
    url: str = ""
    size: int | None = None


def solve(
    need: PackageNeed, choice: Choice, installer: str, tool: tuple[str, ...], site: str, env: Mapping[str, str]
) -> tuple[PackageChange, ...]:
    installed = {name: each for name, each in installed_in([site]).items() if each.info.endswith(".dist-info")}
    as_it_is = {f"{name}=={each.distribution.version}" for name, each in installed.items()}
    hidden = {*need.remove, *(name_in(each) for each in choice.requirements if each not in as_it_is)}
    staying = {name: each for name, each in installed.items() if name not in hidden}
    options = ["--only-binary", ":all:", *source(installer, choice)]
    with tempfile.TemporaryDirectory(prefix="gpufix-") as scratch:
        stand_in = _stand_in(need.interpreter, scratch, staying, env)
        argv = [*command(tool, installer, "install", stand_in), "--dry-run", *options, *choice.requirements]
        if need.is_restore:
            argv.append("--no-deps")
        if installer == "uv":
            wheels = _from_uv(argv, [*command(tool, installer, "compile", stand_in), *options], scratch, env)
        else:
            wheels = _from_pip(argv, scratch, env)

    if choice.index and wheels and all(wheel.url.startswith("file:") for wheel in wheels):
        raise Refused("your settings lead to local files instead")  # So no advised line may name that index.
    incoming = {wheel.name for wheel in wheels}
    if choice.brings and choice.brings not in incoming and choice.brings not in staying:
        raise Refused(f"the build for this Python and CPU comes without {choice.brings}, so it has no CUDA")
    changes = _changes(need, wheels, installed, env)
    if not need.is_restore and all(change.old == change.new for change in changes):
        raise Refused("it offers only the build that is installed")
    return changes


def _stand_in(interpreter: str, scratch: str, staying: dict[str, Installed], env: Mapping[str, str]) -> str:
    """An installer reads only the records, so links to those are enough."""
    prefix = os.path.join(scratch, "env")
    ask([interpreter, "-m", "venv", "--without-pip", prefix], env)
    site = glob.glob(f"{glob.escape(prefix)}/lib/*/site-packages")[0]
    for each in staying.values():
        record = os.path.join(site, os.path.basename(each.info))
        os.mkdir(record)  # uv passes over a link to a directory.
        os.symlink(os.path.join(each.info, "METADATA"), os.path.join(record, "METADATA"))
    return os.path.join(prefix, "bin", "python")


def _from_pip(dry_run: list[str], scratch: str, env: Mapping[str, str]) -> list[Wheel]:
    report = os.path.join(scratch, "report.json")
    ask([*dry_run, "--quiet", "--retries", "1", "--report", report], env)
    with open(report, "rb") as file:
        items = json.load(file)["install"]
    wheels = []
    for item in items:
        metadata = item["metadata"]
        wheels.append(Wheel(name_in(metadata["name"]), metadata["version"], item["download_info"]["url"]))
    return wheels


def _from_uv(dry_run: list[str], compile_: list[str], scratch: str, env: Mapping[str, str]) -> list[Wheel]:
    """A dry run names the versions, and only a lock file the wheels."""
    versions = re.findall(r"^ \+ (\S+)==(\S+)", ask(dry_run, env).err, re.MULTILINE)
    pinned = os.path.join(scratch, "pinned.txt")
    with open(pinned, "w") as file:
        file.writelines(f"{name}=={version}\n" for name, version in versions)
    try:
        lock = ask([*compile_, "--no-deps", "--format", "pylock.toml", pinned], env).out
    except Refused:
        lock = ""  # uv before 0.6.15. Only the sizes are lost.

    wheels = []
    for name, version in versions:
        section = lock.partition(f'\nname = "{name}"\n')[2].partition("[[packages]]")[0]
        first = re.search(r'^wheels = \[\s*\{.*?url = "([^"]+)"(?:.*?size = (\d+))?', section, re.MULTILINE)
        wheel = Wheel(name, version)
        if first:
            wheel = Wheel(name, version, first[1], int(first[2]) if first[2] else None)
        wheels.append(wheel)
    return wheels


def _changes(
    need: PackageNeed, wheels: list[Wheel], installed: dict[str, Installed], env: Mapping[str, str]
) -> tuple[PackageChange, ...]:
    with ThreadPoolExecutor(8) as pool:
        sizes = list(pool.map(lambda wheel: wheel.size or _size_of(wheel.url, env), wheels))
    changes = {}
    for name in need.remove:
        if name in installed:
            changes[name] = PackageChange(name, installed[name].distribution.version)
    for wheel, size in zip(wheels, sizes):
        old = installed[wheel.name].distribution.version if wheel.name in installed else None
        if old != wheel.version or wheel.name in need.remove:
            changes[wheel.name] = PackageChange(wheel.name, old, wheel.version, size=size)
    return tuple(changes[name] for name in sorted(changes))


def _size_of(url: str, env: Mapping[str, str]) -> int | None:
    try:
        with open_url(url, env, timeout=10, method="HEAD") as response:
            return int(response.headers.get("Content-Length", ""))
    except WEB_ERRORS:
        return None
