"""An empty Debian package that answers for a removed driver, so that what depended on the driver can stay."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from typing import Iterator, Sequence

from gpufix.model.errors import HostError
from gpufix.model.transactions import Placeholder
from gpufix.onhost.packages.manager import Manager, complaint

_RELATION = re.compile(r"[a-z0-9][a-z0-9.+-]+( \(= [0-9][\w.+:~-]*\))?\Z", re.ASCII)
_CONTROL = """Package: {}
Version: 1
Architecture: all
Multi-Arch: foreign
Maintainer: gpufix <root@localhost>
Description: stands for the NVIDIA driver that Windows supplies
"""


@contextlib.contextmanager
def placeholder_files(apt: Manager, placeholders: Sequence[Placeholder]) -> Iterator[list[str]]:
    if not placeholders:
        yield []
        return
    with tempfile.TemporaryDirectory(prefix="gpufix-") as folder:
        os.chmod(folder, 0o755)  # apt reads it as another user.
        yield [_build(apt, placeholder, folder) for placeholder in placeholders]


def _build(apt: Manager, placeholder: Placeholder, folder: str) -> str:
    for relation in (placeholder.name, *placeholder.provides, *placeholder.keeps):
        if not _RELATION.match(relation):
            raise HostError(f"{relation!r} is not a package name")
    tree = os.path.join(folder, placeholder.name)
    os.makedirs(f"{tree}/DEBIAN")
    os.chmod(f"{tree}/DEBIAN", 0o755)
    relations = {"Provides": placeholder.provides, "Recommends": placeholder.keeps}
    with open(f"{tree}/DEBIAN/control", "w") as control:
        control.write(_CONTROL.format(placeholder.name))
        control.writelines(f"{field}: {', '.join(names)}\n" for field, names in relations.items() if names)
    built = apt.query("dpkg-deb", "-Zgzip", "--root-owner-group", "--build", tree, f"{tree}.deb")
    if built.code:
        raise HostError(f"{placeholder.name} cannot be built: {complaint(built)}")
    return f"{tree}.deb"
