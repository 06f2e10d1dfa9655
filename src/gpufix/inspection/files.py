"""Reads what `inspect` is given: a program or library, a wheel, or the directory of an environment."""

import os
import posixpath
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO, Literal

from gpufix.model.binaries import Binary, Library, Lookup
from gpufix.model.errors import InputError
from gpufix.model.wheels import TORCH_LIBRARIES
from gpufix.onhost.binaries import elf, fatbin
from gpufix.onhost.binaries.bounds import Malformed
from gpufix.onhost.binaries.reader import OtherFormat, read_binary
from gpufix.onhost.binaries.search import ORIGIN, first_in, follow, lookups_of

MOST_UNPACKED = 16 << 30
MOST_FILES = 1_000_000
_MOST_COMPRESSION = 200  # Libraries shrink to a third, or at best a twentieth.
_ALWAYS_UNPACKED = 32 << 20
_MOST_METADATA = 1 << 20
_ZIP_MAGIC = b"PK\3\4"
_LIBRARY_NAME = re.compile(r"\.so(\.\d[\w.]*)?$")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Contents:
    path: str  # as it was given
    kind: Literal["file", "wheel", "directory"]
    binaries: tuple[Binary, ...]
    bundled: dict[str, Library] = field(default_factory=dict)  # by name: the libraries that go wherever it goes
    outside: tuple[Lookup, ...] = ()  # those that a host must have
    damage: tuple[str, ...] = ()  # for each member that cannot be read, its path and why
    has_dependencies: bool = False  # a wheel that brings other wheels along


