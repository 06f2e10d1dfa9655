"""What a program and its children loaded, from the loader's own account (LD_DEBUG=libs,files)."""

from __future__ import annotations

import os
import re
from typing import Iterator

from gpufix.model.names import is_python
from gpufix.model.program_run import Loaded, Unfound
from gpufix.model.wheels import FRAMEWORKS
from gpufix.onhost.checks.child import GPU_LIBRARY
from gpufix.onhost.program.start import file_of
from gpufix.onhost.reading import list_folder

_EVENT = re.compile(
    r"\t *(find library=|search path=|search cache=|trying file=|calling init: |file=|initialize program: )(.*)"
)
_REQUEST = re.compile(r"(.*) \[\d+\];  (?:needed|dynamically loaded) by (.*) \[\d+\]")
_FRAMEWORK = re.compile(rf"-packages/({'|'.join(FRAMEWORKS)})\w*/")
_MOST_FILES = 5000
_MOST_UNFOUND = 100
_LAST_LINES = 12
_REFUSAL = re.compile(
    r"cannot open shared|no such file|not found|(not|n't|unable to|failed to) (be )?(dl)?(load|open|find)",
    re.IGNORECASE,
)
_END_OF_A_BUILD = re.compile(r"g?make\S*: (\*\*\*|Leaving)|ninja: build stopped")
_TRACEBACK = "Traceback (most recent call last):"
_OF_A_CHILD = re.compile(r"^subprocess\.CalledProcessError: ", re.MULTILINE)
_WARNING = re.compile(r"(?i:warn)|(^|: )W[ \d]")


class Loads:
    def __init__(self, directory: str, search_path: str, cwd: str) -> None:
        """`directory` has one file for each process. Programs that were started by name are on `search_path`."""
        self._search_path = search_path
        self._cwd = cwd
        self._routes: dict[str, str] = {}  # of each file that a search ended at
        self._started: dict[str, None] = {}
        self._opened: dict[str, None] = {}  # by their path, with no search
        self._wanted_by: dict[str, str] = {}  # of each name that was searched for
        self._tried: dict[str, dict[str, None]] = {}  # by name, the directories
        self._frameworks: dict[str, str] = {}
        self._programs: dict[str, None] = {}
        self.interpreter: str | None = None  # of the first process that imported a framework
        for name in sorted(list_folder(directory), key=lambda name: (len(name), name)):
            if name.startswith("loader."):
                self._read(os.path.join(directory, name))

    def _read(self, log: str) -> None:
        route = ""
        program = ""
        last_tried = None
        for event, value in (*_events(log), ("file=", "")):
            if event in ("find library=", "calling init: ", "file=") and last_tried:
                self._routes.setdefault(self._absolute(last_tried), route)
                last_tried = None
            if event == "file=":
                self._note_request(value)
            elif event == "search path=":
                route = value.rpartition("\t(")[2][:-1]
            elif event == "search cache=":
                route = "the loader's cache"
            elif event == "trying file=":
                last_tried = value
                directory, _, name = value.rpartition("/")
                self._tried.setdefault(name, {})[directory] = None
            elif event == "calling init: ":
                self._note_start(self._absolute(value), program)
            elif event == "initialize program: ":
                program = value
                self._programs[program] = None

    def _note_request(self, line: str) -> None:
        request = _REQUEST.match(line)
        if request is None:
            return
        name, wanted_by = request.groups()
        if "/" in name:
            self._opened[self._absolute(name)] = None
        else:
            self._wanted_by.setdefault(name, wanted_by)

    def _note_start(self, path: str, program: str) -> None:
        self._started[path] = None
        framework = _FRAMEWORK.search(path)
        if framework and not _is_gpu(path):
            self._frameworks.setdefault(framework.group(1), path)
            if self.interpreter is None and is_python(program):
                self.interpreter = self._located(program)

    def _located(self, program: str) -> str | None:
        return file_of(program, self._search_path, self._cwd)

    def _absolute(self, path: str) -> str:
        return os.path.abspath(os.path.join(self._cwd, path))

    @property
    def files(self) -> tuple[str, ...]:
        """Those that others need come first. One that was found and then failed to load comes last."""
        paths = dict.fromkeys([*self._started, *self._routes, *self._opened])
        existing = [path for path in paths if path in self._started or os.path.isfile(path)]
        return tuple(existing[-_MOST_FILES:])

    @property
    def libraries(self) -> tuple[Loaded, ...]:
        return tuple(Loaded(path, self._routes.get(path, "its path")) for path in self.files if _is_gpu(path))

    @property
    def missing(self) -> tuple[str, ...]:
        stems = set(map(_stem, self.files))
        return tuple(name for name in self._wanted_by if _is_gpu(name) and _stem(name) not in stems)

    def unfound(self, last_words: str) -> tuple[Unfound, ...]:
        """A name that was found in another release was only a first try, unless the program gave up over it."""
        files = self.files
        found = set(map(os.path.basename, files))
        stems = set(map(_stem, files))
        refusals = filter(_REFUSAL.search, final_complaints(last_words))
        named = set(re.findall(r"[\w+.-]+\.so(?:\.\d+)*", " ".join(refusals)))
        unfound = []
        for name, wanted_by in self._wanted_by.items():
            is_fatal = name in named
            if name not in found and (is_fatal or _stem(name) not in stems):
                searched = map(self._absolute, self._tried.get(name, ())) if is_fatal else ()
                unfound.append(Unfound(name, wanted_by, is_fatal, tuple(searched)))
        unfound.sort(key=lambda library: not library.is_fatal)
        return tuple(unfound[:_MOST_UNFOUND])

    @property
    def executables(self) -> tuple[str, ...]:
        paths = filter(None, map(self._located, self._programs))
        return tuple(dict.fromkeys(paths))[-_MOST_FILES:]

    @property
    def framework_files(self) -> tuple[str, ...]:
        """One file of each Python framework that it imported."""
        return tuple(self._frameworks.values())


def final_complaints(last_words: str) -> list[str]:
    """The lines that it gave up with. Frameworks warn of much that they can do without."""
    last_lines = last_words.strip().splitlines()[-_LAST_LINES:]
    return [line for line in last_lines if not _WARNING.search(line)]


def last_complaint(last_words: str) -> str:
    """A script may get over an error, so only the very last counts. make and Python only pass a child's failure on."""
    before, traceback, rest = last_words.rpartition(_TRACEBACK)
    if traceback and _OF_A_CHILD.search(rest):
        last_words = before
    lines = [line.strip() for line in final_complaints(last_words) if not _END_OF_A_BUILD.match(line)]
    return lines[-1] if lines else ""


def _events(log: str) -> Iterator[tuple[str, str]]:
    try:
        descriptor = os.open(log, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, errors="surrogateescape") as lines:
            for line in lines:
                found = _EVENT.search(line)
                if found:
                    yield found[1], found[2]
    except OSError:
        return


def _is_gpu(path: str) -> bool:
    return re.match(GPU_LIBRARY, os.path.basename(path)) is not None


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".so")[0]
