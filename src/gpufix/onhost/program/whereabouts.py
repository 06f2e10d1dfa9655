"""Where else a library is that the loader did not find: on the disk, in a wheel, or in a package on offer."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import replace
from typing import Iterable

from gpufix.model import names
from gpufix.model.program import Sought
from gpufix.model.program_run import ProgramRun, Unfound
from gpufix.model.view import Resolution, View
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.files import system_packages
from gpufix.onhost.probes.search import folders_holding
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.program.barrier import closed_on_the_way_to
from gpufix.onhost.reading import real_path

_MOST_SOUGHT = 12
_MOST_PACKAGES = 3
# The search of the disks leaves homes and Python's trees out. These are the places in them that hold libraries.
_IN_A_SITE = ("*/lib", "*.libs", "nvidia/*/lib", "*_libs")
_IN_A_HOME = ("lib", "lib64", ".local/lib", "*/lib", "*/lib64", "*/*/lib", "*/*/lib64", "*/envs/*/lib")
_SITES = ("{home}/.local", "{home}/*", "{home}/.venv", "{home}/*/.venv", "{home}/*/envs/*", "/usr/local", "/opt/*")
_BESIDE_A_PROGRAM = (".", "lib", "../lib", "../lib64")


def seek(program: ProgramRun, view: View, shell: Shell) -> list[tuple[Sought, Resolution]]:
    """The ones that it gave up over, and the driver's and the toolkit's, of which programs say nothing."""
    wanted = [each for each in program.unfound if _matters(each, program)][:_MOST_SOUGHT]
    if not wanted:
        return []
    directories = places_to_look([library.name for library in wanted], program, view, shell.subject.home)
    found = []
    for library in wanted:
        copies = shell.loader.copies(library.name, directories)
        resolution = shell.loader.resolve(library.name, copies, shell.account())
        crowded = {copy.folder for copy in copies if _would_shadow(copy.folder, shell)}
        packages = _packages_for(library.name) if library.is_fatal else ()
        sought = Sought(library, packages, tuple(sorted(crowded)))
        if library.is_fatal and not any(copy.usable for copy in copies):
            sought = _with_near_misses(sought, directories, shell)
        found.append((sought, resolution))
    return found


def _with_near_misses(sought: Sought, directories: list[str], shell: Shell) -> Sought:
    name = sought.library.name
    stem = f"{name.partition('.so')[0]}.so."
    paths = [
        f"{place}/{file}" for place in directories for file in shell.loader.listing(place) if file.startswith(stem)
    ]
    sonames = {path: read_elf(path).soname for path in dict.fromkeys(map(real_path, paths))}
    unlinked = [path for path, soname in sonames.items() if soname == name]
    others = [path for path, soname in sonames.items() if soname and soname != name]
    closed = dict.fromkeys(filter(None, map(closed_on_the_way_to, sought.library.searched)))
    sought = replace(sought, unlinked=tuple(unlinked), other_releases=tuple(others), closed=tuple(closed))
    return replace(sought, lost_by=_package_that_lists(sought.library, shell))


def _package_that_lists(library: Unfound, shell: Shell) -> str | None:
    listed = [entry.folder for entry in shell.loader.settings.conf]
    directories = {*library.searched, *listed}
    directories.update([real_path(directory) for directory in directories])
    paths = [f"{directory}/{library.name}" for directory in sorted(directories)]
    packages = system_packages([path for path in paths if not os.path.exists(path)])
    return min(packages.values(), default=None)


def places_to_look(libraries: Iterable[str], program: ProgramRun, view: View, home: str) -> list[str]:
    stems = tuple(f"{name.partition('.so')[0]}.so" for name in libraries)
    return [*_near(program, view, home), *folders_holding(stems)]


def _matters(library: Unfound, program: ProgramRun) -> bool:
    return library.is_fatal or library.name in program.missing or bool(names.DRIVER_FILE.match(library.name))


def _near(program: ProgramRun, view: View, home: str) -> list[str]:
    home = glob.escape(home)
    sites = [f"{prefix.format(home=home)}/lib/python3*/*-packages" for prefix in _SITES]
    if view.python:
        sites = [*map(glob.escape, view.python.path), *sites]
    patterns = [f"{site}/{place}" for site in sites for place in _IN_A_SITE]
    patterns += [f"{home}/{place}" for place in _IN_A_HOME]
    directories = [directory for pattern in patterns for directory in sorted(glob.glob(pattern))]
    for library in program.unfound:
        if library.is_fatal and "/" in library.wanted_by:
            beside = os.path.dirname(library.wanted_by)
            directories += [os.path.normpath(f"{beside}/{place}") for place in _BESIDE_A_PROGRAM]
    return [directory for directory in dict.fromkeys(directories) if os.path.isabs(directory)]


def _would_shadow(directory: str, shell: Shell) -> bool:
    known = shell.loader.settings.cache
    return any(name in known for name in shell.loader.listing(directory))


def _packages_for(name: str) -> tuple[str, ...]:
    """From the lists that are already on the machine."""
    found = re.fullmatch(r"(lib[\w+-]+)\.so\.(\d+)[.\d]*", name)
    if found is None or names.DRIVER_FILE.match(name):
        return ()
    apt_cache = find_tool("apt-cache")
    dnf = find_tool("dnf")
    if apt_cache:
        offered = run([apt_cache, "pkgnames"]).out.split()
        holding = list(filter(_debian_names(*found.groups()).fullmatch, offered))
    elif dnf:
        holding = run([dnf, "-qC", "repoquery", "--qf", "%{name}\n", "--whatprovides", f"{name}()(64bit)"]).out.split()
    else:
        return ()
    newest_first = sorted(set(holding), key=names.version_key, reverse=True)
    return tuple(newest_first[:_MOST_PACKAGES])


def _debian_names(stem: str, major: str) -> re.Pattern[str]:
    """Debian names a package after the library's soname, and NVIDIA after its CUDA release."""
    stem = stem.lower().replace("_", "-")
    library = re.escape(stem)
    bare = re.escape(stem[len("lib") :])
    return re.compile(rf"{library}-?{major}(t64|-cuda-\d+)?|({library}|cuda-{bare})-{major}-\d+")
