"""Many hosts, each with its recipe, and doing something on all of them at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from gpufix.hosts import debug
from gpufix.hosts.bundle import prepare_probe
from gpufix.hosts.local import LocalHost
from gpufix.model.errors import InputError
from gpufix.model.probe import DEFAULT_DEADLINE, Probe, check_kind
from gpufix.model.target import DOCKER, LOCAL, PODMAN, PYINFRA, SSH, Target
from gpufix.onhost.process import in_background

if TYPE_CHECKING:
    from gpufix.hosts.base import Host
    from gpufix.model.saved_plan import Approval
    from gpufix.model.snapshot import Snapshot

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_FORKS = 20
DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True)
class Member:
    host: Host
    recipe: str = "auto"
    address: str = ""  # tells apart hosts that two inventories call by one name
    approval: Approval | None = None  # from a saved plan: no other steps may run
    host_as: Callable[[str], Host] | None = field(default=None, compare=False, repr=False)  # as that kind of machine

    @property
    def name(self) -> str:
        return self.host.name


@dataclass(frozen=True)
class Fleet:
    members: tuple[Member, ...]
    forks: int = DEFAULT_FORKS  # how many are looked at together
    kind: str | None = None  # what its machines are taken for, in place of what is detected

    @property
    def is_this_machine(self) -> bool:
        return len(self.members) == 1 and self.members[0].host.is_local

    def prepare_probe(self) -> None:
        """To call before other threads begin to import, which would make it take ten times as long."""
        prepare_probe(is_packed=not all(member.host.is_local for member in self.members))


def connect(
    targets: Sequence[Target] = (),
    recipe: str | None = None,
    *,
    user: str | None = None,
    deadline: float = DEFAULT_DEADLINE,
    python: str | None = None,
    activate: str | None = None,
    kind: str | None = None,
    deep: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    forks: int = DEFAULT_FORKS,
) -> Fleet:
    """No targets means this machine. `recipe` wins over a target's own, and `kind` over what is detected.

    No connection is opened yet.
    """
    check_kind(kind)
    probe = Probe(user, deadline=deadline, python=python, activate=activate, deep=deep)
    members = []
    for target in targets or [Target(os.uname().nodename, "localhost", LOCAL)]:
        own_recipe = recipe or target.recipe or "auto"
        own_probe = replace(probe, may_share_survey=own_recipe != "auto" and len(targets) > 1)
        host_as = partial(_host, target, own_probe, timeout)
        address = f"{target.address}:{target.port}"
        members.append(Member(host_as(kind), own_recipe, address, host_as=host_as))
    return Fleet(tuple(members), forks, kind)


def with_planned_kind(fleet: Fleet, kind: str | None) -> Fleet:
    """The same machines, taken for what they were when a plan was saved."""
    if fleet.kind == kind:
        return fleet
    if fleet.kind or not kind:
        raise InputError(f"the plan was not made with the kind {fleet.kind}; leave it out, or plan again")
    check_kind(kind)
    members = []
    for member in fleet.members:
        if member.host_as is None:
            raise InputError(f"the plan was made with the kind {kind}, so {member.name} must come from connect()")
        members.append(replace(member, host=member.host_as(kind)))
    return replace(fleet, members=tuple(members), kind=kind)


def _host(target: Target, probe: Probe, timeout: float, kind: str | None) -> Host:
    probe = replace(probe, platform_kind=check_kind(kind))
    debug.hide(target.password, target.become_password)
    if target.connection == LOCAL:
        return LocalHost(
            probe.user,
            probe.deadline,
            probe=probe,
            name=target.name,
            may_sudo=target.become is not False,
            sudo_password=target.become_password,
        )
    from gpufix.hosts.connector import ConnectorLink
    from gpufix.hosts.links import ContainerLink, SshLink
    from gpufix.hosts.remote import ConnectorHost, RemoteHost

    if target.connection == SSH:
        return RemoteHost(target, SshLink(target), probe, timeout)
    if target.connection in (DOCKER, PODMAN):
        return RemoteHost(target, ContainerLink(target), probe, timeout)
    if target.connection == PYINFRA:
        return ConnectorHost(target, ConnectorLink(target), probe, timeout)
    raise InputError(f"{target.name}: {target.connection!r} is not a kind of connection")


def start_probes(fleet: Fleet) -> dict[Host, Callable[[], Snapshot]]:
    """Of the hosts that `fan_out` comes to first, each with the function that waits for its snapshot."""
    first = fleet.members[: fleet.forks]
    if len(first) > 1:
        _allow_descriptors(len(first))
    return {member.host: in_background(member.host.probe) for member in first}


def fan_out(work: Callable[[T], R], items: Sequence[T], at_once: int) -> list[R]:
    """Results in the order of `items`. Unlike concurrent.futures' threads, these never hold up an exit on Ctrl-C."""
    if len(items) == 1:
        return [work(items[0])]
    threads = min(at_once, len(items))
    _allow_descriptors(threads)
    results: dict[int, R] = {}
    waiting = enumerate(items)
    lock = threading.Lock()

    def serve() -> None:
        while True:
            with lock:
                taken = next(waiting, None)
            if taken is None:
                return
            index, item = taken
            results[index] = work(item)

    waits = [in_background(serve) for _ in range(threads)]
    for wait in waits:
        wait()
    return [results[index] for index in range(len(items))]


def _allow_descriptors(connections: int) -> None:
    """The usual soft limit of 1,024 would fail a batch of a few hundred hosts."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = 8 * connections + 256
    if not 0 <= soft < needed:
        return
    if hard != resource.RLIM_INFINITY:
        needed = min(needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
