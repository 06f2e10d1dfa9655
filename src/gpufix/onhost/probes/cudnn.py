"""Which release each cuDNN file belongs to, and what cuDNN says of itself.

Files from wheels and conda carry no release in their names and none as text, so it is read from what they export.
"""

from __future__ import annotations

import os
import re
import struct
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Mapping

from gpufix.model.view import Copy, Cudnn, Resolution
from gpufix.onhost.accounts import Account
from gpufix.onhost.boot import received
from gpufix.onhost.checks.launch import run_child
from gpufix.onhost.probes.elf import exported_number
from gpufix.onhost.reading import first_match, mapped

_DEADLINE = 20
_SAME_INSTALL = 600  # seconds
# An x86 move or compare whose operand lies near 90000 to 99999.
_RELEASE_OPERAND = re.compile(rb"[\xb8-\xbf\x3d](.[\x5f-\x86]\x01\x00)", re.DOTALL)


def ask_cudnn(major: int, env: Mapping[str, str], account: Account | None) -> tuple[Cudnn, str | None]:
    """Also the front library's own release, which shows in the file names that it asks the loader for."""
    tracing = {**env, "LD_DEBUG": "libs"}
    finished = run_child("cudnn_library", major, tracing, account, _DEADLINE)
    answer = {}
    for message in received(finished.out):
        answer.update(message)
    complaint = answer.get("complaint")
    if "done" not in answer:
        complaint = f"loading it {finished.ending(_DEADLINE)}"
    front = first_match(r"find library=libcudnn_\w+\.so\.(\d+\.\d+\.\d+) ", finished.err)
    return Cudnn(major, answer.get("version"), complaint), front


def is_in_doubt(resolutions: list[Resolution]) -> bool:
    """Loading cuDNN takes as long as the CUDA check. Parts of one release that were written together need no asking."""
    written = []
    places = set()
    for resolution in resolutions:
        winner = resolution.winner
        if not (winner and winner.usable and winner.version):
            return True
        written.append(os.stat(winner.real).st_mtime)
        places.add((winner.version, os.path.dirname(winner.real)))
    if len(places) > 1:
        return True
    return max(written) - min(written) > _SAME_INSTALL


def with_releases(resolutions: list[Resolution], front_release: str | None) -> list[Resolution]:
    """`resolutions` are one major's, the front library first."""
    releases = {}
    for resolution in resolutions:
        for copy in resolution.copies:
            releases[copy.real] = _own_release(copy)
    front = resolutions[0].winner
    if front and front_release:
        releases[front.real] = front_release

    def with_release(copy: Copy) -> Copy:
        release = releases[copy.real] or _release_beside(copy.real, releases)
        return replace(copy, version=release)

    labelled = []
    for resolution in resolutions:
        copies = tuple(map(with_release, resolution.copies))
        labelled.append(replace(resolution, copies=copies))
    return labelled


def _release_beside(real: str, releases: Mapping[str, str | None]) -> str | None:
    """Files without a release in their name were unpacked together."""
    directory = os.path.dirname(real)
    found = set()
    for path, release in releases.items():
        if release and _is_bare(path) and os.path.dirname(path) == directory:
            found.add(release)
    if len(found) != 1:
        return None
    return found.pop()


def _is_bare(real: str) -> bool:
    return re.search(r"\.so\.\d+$", real) is not None


def _own_release(copy: Copy) -> str | None:
    if copy.state != "ok":
        return copy.version
    # A name can lie: `cp` onto a link overwrites the file behind it.
    return _release_inside(copy.real, thorough=_is_bare(copy.real)) or copy.version


@lru_cache(maxsize=None)
def _release_inside(real: str, thorough: bool) -> str | None:
    with mapped(real) as data:
        if re.search("_(graph|ops|adv|cnn_infer)", real):
            number = exported_number(data, r"cudnn_\w+_version")
            if number:
                parts = number.to_bytes(4, "big")[1:]  # One byte each.
                return ".".join(map(str, parts))
        if thorough and os.path.basename(real) == "libcudnn_cnn.so.9":
            # It exports no number, but passes its release to the others in dozens of calls.
            return _prevailing_release(_RELEASE_OPERAND.findall(data))
    return None


def _prevailing_release(operands: list[bytes]) -> str | None:
    from gpufix.onhost.checks.cudnn_library import release_of

    ranked = Counter(operands).most_common(2)
    if not ranked:
        return None
    operand, times = ranked[0]
    runner_up = sum(count for _, count in ranked[1:])
    if times < max(10, 4 * runner_up):
        return None
    (number,) = struct.unpack("<I", operand)
    return release_of(number)
