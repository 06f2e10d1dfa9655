"""Packs modules into one program for `python3 -`, and imports them from memory at the other end.

This file's own text opens that program, so it imports nothing of gpufix.
"""

from __future__ import annotations

import json
import marshal
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any, Iterable, Mapping

PYTHON_OPTIONS = ("-I", "-S", "-B", "-X", "utf8", "-")
FOUNDATION = ("gpufix", "gpufix.onhost", "gpufix.onhost.boot")  # Every program has these.
FRAME = "@@gpufix@@"


class MemoryImporter:
    def __init__(self, sources: Mapping[str, Any]) -> None:
        """Each module's text, or its marshalled code."""
        self.sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        code = marshal.loads(source) if isinstance(source, bytes) else compiled(module.__name__, source)
        exec(code, module.__dict__)

    def get_source(self, name: str) -> str:
        return str(self.sources[name])


def compiled(name: str, source: str) -> CodeType:
    """Without docstrings, which would travel. Asserts go too, so travelling code must not guard with one."""
    return compile(source, f"<{name}>", "exec", dont_inherit=True, optimize=2)


def program(sources: dict[str, str], entry: str, argument: object) -> str:
    """ASCII source text that calls `entry`'s main() with `argument`."""
    payload = json.dumps([sources, entry, argument])
    return f"{sources['gpufix.onhost.boot']}\nstart({payload!r})\n"


def start(payload: str) -> None:
    enter(*json.loads(payload))


def enter(sources: Mapping[str, Any], entry: str, argument: object) -> None:
    sys.meta_path.insert(0, MemoryImporter(sources))
    __import__(entry)
    sys.modules[entry].main(argument)


def sources_of(names: Iterable[str]) -> dict[str, str]:
    """The text of modules, whether this process has them from memory or from files."""
    from importlib.util import find_spec

    specs: dict[str, Any] = {name: find_spec(name) for name in names}
    return {name: spec.loader.get_source(name) for name, spec in specs.items()}


def send(message: object) -> None:
    """Framed and on a line of its own, since login scripts and libraries print what they like."""
    sys.stdout.write(f"\n{FRAME}{json.dumps(message)}\n")
    sys.stdout.flush()


def received(output: str) -> list[Any]:
    messages = []
    for line in output.split("\n"):
        if line.startswith(FRAME):
            try:
                messages.append(json.loads(line[len(FRAME) :]))
            except (ValueError, RecursionError):
                continue  # Cut short by a crash.
    return messages
