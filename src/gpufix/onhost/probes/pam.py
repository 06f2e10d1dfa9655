"""The variables that PAM sets before any shell starts."""

from __future__ import annotations

import os
import re
from typing import Iterator, Mapping

from gpufix.edits.finding import ENVIRONMENT_FILE, assignments
from gpufix.onhost.probes.origins import Change, Place
from gpufix.onhost.reading import read_text

_RULES = "/etc/security/pam_env.conf"
_USER_RULES = ".pam_environment"
_LOGIN_SERVICES = ("sshd", "login", "gdm-password", "system-auth", "password-auth")
_OPTION = re.compile(r'[ \t]+(DEFAULT|OVERRIDE)=("[^"]*"|[^"\s]*)')
# PAM passes over a line with anything else on it, even a space at its end.
_RULE = re.compile(rf"(\w+)(?:{_OPTION.pattern}){{1,2}}")


def pam_changes(start: Mapping[str, str], home: str, texts: Mapping[str, str]) -> tuple[list[Change], set[str]]:
    """The first change is the start itself. `texts` stand in for files; those that PAM would read are returned too."""
    used = set()

    def read(path: str) -> str:
        real = os.path.realpath(path)
        if real not in texts:
            return read_text(path)
        used.add(real)
        return texts[real]

    options = _module_options()
    changes = [Change(None, {}, start)]
    changes += _rules(_RULES, read(_RULES), start, home)
    other_files = re.findall(r"\benvfile=(/\S+)", options)
    for path in dict.fromkeys([ENVIRONMENT_FILE, *other_files]):
        changes += _environment_file(path, read(path), changes[-1].after)
    if "user_readenv=1" in options:
        path = os.path.join(home, _USER_RULES)
        changes += _rules(path, read(path), changes[-1].after, home)
    return changes, used


def _module_options() -> str:
    """All that the login services pass to pam_env."""
    options = []
    for service in _LOGIN_SERVICES:
        text = read_text(f"/etc/pam.d/{service}")
        options += re.findall(r"^[^#\n]*pam_env\.so([^#\n]*)", text, re.MULTILINE)
    return " ".join(options)


def _rules(path: str, text: str, values: Mapping[str, str], home: str) -> Iterator[Change]:
    for number, line in enumerate(text.split("\n"), 1):
        without_comment = line.partition("#")[0]
        setting = _setting(without_comment, values, home)
        if setting:
            after = {**values, **setting}
            yield Change(Place(path, number), values, after)
            values = after


def _setting(line: str, values: Mapping[str, str], home: str) -> dict[str, str]:
    """The one variable that the line sets, if any."""
    rule = _RULE.fullmatch(line)
    if rule:
        options = dict(_OPTION.findall(line))
        override = _expanded(options.get("OVERRIDE", ""), values, home)
        default = _expanded(options.get("DEFAULT", ""), values, home)
        if override or default:
            return {rule[1]: override or default}
        return {}
    plain = re.fullmatch(r"(\w+)=(\S*)", line)  # Taken as it stands, quotes and all.
    if plain:
        return {plain[1]: plain[2]}
    return {}


def _expanded(text: str, values: Mapping[str, str], home: str) -> str:
    text = text.strip('"').replace("@{HOME}", home)
    return re.sub(r"[$@]\{(\w+)\}", lambda name: values.get(name[1], ""), text)


def _environment_file(path: str, text: str, values: Mapping[str, str]) -> Iterator[Change]:
    names = dict.fromkeys(re.findall(r"(\w+)=", text))
    for name in names:
        for found in assignments(text, name, ENVIRONMENT_FILE):
            line = text.count("\n", 0, found.start) + 1
            value = "".join(atom.value for atom in found.assignment.atoms)
            after = {**values, name: value}
            yield Change(Place(path, line), values, after)
            values = after
