"""Installed CUDA toolkits, and the one that a shell would use."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import replace
from functools import lru_cache
from typing import Mapping

from gpufix.model.machine import Link, Toolkit
from gpufix.model.names import TOOLKIT_LIBRARY, TOOLKIT_LINK, entries_of
from gpufix.onhost.accounts import exposed_part
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.reading import first_match, list_folder, read_text

_ROOTS = ("/usr/local/cuda*", "/opt/cuda*", "/opt/cuda/*", "/opt/nvidia/cuda*", "/opt/nvidia/cuda/*")
_LIBRARY_FOLDERS = ("lib64", "lib", f"targets/{os.uname().machine}-linux/lib", "targets/sbsa-linux/lib")
_TOOLKIT_BIN = re.compile(r"/.*/cuda[-_/]?[\d.]*/bin/?$")
_MOST_LINKS = 8
_VERSIONED_COMPILER = re.compile(r"g\+\+-[0-9].*|gcc[0-9].*-g\+\+")
_TOOLSET_COMPILERS = "/opt/rh/gcc-toolset-*/root/usr/bin/g++"


def probe_toolkits() -> tuple[Toolkit, ...]:
    roots = {os.path.realpath(path) for path in _matching(_ROOTS)}
    toolkits = [toolkit_at(root) for root in sorted(roots)]
    return tuple(toolkit for toolkit in toolkits if toolkit)


def _matching(patterns: tuple[str, ...]) -> list[str]:
    paths = []
    for pattern in patterns:
        paths += glob.glob(pattern)
    return sorted(paths)


def probe_toolkit_links() -> tuple[Link, ...]:
    links: list[Link] = []
    path = TOOLKIT_LINK
    while os.path.islink(path) and len(links) < _MOST_LINKS:
        target = os.readlink(path)
        links.append(Link(path, target))
        directory = os.path.dirname(path)
        path = os.path.normpath(os.path.join(directory, target))
    return tuple(links)


def probe_gcc() -> int:
    compiler = find_tool("g++")
    if not compiler:
        return 0
    version = run([compiler, "-dumpversion"]).out
    major = first_match(r"^(\d+)", version)
    return int(major or 0)


def probe_compilers() -> tuple[str, ...]:
    """A package can be installed while its program is gone or broken, so each is started."""
    paths = sorted(glob.glob(_TOOLSET_COMPILERS))
    paths += [f"/usr/bin/{name}" for name in list_folder("/usr/bin") if _VERSIONED_COMPILER.fullmatch(name)]
    trusted = [path for path in paths if not exposed_part(path)]
    return tuple(path for path in trusted if run([path, "-dumpversion"]).code == 0)


def toolkit_in_use(variables: Mapping[str, str]) -> Toolkit | None:
    named = _named_toolkit(variables)
    on_path = find_tool("nvcc", variables.get("PATH", ""))
    if not on_path:
        return named
    nvcc = os.path.realpath(on_path)
    bin_directory = os.path.dirname(nvcc)
    found = toolkit_at(os.path.dirname(bin_directory))
    if not found:
        return named
    if named and not found.version:  # A wrapper script, away from its toolkit.
        found = named
    return replace(found, nvcc=nvcc, on_path=True)


def _named_toolkit(variables: Mapping[str, str]) -> Toolkit | None:
    for root in (variables.get("CUDA_HOME"), variables.get("CUDA_PATH"), TOOLKIT_LINK):
        if not root:
            continue
        toolkit = toolkit_at(os.path.realpath(root))
        if toolkit:
            return toolkit
    return None


def absent_toolkits(variables: Mapping[str, str]) -> tuple[str, ...]:
    named = [variables.get("CUDA_HOME", ""), variables.get("CUDA_PATH", "")]
    for entry in entries_of("PATH", variables.get("PATH", "")):
        if _TOOLKIT_BIN.match(entry):
            named.append(entry)
    absolute = [path for path in dict.fromkeys(named) if path.startswith("/")]
    return tuple(path for path in absolute if not os.path.isdir(path))


@lru_cache(maxsize=None)
def toolkit_at(root: str) -> Toolkit | None:
    nvcc = find_tool("nvcc", f"{root}/bin")
    directory, libraries = _libraries_under(root)
    if not nvcc and not directory:
        return None
    host_config = _header(root, "crt/host_config.h")
    gcc = first_match(r"gcc versions later than (\d+)", host_config)
    newest_gcc = int(gcc) if gcc else None
    trusted = not any(exposed_part(path) for path in (root, nvcc, directory) if path)
    return Toolkit(root, _version(root), nvcc, directory, libraries, trusted, newest_gcc)


def _libraries_under(root: str) -> tuple[str | None, tuple[str, ...]]:
    """The first directory that has any, and their names."""
    for candidate in _LIBRARY_FOLDERS:
        directory = f"{root}/{candidate}"
        libraries = tuple(filter(TOOLKIT_LIBRARY.match, list_folder(directory)))
        if libraries:
            return directory, libraries
    return None, ()


def _header(root: str, name: str) -> str:
    """conda keeps the headers under targets/ alone."""
    directories = [f"{root}/include", *_matching((f"{glob.escape(root)}/targets/*-linux/include",))]
    for directory in directories:
        text = read_text(f"{directory}/{name}")
        if text:
            return text
    return ""


def _version(root: str) -> str | None:
    manifest = read_text(f"{root}/version.json")
    declared = first_match(r'"version"\s*:\s*"(\d+\.\d+)', manifest)
    if declared:
        return declared
    header = _header(root, "cuda_runtime_api.h")
    number = first_match(r"^#define CUDART_VERSION\s+(\d+)", header)
    if number:
        major, rest = divmod(int(number), 1000)
        return f"{major}.{rest // 10}"
    return first_match(r"(\d+\.\d+)[\d.]*$", root)