def read_contents(path: str) -> Contents:
    """Raises InputError."""
    try:
        if os.path.isdir(path):
            return _directory(path)
        os.stat(path)
        if not os.path.isfile(path):
            raise Malformed("it is not a regular file")
        with open(path, "rb") as file:
            is_zip = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
        return _wheel(path) if is_zip else _file(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except Malformed as error:
        raise InputError(f"{path}: {error}") from None


def _file(path: str) -> Contents:
    """What it finds through $ORIGIN is taken to go with it."""
    binary = read_binary(os.path.realpath(path))
    origin = os.path.dirname(binary.path)
    site = re.match(r".*-packages(?=/)", origin + "/")
    own_directories: set[str] = set()
    outside = []

    def note_directories(of: Binary) -> None:
        relative = tuple(filter(ORIGIN.search, (*of.rpath, *of.runpath)))
        for lookup in lookups_of(replace(of, needs=("",), rpath=(), runpath=relative)):
            own_directories.update(lookup.runpath)

    def find(lookup: Lookup) -> Library:
        directories = [each for each in (*lookup.rpath, *lookup.runpath) if each in own_directories]
        if lookup.name.startswith(f"{origin}/"):
            directories = [origin]
        elif "/" in lookup.name:
            directories = []
        elif site and lookup.name.startswith(TORCH_LIBRARIES):  # Importing PyTorch has loaded these for an extension.
            directories.append(f"{site[0]}/torch/lib")
        library = first_in(directories, lookup.name, binary.machine)
        if library is None:
            outside.append(lookup)
            return Library()
        if library.binary:
            note_directories(library.binary)
        return library

    note_directories(binary)
    followed = follow(lookups_of(binary), find)
    bundled = {name: library for name, library in followed.items() if library != Library()}
    return Contents(path, "file", (binary,), bundled, tuple(dict.fromkeys(outside)))


class _Collection:
    """Python loads a package's libraries by path, so any file in it answers for its name, wherever it lies."""

    def __init__(self) -> None:
        self.binaries: list[Binary] = []
        self.bundled: dict[str, Library] = {}
        self.damage: list[str] = []

    def add(self, source: str, path: str) -> Binary | None:
        try:
            binary = replace(read_binary(source), path=path)
        except OtherFormat:
            return None
        except (Malformed, OSError) as error:
            self.damage.append(f"{path}: {getattr(error, 'strerror', error)}")
            self.bundled.setdefault(posixpath.basename(path), Library(damage=self.damage[-1]))
            return None
        self.binaries.append(binary)
        self.name(path, binary)
        return binary

    def name(self, path: str, binary: Binary) -> None:
        for name in filter(None, (posixpath.basename(path), binary.soname)):
            self.bundled.setdefault(name, Library(binary))

    def contents(self, path: str, kind: Literal["wheel", "directory"]) -> Contents:
        lookups = [lookup for binary in self.binaries for lookup in lookups_of(binary)]
        outside = [_on_a_host(each) for each in lookups if posixpath.basename(each.name) not in self.bundled]
        return Contents(
            path, kind, tuple(self.binaries), self.bundled, tuple(dict.fromkeys(outside)), tuple(self.damage)
        )


def _on_a_host(lookup: Lookup) -> Lookup:
    """A wheel's members have relative paths, which lead nowhere there."""
    rpath = tuple(filter(os.path.isabs, lookup.rpath))
    runpath = tuple(filter(os.path.isabs, lookup.runpath))
    return Lookup(lookup.name, rpath, runpath)


def _directory(path: str) -> Contents:
    collection = _Collection()
    seen: dict[str, Binary | None] = {}
    for file in _candidates(os.path.abspath(path)):
        real = os.path.realpath(file)
        if real not in seen:
            seen[real] = collection.add(real, file)
        elif binary := seen[real]:
            collection.name(file, binary)
    if not (collection.binaries or collection.damage):
        raise Malformed("the directory holds no compiled program or library")
    return collection.contents(path, "directory")


def _candidates(root: str) -> Iterator[str]:
    count = 0
    for directory, subdirectories, names in os.walk(root, onerror=_stop):
        # A toolkit's stubs are for the linker, and would pass for the driver.
        subdirectories[:] = sorted(set(subdirectories) - {"stubs", "__pycache__"})
        count += len(names) + 1
        if count > MOST_FILES:
            raise Malformed(f"the directory holds more than {MOST_FILES:,} files, which is the limit")
        for name in sorted(names):
            file = os.path.join(directory, name)
            if _is_candidate(file):
                yield file


def _stop(error: OSError) -> None:
    raise Malformed(f"cannot list {error.filename}: {error.strerror}")


def _is_candidate(file: str) -> bool:
    if _LIBRARY_NAME.search(file) or file.endswith(".fatbin"):
        return os.path.isfile(file)
    return os.access(file, os.X_OK) and os.path.isfile(file) and os.path.getsize(file) > 0


def _wheel(path: str) -> Contents:
    collection = _Collection()
    try:
        with zipfile.ZipFile(path) as wheel:
            _refuse_a_bomb(wheel, os.path.getsize(path))
            for member in wheel.infolist():
                with wheel.open(member) as packed:
                    _add_member(collection, packed, member.filename)
            has_dependencies = _has_dependencies(wheel)
    except Malformed:
        raise
    except _ZIP_ERRORS as error:
        raise Malformed(f"the wheel is cut short or damaged: {error}") from None
    return replace(collection.contents(path, "wheel"), has_dependencies=has_dependencies)


def _refuse_a_bomb(wheel: zipfile.ZipFile, packed_size: int) -> None:
    members = wheel.infolist()
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise Malformed("the wheel is compressed with another method than deflate")
    limit = min(MOST_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_COMPRESSION * packed_size))
    size = sum(member.file_size for member in members)
    if size > limit:
        raise Malformed(f"the wheel unpacks to {size:,} bytes, and the limit for one of its size is {limit:,}")


def _add_member(collection: _Collection, packed: IO[bytes], name: str) -> None:
    magic = packed.read(len(elf.MAGIC))
    if magic not in (elf.MAGIC, fatbin.MAGIC):
        return
    with tempfile.NamedTemporaryFile() as unpacked:
        unpacked.write(magic)
        shutil.copyfileobj(packed, unpacked)
        unpacked.flush()
        collection.add(unpacked.name, name.lstrip("/"))


def _has_dependencies(wheel: zipfile.ZipFile) -> bool:
    for name in wheel.namelist():
        if name.endswith(".dist-info/METADATA"):
            with wheel.open(name) as file:
                lines = file.read(_MOST_METADATA).splitlines()
            return any(line.startswith(b"Requires-Dist:") and b"extra ==" not in line for line in lines)
    return False
