"""What the controller remembers of an unfinished rollout. Steps are in each host's journal; this is all the rest."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from gpufix.hosts.fleet import Member
from gpufix.model.codec import decode, encode
from gpufix.model.errors import HostBusy, HostError, InputError
from gpufix.model.machine import GpuCensus
from gpufix.model.transactions import Want


@dataclass(frozen=True)
class HostState:
    """The part of a host's progress that outlives the controller. The fields' names are the file's keys."""

    run: str = ""
    purpose: str = ""  # only a rollout with the same one carries this run on
    versions: tuple[Want, ...] = ()
    unproven: str = ""  # the command that began to change the host, which has not passed since
    is_drained: bool = False
    is_rebooting: bool = False
    gpus: Optional[GpuCensus] = None  # noqa: UP045 (for the codec); as counted before the unproven change


class StateStore:
    def __init__(self, directory: Path, lock: int) -> None:
        self._directory = directory
        self._lock = lock

    def claim(self, member: Member) -> HostState:
        """Keeps this controller's other rollouts off the host."""
        self._take_lock(_digest_of(member))
        path = self.path(member)
        try:
            stored = json.loads(path.read_bytes())
            return decode(HostState, stored)
        except FileNotFoundError:
            return HostState()
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{path}:1: {error}; see whether {member.name} is drained, then delete this") from None

    def claim_machine(self, identity: str) -> None:
        """Also keeps off those that know it by another name."""
        self._take_lock(_digest(identity))

    def _take_lock(self, digest: str) -> None:
        """One byte of one file each, as descriptors are few."""
        offset = int(digest[:12], 16)
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
        except (BlockingIOError, PermissionError):
            raise HostBusy("another gpufix apply or rollback from this controller is at work on it") from None

    def save(self, member: Member, state: HostState) -> None:
        path = self.path(member)
        try:
            if state == HostState():
                path.unlink(missing_ok=True)
                return
            draft = path.with_suffix(".new")
            with draft.open("w") as file:
                json.dump({"host": member.name, **encode(state)}, file)
                file.flush()
                if state.unproven or state.is_drained:
                    os.fsync(file.fileno())
            os.replace(draft, path)
        except OSError as error:
            raise HostError(f"the controller cannot write {path}: {error.strerror}") from None

    def path(self, member: Member) -> Path:
        return self._directory / f"{_digest_of(member)[:24]}.json"


def _digest_of(member: Member) -> str:
    return _digest((member.name, member.address))


def _digest(value: object) -> str:
    text = ascii(value)
    return hashlib.sha256(text.encode()).hexdigest()


@contextlib.contextmanager
def open_state() -> Iterator[StateStore]:
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    directory = Path(home, "gpufix/rollouts")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = os.open(directory / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        hint = "a rollout keeps notes there, or under XDG_STATE_HOME"
        raise InputError(f"{directory}: {error.strerror}; {hint}") from None
    try:
        yield StateStore(directory, lock)
    finally:
        os.close(lock)
