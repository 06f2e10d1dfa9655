"""dnf's settings, repository files and version locks, read directly because `plan` cannot wait for dnf to start."""

from __future__ import annotations

import configparser
import fnmatch
import glob
import os
import re
from typing import Sequence

from gpufix.model.packages import DNF_SETTINGS, Source
from gpufix.onhost.packages.database import without_credentials
from gpufix.onhost.reading import read_text

_DIRECTORIES_OF_DNF_4 = ("/etc/yum.repos.d", "/etc/yum/repos.d", "/etc/distro.repos.d")
_DIRECTORIES_OF_DNF_5 = ("/etc/yum.repos.d", "/etc/distro.repos.d", "/usr/share/dnf5/repos.d")
_OVERRIDES_OF_DNF_5 = ("/etc/dnf/repos.override.d", "/usr/share/dnf5/repos.override.d")
_DRIVER_MODULE = "/etc/dnf/modules.d/nvidia-driver.module"
_OFF = ("0", "false", "no", "off")
_BYTE_ORDER_MARK = "\ufeff"


def locked_names(is_dnf_5: bool) -> list[str]:
    """Names or patterns. Each dnf ignores the other's file."""
    if is_dnf_5:
        return re.findall(r"""^\s*name\s*=\s*["'](.+)["']""", read_text("/etc/dnf/versionlock.toml"), re.MULTILINE)
    names = []
    for line in read_text("/etc/dnf/plugins/versionlock.list").splitlines():
        entry = line.strip()
        # An entry that begins with ! keeps one version out, and holds nothing.
        if entry and not entry.startswith(("#", "!")):
            names.append(_locked_name(entry))
    return names


def _locked_name(entry: str) -> str:
    """dnf writes NAME-EPOCH:VERSION-RELEASE.*, yum wrote the epoch first, and people leave it out."""
    before_epoch = re.match(r"(\S+?)-\d+:", entry)
    if before_epoch:
        return before_epoch[1]
    return re.sub(r"^\d+:|-\d+\..*", "", entry)


def excludes() -> list[str]:
    main = _section(DNF_SETTINGS, "main")
    return _list(main.get("exclude", "")) + _list(main.get("excludepkgs", ""))


def driver_stream() -> str | None:
    module = _section(_DRIVER_MODULE, "nvidia-driver")
    if module.get("state") != "enabled":
        return None
    return module.get("stream") or None


def repository_directories(is_dnf_5: bool) -> Sequence[str]:
    chosen = _list(_section(DNF_SETTINGS, "main").get("reposdir", ""))
    if chosen:
        return chosen
    return _DIRECTORIES_OF_DNF_5 if is_dnf_5 else _DIRECTORIES_OF_DNF_4


def repository_files(directory: str) -> list[str]:
    return sorted(glob.glob(f"{glob.escape(directory)}/*.repo"))


def sources(directories: Sequence[str], is_dnf_5: bool = False) -> list[Source]:
    overrides = _overrides() if is_dnf_5 else []
    found = []
    for directory in directories:
        for file in repository_files(directory):
            for section in _sections(file):
                for override in overrides:
                    if fnmatch.fnmatchcase(section.name, override.name):
                        section.update(override)
                if section.get("enabled", "1").lower() not in _OFF:
                    found.append(_source(file, section))
    return found


def _overrides() -> list[configparser.SectionProxy]:
    """Where `dnf config-manager setopt` writes. A file in /etc hides the distribution's of the same name."""
    files: dict[str, str] = {}
    for directory in _OVERRIDES_OF_DNF_5:
        for file in repository_files(directory):
            files.setdefault(os.path.basename(file), file)
    return [section for name in sorted(files) for section in _sections(files[name])]


def _section(file: str, name: str) -> dict[str, str]:
    for section in _sections(file):
        if section.name == name:
            return dict(section)
    return {}


def _sections(file: str) -> list[configparser.SectionProxy]:
    # To dnf, a % is a plain character, a repeated key is no error, and no section holds defaults for the others.
    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="", delimiters=("=",))
    try:
        parser.read_string(read_text(file).lstrip(_BYTE_ORDER_MARK))
    except configparser.Error:
        return []  # dnf cannot use such a file either.
    return [parser[name] for name in parser.sections()]


def _source(file: str, section: configparser.SectionProxy) -> Source:
    url = without_credentials(_first(section.get("baseurl", "")))
    key_url = _first(section.get("gpgkey", ""))
    if not key_url.startswith("file://"):
        return Source(file, url, section.name)
    key = key_url[len("file://") :]
    has_variable = "$" in key
    is_missing = not has_variable and not os.path.isfile(key)
    return Source(file, url, section.name, signed_by=key, key_missing=is_missing)


def _list(values: str) -> list[str]:
    """dnf's lists are parted by commas or white space."""
    return re.findall(r"[^\s,]+", values)


def _first(values: str) -> str:
    return next(iter(_list(values)), "")
