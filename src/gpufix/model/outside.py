"""Facts about what lies outside this Linux: Windows, a container's host, and the containers that a host starts."""

from dataclasses import dataclass
from typing import Optional, Tuple

from gpufix.model.view import Copy, Icd

# With this feature flag, nvidia-ctk leaves out the one field that takes CDI 0.7.
OLDER_CDI = "no-additional-gids-for-device-nodes"


@dataclass(frozen=True)
class Wsl:
    """What Windows gives this distribution."""

    windows_driver: Optional[str] = None  # as NVIDIA numbers it: 552.44
    # The next three come from Windows's own libcuda, asked with nothing in its way.
    cuda_version: Optional[str] = None
    driver_trouble: Optional[str] = None
    unified_memory: Optional[str] = None  # full, partial or none
    smi_crash: Optional[str] = None
    optix_trouble: Optional[str] = None  # the library is there, and does not work
    gpu_enabled: bool = True  # by wsl.conf
    lists_libraries: bool = True  # by wsl.conf: WSL writes ld.wsl.conf and runs ldconfig at each start
    has_optix_shim: bool = False  # a libnvoptix.so.1 that is only a loader under another SONAME


@dataclass(frozen=True)
class Container:
    """What the container was started with. Setting these later, inside it, changes nothing."""

    capabilities: Optional[str] = None
    visible_devices: Optional[str] = None
    compat: Optional[Copy] = None  # the image's forward-compatibility libcuda


@dataclass(frozen=True)
class Runtime:
    """A container runtime on this host."""

    name: str  # docker, containerd or podman
    settings: Optional[str] = None  # the file that would name NVIDIA's runtime
    has_nvidia: bool = False
    obstacle: Optional[str] = None  # why that file cannot be merged
    in_own_right: bool = True  # False for a containerd that only serves Docker
    serves_kubernetes: bool = False
    defaults_to_nvidia: bool = False


@dataclass(frozen=True)
class BundledRuntime:
    """One that k3s or a snap brings, and whose settings it writes itself."""

    name: str
    settings: str
    has_nvidia: Optional[bool] = None  # None where the settings cannot be read
    defaults_to_nvidia: bool = False


@dataclass(frozen=True)
class CdiSpec:
    """A file that tells runtimes how to give a container the GPU."""

    path: str
    missing: Tuple[str, ...] = ()  # files that it mounts and that are gone
    release: Optional[str] = None  # of the libcuda that it names
    is_overridden: bool = False  # a file in /var/run/cdi describes the same devices, and wins
    too_new_for: Optional[str] = None  # the release of the podman that cannot read it


@dataclass(frozen=True)
class ContainerHost:
    """How containers that start here would reach the GPU."""

    runtimes: Tuple[Runtime, ...] = ()
    has_toolkit: bool = False
    can_generate: bool = False  # nvidia-ctk, which also comes without the rest of the toolkit
    specs: Tuple[CdiSpec, ...] = ()
    bundled: Tuple[BundledRuntime, ...] = ()
    no_cgroups_at: Optional[str] = None  # the file and line where the toolkit is told to leave cgroups alone
    has_rootless_docker: bool = False
    docker_cgroups_by_systemd: bool = False


@dataclass(frozen=True)
class OpenClRoutes:
    """The ways to OpenCL on a GPU besides the driver's own."""

    conda: Optional[str] = None  # the subject's conda, mamba or micromamba
    prefix: str = ""  # where PoCL's CUDA device is installed for the subject
    is_installed: bool = False
    login_file: Optional[str] = None  # read by the subject's login shell, if that speaks sh
    pocl_cuda: Tuple[str, ...] = ()  # the vendor files that lead to a PoCL with a CUDA device
    system_icds: Tuple[Icd, ...] = ()  # listed only where conda's loader, which passes them over, is in use
