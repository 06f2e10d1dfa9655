"""What this container was started with or, on a host, which runtimes there are and how they reach the GPU."""

from __future__ import annotations

import os
import re

from gpufix.model import names
from gpufix.model.machine import Toolkit
from gpufix.model.outside import CdiSpec, Container, ContainerHost, Runtime
from gpufix.model.view import OFF_PATH
from gpufix.onhost.probes.copies import examine
from gpufix.onhost.process import SYSTEM_PATH, find_tool
from gpufix.onhost.reading import environment_of, first_match, list_folder, read_text

_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")


def container_tool(name: str) -> str | None:
    """Runtimes are often unpacked by hand."""
    return find_tool(name, f"/usr/local/sbin:/usr/local/bin:{SYSTEM_PATH}")


def probe_container(toolkit: Toolkit | None) -> Container:
    first = environment_of(1)
    compat = f"{toolkit.root if toolkit else names.TOOLKIT_LINK}/compat/{names.LIBCUDA}"
    return Container(
        capabilities=first.get("NVIDIA_DRIVER_CAPABILITIES"),
        visible_devices=first.get("NVIDIA_VISIBLE_DEVICES"),
        compat=examine(compat, OFF_PATH) if os.path.exists(compat) else None,
    )


def probe_container_host() -> ContainerHost:
    # The docker command alone may lead to a daemon elsewhere, as Docker Desktop's does.
    has_docker = container_tool("dockerd") is not None
    runtimes = [_runtime("docker")] if has_docker else []
    if container_tool("containerd"):
        runtimes.append(_runtime("containerd", in_own_right=not has_docker or container_tool("kubelet") is not None))
    if container_tool("podman"):
        runtimes.append(Runtime("podman"))
    return ContainerHost(
        runtimes=tuple(runtimes),
        has_toolkit=container_tool("nvidia-container-runtime-hook") is not None,
        can_generate=container_tool("nvidia-ctk") is not None,
        specs=probe_specs(),
    )


def _runtime(name: str, *, in_own_right: bool = True) -> Runtime:
    from gpufix.edits.runtimes import MergeError, with_nvidia

    path = os.path.realpath(names.RUNTIME_SETTINGS[name])
    text = read_text(path)
    try:
        if os.path.exists(path) and not os.access(path, os.R_OK):
            raise MergeError("this user may not read it, so run gpufix with --user root")
        return Runtime(name, path, with_nvidia(name, text, imported_by(path, text)) == text, None, in_own_right)
    except MergeError as error:
        return Runtime(name, path, False, str(error), in_own_right)


def imported_by(path: str, text: str) -> str:
    """The text of the files that containerd's settings import."""
    import glob

    listed = first_match(r"^\s*imports\s*=\s*\[([^\]]*)", text) or ""
    patterns = (os.path.join(os.path.dirname(path), each) for each in re.findall(r"[\"']([^\"']+)[\"']", listed))
    files = {os.path.realpath(file) for pattern in patterns for file in glob.glob(pattern)} - {path}
    return "\n".join(map(read_text, sorted(files)))


def probe_specs() -> tuple[CdiSpec, ...]:
    specs = []
    for folder in _CDI_FOLDERS:
        for name in (name for name in list_folder(folder) if name.endswith((".yaml", ".json"))):
            text = read_text(f"{folder}/{name}")
            if re.search(r"\bkind\"?:\s*[\"']?nvidia\.com/gpu\b", text):
                specs.append(_spec(os.path.realpath(f"{folder}/{name}"), text))
    return tuple(specs)


def _spec(path: str, text: str) -> CdiSpec:
    # Nodes and sockets come and go with the driver's state, and a new file would not bring them back.
    mounted = re.findall(r"\bhostPath\"?:\s*[\"']?(/(?!dev/|run/|var/run/|tmp/)[^\"'\r\n]*)", text)
    missing = tuple(dict.fromkeys(file for file in map(str.strip, mounted) if not os.path.exists(file)))
    return CdiSpec(path, missing, first_match(r"/libcuda\.so\.(\d{3}\.[\d.]+)", text))
