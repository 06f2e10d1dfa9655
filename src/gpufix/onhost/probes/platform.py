"""What kind of machine this is."""

from __future__ import annotations

import os

from gpufix.model.machine import Platform
from gpufix.model.names import WSL_NODE, PlatformKind
from gpufix.onhost.probes.runtime import WSL_SOCKETS, container_runtime
from gpufix.onhost.reading import read_text


def wsl_generation() -> int:
    """By files alone: sudo drops WSL's variables, and a custom kernel can have any name."""
    kernel = _kernel_name()
    if kernel.startswith("4.4.") and "Microsoft" in kernel:
        return 1
    signs = (WSL_NODE, WSL_SOCKETS, "/proc/sys/fs/binfmt_misc/WSLInterop")
    if "microsoft" in kernel.lower() or any(map(os.path.exists, signs)):
        return 2
    return 0


def _kernel_name() -> str:
    return read_text("/proc/sys/kernel/osrelease").strip() or os.uname().release


def _as_detected_or_told(kind: PlatformKind | None) -> tuple[PlatformKind, str | None, int]:
    """The kind, the container's runtime and the WSL generation."""
    if kind == "linux":
        return kind, None, 0
    if kind == "wsl2":
        return kind, None, 2
    runtime = container_runtime()
    wsl = wsl_generation()
    if runtime or kind == "container":
        return "container", runtime, wsl
    if wsl == 2:
        return "wsl2", None, wsl
    return "linux", None, wsl


def probe_platform(kind: PlatformKind | None = None) -> Platform:
    """`kind` overrides what is detected."""
    import distro  # Slow to load, so it waits until the CUDA check is under way.

    system = distro.LinuxDistribution(include_lsb=False, include_uname=False)
    kind, runtime, wsl = _as_detected_or_told(kind)
    return Platform(
        kind=kind,
        distro=system.id(),
        release=system.version(),
        arch=os.uname().machine,
        kernel=_kernel_name(),
        runtime=runtime,
        wsl=wsl,
        tegra=os.path.exists("/etc/nv_tegra_release"),
        like=tuple(system.like().split()),
    )
