"""Which file, directory or disk refused a program. Its last line only says where to look."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from pathlib import Path
from typing import Iterator

from gpufix.model.program import Barrier, BarrierKind
from gpufix.model.program_run import ProgramRun
from gpufix.onhost.accounts import Account, account_of
from gpufix.onhost.program.loads import last_complaint
from gpufix.onhost.program.start import NOT_STARTED

_REASON = re.compile(
    r"(?P<closed>permission ?(denied|error))|(?P<read_only>read-only file system)|(?P<full>no space left on device)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""(?<!\w)['"\u2018]([^'"\u2019]*/[^'"\u2019]*|[\w .+@-]+)['"\u2019]""")
_LAST_WORD = re.compile(r"([^\s:]+): $")
_ABSOLUTE = re.compile(r"(?<=[\s\[])/[\w./+@-]+")
# Devices and /dev/shm have findings of their own.
_OF_THE_KERNEL = ("/dev/", "/proc/", "/sys/")
_STARTS_OF_PROGRAMS = (b"\x7fELF", b"#!")
_CHILD_NOT_STARTED = re.compile(r"(exit status|\] Error) 12[67]\b")  # as Python and make pass it on
_SCRAP = 1 << 20  # A disk with fewer bytes than these to spare is full.


def find_barrier(run: ProgramRun, subject: Account) -> Barrier | None:
    """This process must be the subject's, so that the kernel gives it the same answers."""
    line = last_complaint(run.last_words)
    reason = _REASON.search(line)
    if reason is None:
        return None
    with contextlib.suppress(OSError, ValueError):
        named = _paths_in(line, reason, run.directory)
        if reason["full"]:  # A failed write does not know its file's name.
            found = [_full(path) for path in named or map(Path, (run.directory, subject.home, "/tmp"))]
        elif reason["read_only"]:
            found = [_read_only(path) for path in named]
        else:
            found = [_closed(path, run, subject) for path in named]
        return next(filter(None, found), None)
    return None


def closed_on_the_way_to(directory: str) -> str | None:
    place = _nearest(Path(directory))
    return str(place) if place.is_dir() and not os.access(place, os.X_OK) else None


def _paths_in(line: str, reason: re.Match[str], directory: str) -> list[Path]:
    """Of a copy or a move, the target comes first."""
    # The word before the reason can also be a system call, or a host.
    before = _LAST_WORD.findall(line[: reason.start()])
    before = [word for word in before if "/" in word or os.path.exists(os.path.join(directory, word))]
    words = _QUOTED.findall(line) or before or _ABSOLUTE.findall(line, reason.end())
    paths = [os.path.realpath(os.path.join(directory, word)) for word in reversed(words) if "//" not in word]
    return [Path(path) for path in paths if not path.startswith(_OF_THE_KERNEL)]


def _way_to(path: Path) -> Iterator[Path]:
    """Each place from the top, as far as it can be seen to exist."""
    return filter(os.path.exists, (*reversed(path.parents), path))


def _nearest(path: Path) -> Path:
    *_, last = _way_to(path)
    return last


def _mount_of(path: Path) -> str:
    """On an overlay, a file would pass for a mount point."""
    *_, last = filter(os.path.ismount, filter(os.path.isdir, _way_to(path)))
    return str(last)


def _is_read_only(path: Path) -> bool:
    return bool(os.statvfs(_nearest(path)).f_flag & os.ST_RDONLY)


def _read_only(path: Path) -> Barrier | None:
    return Barrier("read-only", _mount_of(path)) if _is_read_only(path) else None


def _full(path: Path) -> Barrier | None:
    disk = os.statvfs(_nearest(path))
    if _is_read_only(path):
        return None
    if disk.f_files and not disk.f_favail:
        return Barrier("no-inodes", _mount_of(path))
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _SCRAP:
        return Barrier("full", _mount_of(path))
    return None


def _closed(path: Path, run: ProgramRun, subject: Account) -> Barrier | None:
    place = _nearest(path)
    kind = _what_is_closed(place, path, run)
    if kind is None:
        return None
    status = place.stat()
    owner = account_of(status.st_uid).name
    below = path.parts[len(place.parts) :]
    to_create = str(place / below[0]) if below and kind == "no-writing" else None
    return Barrier(kind, str(place), owner, stat.S_IMODE(status.st_mode), to_create, _left_by_root(place, subject))


def _what_is_closed(place: Path, wanted: Path, run: ProgramRun) -> BarrierKind | None:
    if place.is_dir() and not os.access(place, os.X_OK):
        return "no-entry"
    if place == wanted and not os.access(place, os.R_OK):
        return "no-reading"
    if place == wanted and _is_a_program(place, run):
        return None if os.access(place, os.X_OK) else _why_not_run(place)
    return None if os.access(place, os.W_OK) else "no-writing"


def _is_a_program(place: Path, run: ProgramRun) -> bool:
    if not place.is_file():
        return False
    if run.status in NOT_STARTED or _CHILD_NOT_STARTED.search(run.last_words):
        return True
    with place.open("rb") as file:
        return file.read(4).startswith(_STARTS_OF_PROGRAMS)


def _why_not_run(place: Path) -> BarrierKind:
    return "noexec" if os.statvfs(place).f_flag & os.ST_NOEXEC else "no-running"


def _left_by_root(place: Path, subject: Account) -> str | None:
    """The top of what a run under sudo left in the home directory. A disk that is mounted there is not that."""
    home = Path(os.path.realpath(subject.home))
    if home not in place.parents or home.stat().st_uid != subject.uid or _mount_of(place) != _mount_of(home):
        return None
    top = None
    for each in (place, *place.parents):
        if each.stat().st_uid != 0:
            break
        top = str(each)
    return top
