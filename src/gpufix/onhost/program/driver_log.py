"""The driver's own account of the calls that failed (CUDA_LOG_FILE).

It goes through a pipe, because a program that retries writes 100,000 lines a second.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpufix.model.program_run import DriverMessage

_PREFIX = re.compile(r"(?:\[[^\]]*\] ?)*")  # the time, the thread and the level
_RETURN = re.compile(r"Returning \d+ \((CUDA_ERROR_\w+)\) from (\w+)")
_LONGEST_LINE = 400
_MOST_REASONS = 4
_MOST_MESSAGES = 40


class DriverLog:
    def __init__(self, path: str) -> None:
        os.mkfifo(path, 0o600)
        # Also open for writing, so that the pipe does not end between two of the program's processes.
        self.descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self.mistakes = 0  # calls that failed by the program's doing
        self._unfinished = b""
        self._reasons: list[str] = []
        self._messages: dict[tuple[str, str], DriverMessage] = {}

    def read(self) -> bool:
        """Takes what is waiting, and says whether there was any."""
        try:
            data = os.read(self.descriptor, 65536)
        except BlockingIOError:
            return False
        *lines, unfinished = (self._unfinished + data).split(b"\n")
        self._unfinished = unfinished[:_LONGEST_LINE]
        for line in lines:
            self._note(line[:_LONGEST_LINE].decode(errors="replace"))
        return bool(data)

    def _note(self, line: str) -> None:
        returned = _RETURN.search(line)
        if returned is None:
            reason = _PREFIX.sub("", line, count=1).strip()
            if reason and reason not in self._reasons:
                self._reasons = [*self._reasons, reason][-_MOST_REASONS:]
            return
        status, call = returned.groups()
        known = self._messages.get((call, status))
        if known:
            message = replace(known, times=known.times + 1)
        else:
            message = DriverMessage(call, status, tuple(self._reasons))
        self._reasons = []
        if message.is_mistake or message.lacks_code:
            self.mistakes += 1
        if known or len(self._messages) < _MOST_MESSAGES:
            self._messages[call, status] = message

    @property
    def messages(self) -> tuple[DriverMessage, ...]:
        return tuple(self._messages.values())

    def close(self) -> None:
        os.close(self.descriptor)
