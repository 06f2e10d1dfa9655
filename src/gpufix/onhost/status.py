"""A quick look at how a machine is doing just now. It changes nothing."""

from __future__ import annotations

import fcntl
import hashlib
import os

from gpufix.model.names import PROXY_VARIABLES, VARIABLES
from gpufix.model.requests import AskStatus, HostStatus
from gpufix.onhost.accounts import account_of, become
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.reading import environment_of, read_text


def host_status(request: AskStatus) -> HostStatus:
    own = account_of(os.geteuid())
    user = own.name if own.uid else None
    if not request.is_thorough:
        return HostStatus(user, _login_variables())
    from gpufix.onhost.runner.services import gpu_users
    from gpufix.onhost.runner.store import Store

    users = gpu_users(request.ignored_processes)
    is_between_boots = _is_between_boots()
    is_changing = _is_locked(Store(None).root)
    boot_id = read_text("/proc/sys/kernel/random/boot_id").strip()
    machine = _identity(boot_id)
    subject = account_of(request.user) if request.user else own
    if subject.uid:
        become(subject)
        is_changing = is_changing or _is_locked(Store(subject).root)
    return HostStatus(user, {}, boot_id, is_between_boots, is_changing, users, machine)


def _identity(boot_id: str) -> str:
    """The same for every account on one running system, until it reboots.

    The boot id tells clones apart, which share a machine-id. Containers share their host's boot id, but have their own
    processes or their own root. The mount namespace would not do, since PAM can give each login one.
    """
    try:
        root = os.stat("/")
        processes = os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""
    if not boot_id:
        return ""
    facts = (boot_id, processes, root.st_dev, root.st_ino, os.uname().nodename)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _login_variables() -> dict[str, str]:
    """This process starts with none, but the shell that started it has them."""
    wanted = (*VARIABLES, *PROXY_VARIABLES)
    variables = environment_of(os.getppid())
    return {name: value for name, value in variables.items() if name in wanted}


def _is_between_boots() -> bool:
    """sshd answers well before the driver's services have started."""
    systemctl = find_tool("systemctl")
    if not (systemctl and os.path.isdir("/run/systemd/system")):
        return False
    state = run([systemctl, "is-system-running"]).out.strip()
    return state in ("initializing", "starting", "stopping")


def _is_locked(directory: str) -> bool:
    path = os.path.join(directory, "lock")
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
