"""Who started gpufix, and with which variables, also through sudo."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from gpufix.model.names import SCHEDULER_VARIABLES, VARIABLES
from gpufix.onhost.accounts import account_of
from gpufix.onhost.descendants import ancestors
from gpufix.onhost.reading import environment_of

if TYPE_CHECKING:
    from gpufix.model.journal import Operator

_MOST_ANCESTORS = 10


def sudo_user() -> str | None:
    user = os.environ.get("SUDO_USER")
    if os.geteuid() == 0 and user and user != "root":
        return user
    return None


def invoking_environment() -> Mapping[str, str] | None:
    if sudo_user():
        return _environment_before_sudo()
    return os.environ


def operator() -> Operator:
    from gpufix.model.journal import Operator

    seen = invoking_environment() or os.environ
    ssh_client = seen.get("SSH_CONNECTION", "").partition(" ")[0]
    through_sudo = sudo_user()
    user = through_sudo or account_of(os.geteuid()).name
    return Operator(user, os.uname().nodename, used_sudo=bool(through_sudo), ssh_client=ssh_client or None)


def shell_facts() -> dict[str, Any]:
    """What a probe is told about the shell that started us."""
    seen = invoking_environment()
    current = None
    in_batch_job = False
    if seen is not None:
        current = {name: seen[name] for name in VARIABLES if name in seen}
        in_batch_job = any(name in seen for name in SCHEDULER_VARIABLES)
    return {"current": current, "environment": dict(seen or {}), "in_batch_job": in_batch_job, **whereabouts()}


def whereabouts() -> dict[str, Any]:
    try:
        folder = os.getcwd()
    except OSError:
        folder = None
    return {"folder": folder, "own_python": sys.executable}


def _environment_before_sudo() -> Mapping[str, str] | None:
    """sudo strips the loader's variables from its command, but its own process still shows them to root."""
    found = None
    for process in islice(ancestors(), _MOST_ANCESTORS):
        if process.name == "sudo":
            found = environment_of(process.pid)
        elif found is not None:
            break
    return found or None
