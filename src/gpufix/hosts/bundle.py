"""The code that travels to a target, and the local Python that runs it. Imports little: it is on the way to `plan`."""

import json
import os
import sys
import threading
from functools import cache
from importlib.util import MAGIC_NUMBER, find_spec

from gpufix.onhost import boot

UNFIT_PYTHON = 97

_TRAVELLING = ("model", "edits", "onhost")
_SYSTEM_PYTHON = "/usr/bin/python3"
_OLDEST_MINOR = 8
_MARSHAL_FORMAT = 4  # Every Python 3 from 3.4 on reads it.
# A check may be handed on to another Python, and a probe has no use for the runner.
_KEPT_AS_TEXT = ("gpufix.onhost.checks", "gpufix.onhost.runner")
_CHECKS_STARTER = "gpufix.onhost.checks.launch"
_PACKING = threading.Lock()


def program(argument: object) -> str:
    return boot.program(_sources(), "gpufix.onhost.main", argument)


def packed_program(argument: object, magic: str = "") -> str:
    """The same, compressed for the network. A Python that is unfit for it ends with UNFIT_PYTHON.

    `magic` names the bytecode that the target reads. Where it is ours, the target is spared the compiling.
    """
    with _PACKING:  # Or every host's thread would pack them for itself.
        packed = _packed(as_bytecode=magic == MAGIC_NUMBER.hex())
    return f"""import sys
try:
    import _ctypes, binascii, json, marshal, zlib
except ImportError:
    sys.exit({UNFIT_PYTHON})
if sys.version_info < (3, {_OLDEST_MINOR}):
    sys.exit({UNFIT_PYTHON})
modules = marshal.loads(zlib.decompress(binascii.a2b_base64({packed!r})))
exec(modules["gpufix.onhost.boot"])
enter(modules, "gpufix.onhost.main", json.loads({json.dumps(argument)!r}))
"""


@cache
def _packed(*, as_bytecode: bool) -> bytes:
    import binascii
    import marshal
    import zlib

    modules: dict[str, str | bytes] = {**_sources()}
    for name, source in _sources().items() if as_bytecode else ():
        if name == _CHECKS_STARTER or not (name in boot.FOUNDATION or name.startswith(_KEPT_AS_TEXT)):
            modules[name] = marshal.dumps(boot.compiled(name, source))
    return binascii.b2a_base64(zlib.compress(marshal.dumps(modules, _MARSHAL_FORMAT), 4))


@cache
def _sources() -> dict[str, str]:
    package = os.path.dirname(os.path.dirname(__file__))
    files = {}
    for top in _TRAVELLING:
        for folder, _, names in os.walk(os.path.join(package, top)):
            prefix = "gpufix" + folder[len(package) :].replace("/", ".")
            for name in (name for name in names if name.endswith(".py")):
                files[f"{prefix}.{name[:-3]}".removesuffix(".__init__")] = os.path.join(folder, name)
    distro = find_spec("distro")
    assert distro and distro.origin
    files["distro"] = os.path.join(os.path.dirname(distro.origin), "distro.py")
    sources = {"gpufix": ""}
    for module, path in files.items():
        with open(path, encoding="utf-8") as file:
            sources[module] = _lightened(module, file.read())
    return sources


def _lightened(module: str, source: str) -> str:
    """Nothing is cached on a target, so every import is paid for in full, each time."""
    if module == "distro":  # Only its command line needs these.
        return source.replace("\nimport argparse\n", "\n\n").replace("\nimport logging\n", "\n\n")
    source = source.replace("\nfrom dataclasses import ", "\nfrom gpufix.onhost.records import ")
    return source.replace("\nimport dataclasses\n", "\nfrom gpufix.onhost import records as dataclasses\n")


def local_python() -> list[str]:
    """The system's, where it is fit: every user can run it, and unlike conda's it adds no folder to the loader's."""
    name = os.path.basename(os.path.realpath(_SYSTEM_PYTHON))
    minor = name.removeprefix("python3.")
    is_complete = any(os.path.isdir(f"/usr/{lib}/{name}/ctypes") for lib in ("lib", "lib64"))
    is_fit = minor.isdigit() and int(minor) >= _OLDEST_MINOR and is_complete
    return [_SYSTEM_PYTHON if is_fit else sys.executable, *boot.PYTHON_OPTIONS]
