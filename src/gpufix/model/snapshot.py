"""Everything that the probes found on one machine."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Optional, Tuple

import gpufix
from gpufix.model.machine import (
    Boot,
    ConfEntry,
    DeviceNode,
    GpuCensus,
    KernelModule,
    Link,
    PciGpu,
    Platform,
    Subject,
    Toolkit,
    Xid,
)
from gpufix.model.obstacles import Obstacles
from gpufix.model.outside import Container, ContainerHost, OpenClRoutes, Wsl
from gpufix.model.packages import PackageFacts
from gpufix.model.user_toolkits import UserToolkits
from gpufix.model.view import View

if TYPE_CHECKING:
    import gpufix.model.installs
    import gpufix.model.transactions

SNAPSHOT_FORMAT = 1


@dataclass(frozen=True)
class Live:
    """Observations of the moment. They feed warnings, never a step, and are not saved."""

    current: Optional[View] = None  # from the shell that started gpufix
    gpu_processes: Tuple[str, ...] = ()
    unfinished_run: Optional[str] = None
    preview: Optional["gpufix.model.transactions.Preview"] = None  # of the plan's package transaction
    stale_kernels: Tuple[str, ...] = ()  # running Jupyter kernels that hold old settings or libraries
    gpus_before: Optional[GpuCensus] = None  # from the controller, which probed before it changed the machine
    python: Tuple["gpufix.model.installs.Resolved", ...] = ()  # what the installer of the Python environment said
    is_kernel_log_unread: bool = False
    package_digest: Optional[str] = None  # equal on hosts whose package managers would answer a survey alike


@dataclass(frozen=True)
class Snapshot:
    """One machine as one user finds it. The planner knows nothing else of it."""

    name: str
    platform: Platform
    subject: Subject
    login: View
    pci: Tuple[PciGpu, ...] = ()
    module: KernelModule = field(default_factory=KernelModule)
    nodes: Tuple[DeviceNode, ...] = ()
    xids: Tuple[Xid, ...] = ()
    # The module's version, Windows's in WSL or, where a sandbox hides it, that of the libcuda that ran a kernel.
    driver_version: Optional[str] = None
    loader_conf: Tuple[ConfEntry, ...] = ()
    toolkits: Tuple[Toolkit, ...] = ()
    toolkit_links: Tuple[Link, ...] = ()  # the chain that starts at /usr/local/cuda
    toolkit_target: Optional[str] = None  # the directory at its end, if there is one
    gcc: Optional[int] = None  # the default compiler's major version; 0 where there is none
    boot: Boot = field(default_factory=Boot)
    packages: PackageFacts = field(default_factory=PackageFacts)
    live: Optional[Live] = None
    wsl: Wsl = field(default_factory=Wsl)
    container: Container = field(default_factory=Container)
    container_host: ContainerHost = field(default_factory=ContainerHost)
    opencl: OpenClRoutes = field(default_factory=OpenClRoutes)
    unread_confs: Tuple[str, ...] = ()  # of gpufix's own, those that no include line leads ldconfig to
    compilers: Optional[Tuple[str, ...]] = None  # the versioned g++ programs that run; None where they were not tried
    user_toolkits: UserToolkits = field(default_factory=UserToolkits)
    obstacles: Obstacles = field(default_factory=Obstacles)
