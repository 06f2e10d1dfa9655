"""Facts about a machine that are the same for every shell on it."""

from dataclasses import dataclass, field
from typing import Literal, Optional, Tuple

from gpufix.model.names import PlatformKind
from gpufix.model.node import NodeSettings

DriverOwner = Literal["linux", "windows", "host"]


@dataclass(frozen=True)
class Platform:
    """The kind of machine, its distribution and its kernel."""

    kind: PlatformKind
    distro: str = ""
    release: str = ""
    arch: str = ""
    kernel: str = ""
    runtime: Optional[str] = None  # of a container: docker, podman, kubernetes, apptainer, ...
    wsl: int = 0  # the WSL generation, also of a container that runs on it
    tegra: bool = False
    like: Tuple[str, ...] = ()  # the distributions that it derives from

    @property
    def driver_owner(self) -> DriverOwner:
        """Who may install or load the driver: "linux" (we do), "windows", or a container's "host"."""
        if self.wsl:
            return "windows"
        return "host" if self.kind == "container" else "linux"


@dataclass(frozen=True)
class Subject:
    """The user whose view of the machine is probed."""

    name: str
    uid: int
    shell: str = ""
    groups: Tuple[str, ...] = ()  # as the next login will have them


@dataclass(frozen=True)
class PciGpu:
    """An NVIDIA GPU on the bus, whichever driver holds it."""

    address: str
    device_id: str
    driver: Optional[str] = None
    responds: bool = True  # a card that fell off the bus reads as all ones
    subsystem_id: Optional[str] = None  # where NVIDIA gave it; a vGPU differs from its card only in this


@dataclass(frozen=True)
class Gpu:
    """A GPU as the kernel module lists it."""

    address: str
    model: str
    uuid: str = ""
    minor: Optional[int] = None  # of its device node
    is_excluded: bool = False  # by the module's option NVreg_ExcludedGpus
    has_mig_instances: bool = False


@dataclass(frozen=True)
class KernelModule:
    """NVIDIA's module as it is loaded now."""

    version: Optional[str] = None
    flavour: Optional[str] = None  # open or proprietary
    uvm_major: Optional[int] = None  # set once nvidia-uvm is loaded
    node_mode: int = 0o666  # what the module's options ask for
    node_helper: bool = False  # a set-uid nvidia-modprobe makes missing nodes for any user
    gpus: Tuple[Gpu, ...] = ()


@dataclass(frozen=True)
class GpuCensus:
    """The GPUs of one probe, to compare a later one with."""

    on_bus: Tuple[str, ...] = ()  # PCI addresses
    driven: Tuple[str, ...] = ()  # those that NVIDIA's driver holds
    seen_by_cuda: int = 0
    mask: Optional[str] = None  # the CUDA_VISIBLE_DEVICES that they were seen through


@dataclass(frozen=True)
class DeviceNode:
    """One of the driver's files in /dev."""

    path: str
    major: Optional[int]  # None for something that is no character device
    mode: int
    group: str
    accessible: bool  # to the subject, for reading and writing


@dataclass(frozen=True)
class Xid:
    """An error that the driver wrote to the kernel log."""

    address: str
    code: int
    # "nvswitch" is an SXid. "start" is a failed RmInitAdapter, which has no code of its own.
    source: Literal["gpu", "nvswitch", "start"] = "gpu"
    mig_instance: Optional[int] = None
    is_fatal: Optional[bool] = None  # where the line says so, as those of NVLink and NVSwitch do
    detail: str = ""  # the recovery action of Xid 154, or the status of a failed start


@dataclass(frozen=True)
class Toolkit:
    """An installed CUDA toolkit."""

    root: str
    version: Optional[str] = None
    nvcc: Optional[str] = None
    library_folder: Optional[str] = None
    libraries: Tuple[str, ...] = ()
    trusted: bool = True
    newest_gcc: Optional[int] = None  # by its own header
    on_path: bool = False  # its nvcc is the one that PATH finds


@dataclass(frozen=True)
class Link:
    """A symbolic link, with its target as it is written."""

    path: str
    target: str


@dataclass(frozen=True)
class ConfEntry:
    """A directory that ldconfig is told about."""

    folder: str
    real: str
    file: str
    line: int
    is_early: bool = False  # read before gpufix's first conf file


@dataclass(frozen=True)
class Kernel:
    """An installed kernel, and NVIDIA's module for it."""

    release: str = ""
    has_headers: bool = False
    has_module: bool = False
    module_version: Optional[str] = None


@dataclass(frozen=True)
class Boot:
    """What decides whether the driver's module loads, now and at the next boot."""

    running: Kernel = field(default_factory=Kernel)
    next: Kernel = field(default_factory=Kernel)
    changed_since_boot: bool = False  # a module, the initramfs or our blacklist
    dkms: Tuple[str, ...] = ()  # the modules that DKMS has sources for, as name/version
    secure_boot: bool = False
    unenrolled_key: Optional[str] = None  # DKMS signs with it, and the firmware does not know it
    rivals_blacklisted: bool = False
    has_initramfs: bool = False
    runfile: bool = False
    nvswitch: bool = False
    fabric_manager_runs: bool = False
    switch_bridges: bool = False  # the NVSwitches are behind ConnectX functions, as on HGX B200
    settings: Optional[NodeSettings] = None  # None in a snapshot from before they were recorded
