"""The source that travels to a target, unchanged, and the local Python that runs it."""

import base64
import json
import os
import re
import sys
import threading
import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpufix.onhost import boot

UNFIT_PYTHON = 97

_TRAVELLING_PACKAGES = ("model", "edits", "onhost")
_ENTRY = "gpufix.onhost.main"
# Every plan makes these requests, so they get only the modules that begin so, and what those import.
# The entry point imports `_ALWAYS` for any request, and a probe loads its checks by name.
_ALWAYS = ("distro", "gpufix.model", "gpufix.onhost.boot", "gpufix.onhost.process", "gpufix.onhost.trace")
_NEEDED_FOR = {
    "probe": ("gpufix.onhost.probes.collect", "gpufix.onhost.checks"),
    "survey": ("gpufix.onhost.packages.survey", "gpufix.onhost.installers.resolve"),
}
_IMPORT = re.compile(r"from (gpufix[\w.]*) import (\([^)]*|.*)")
_SYSTEM_PYTHON = "/usr/bin/python3"
_OLDEST_MINOR = 8
_COMPRESSION_LEVEL = 4
_PACKING = threading.Lock()


def program(argument: Mapping[str, Any]) -> str:
    """Source for `python3 -` that answers the request in `argument`."""
    return boot.program(_sources_for(argument.get("kind")), _ENTRY, argument)


def packed_program(argument: Mapping[str, Any]) -> str:
    """The same, compressed for the network. A Python that is unfit for it ends with UNFIT_PYTHON."""
    with _PACKING:  # Or every host's thread would pack them for itself.
        packed = _packed_sources(argument.get("kind"))
    return f"""import sys
try:
    import _ctypes, binascii, json, zlib
except ImportError:
    sys.exit({UNFIT_PYTHON})
if sys.version_info < (3, {_OLDEST_MINOR}):
    sys.exit({UNFIT_PYTHON})
sources = json.loads(zlib.decompress(binascii.a2b_base64("{packed}")))
exec(sources["gpufix.onhost.boot"])
enter(sources, {_ENTRY!r}, json.loads({json.dumps(argument)!r}))
"""


def prepare_probe(*, is_packed: bool) -> None:
    """Reads its sources now, and not when the first host needs them."""
    _sources_for("probe")
    if is_packed:
        _packed_sources("probe")


@cache
def _packed_sources(kind: str | None) -> str:
    text = json.dumps(_sources_for(kind))
    compressed = zlib.compress(text.encode(), _COMPRESSION_LEVEL)
    return base64.b64encode(compressed).decode()


@cache
def _sources_for(kind: str | None) -> dict[str, str]:
    """The modules that a request of this kind can import."""
    sources = _sources()
    if kind not in _NEEDED_FOR:
        return sources
    needed = {_ENTRY: sources[_ENTRY]}  # Its imports are not followed, since they serve every kind.
    waiting = [module for module in sources if module.startswith(_ALWAYS + _NEEDED_FOR[kind])]
    while waiting:
        module = waiting.pop()
        if module in sources and module not in needed:
            needed[module] = sources[module]
            waiting.append(module.rpartition(".")[0])
            waiting += _imported_by(sources[module])
    return needed


def _imported_by(source: str) -> Iterator[str]:
    """Names that may be modules. Parsing all the source would take longer than sending it."""
    for module, names in _IMPORT.findall(source):
        yield module
        for name in re.findall(r"\w+", names):
            yield f"{module}.{name}"


@cache
def _sources() -> dict[str, str]:
    """The text of each module, by its name."""
    sources = {}
    for module, file in _files().items():
        sources[module] = file.read_text(encoding="utf-8")
    return sources


def _files() -> dict[str, Path]:
    root = Path(__file__).parents[1]
    files = {"gpufix": root / "__init__.py", "distro": _distro_file()}
    for package in _TRAVELLING_PACKAGES:
        for file in (root / package).rglob("*.py"):
            parts = file.with_suffix("").parts[len(root.parent.parts) :]
            module = ".".join(parts).removesuffix(".__init__")
            files[module] = file
    return files


def _distro_file() -> Path:
    """The one module in which that package has its code. Importing it here would be work for nothing."""
    package = find_spec("distro")
    assert package and package.origin
    return Path(package.origin).with_name("distro.py")


def local_python() -> list[str]:
    """The system's, where it is fit: every user can run it, and unlike conda's it adds no directory to the loader's."""
    python = _SYSTEM_PYTHON if _is_fit(_SYSTEM_PYTHON) else sys.executable
    return [python, *boot.PYTHON_OPTIONS]


def _is_fit(python: str) -> bool:
    name = os.path.basename(os.path.realpath(python))
    minor = name.removeprefix("python3.")
    if not minor.isdigit() or int(minor) < _OLDEST_MINOR:
        return False
    # Debian's python3-minimal lacks ctypes.
    return os.path.isdir(f"/usr/lib/{name}/ctypes") or os.path.isdir(f"/usr/lib64/{name}/ctypes")
