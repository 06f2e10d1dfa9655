"""The library names, variables and paths that probes and rules must agree on."""

import re
from functools import lru_cache
from typing import List, Literal, Optional, Tuple

PlatformKind = Literal["linux", "wsl2", "container"]

LIBCUDA = "libcuda.so.1"
LIBCUDA_LINK = "libcuda.so"
NVML = "libnvidia-ml.so.1"
PTX_COMPILER = "libnvidia-ptxjitcompiler.so.1"
NVVM = "libnvidia-nvvm.so.4"
NVIDIA_OPENCL = "libnvidia-opencl.so.1"
NVIDIA_GLX = "libGLX_nvidia.so.0"
NVIDIA_EGL = "libEGL_nvidia.so.0"
OPTIX = "libnvoptix.so.1"
NVDEC = "libnvcuvid.so.1"
NVENC = "libnvidia-encode.so.1"
DRIVER_LIBRARIES = (
    *(LIBCUDA, LIBCUDA_LINK, NVML, PTX_COMPILER, NVVM),
    *(NVIDIA_OPENCL, NVIDIA_GLX, NVIDIA_EGL, OPTIX, NVDEC, NVENC),
)
DRIVER_FILE = re.compile(r"lib(cuda|cudadebugger|nvidia-[\w-]+|nvcuvid|nvoptix|\w+_nvidia)\.so")

ICD_LOADERS = {"opencl": "libOpenCL.so.1", "vulkan": "libvulkan.so.1", "egl": "libEGL.so.1"}
TOOLKIT_LIBRARY = re.compile(r"lib(cudart|nvrtc|cublas|cublasLt)\.so\.\d+$|libnvrtc\.so\.11\.2$|libcudart\.so\.11\.0$")

CUDNN_PARTS = {
    8: ("ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer", "adv_train"),
    9: ("graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"),
}

CHECKS = (
    "cuda",
    "nvrtc",
    "nvcc",
    "cublas",
    "cudnn",
    "nccl",
    "opencl",
    "optix",
    "vulkan",
    "egl",
    "video",
    "python",
    "compile",
    "container",
)

SMI = "nvidia-smi"
GPU_MASK = "CUDA_VISIBLE_DEVICES"
# Variables that hold a list, and the characters that separate its entries.
SEPARATORS = {
    "PATH": ":",
    "PYTHONPATH": ":",
    "LD_LIBRARY_PATH": ":;",
    "LD_PRELOAD": ": ",
    GPU_MASK: ",",
    "OCL_ICD_FILENAMES": ":",
    "VK_DRIVER_FILES": ":",
    "VK_ICD_FILENAMES": ":",
    "__EGL_VENDOR_LIBRARY_FILENAMES": ":",
    "__EGL_VENDOR_LIBRARY_DIRS": ":",
}
# The only variables that leave a machine. Everything else in an environment may be a secret.
VARIABLES = (
    *SEPARATORS,
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDNN_PATH",
    "CUDA_DEVICE_ORDER",
    "CUDA_DISABLE_PTX_JIT",
    "CUDA_MPS_PIPE_DIRECTORY",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "OCL_ICD_VENDORS",
    "OPENCL_VENDOR_PATH",
    "POCL_DEVICES",
    "POCL_CUDA_TOOLKIT_PATH",
)
# One of these marks a batch job, whose GPU mask is the scheduler's decision.
SCHEDULER_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "_CONDOR_SLOT")
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
# Where installers of Python packages look, and whom they trust. No setting here changes where they write.
_OF_INSTALLERS = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_CONFIG_FILE", "PIP_CONSTRAINT"),
    *("PIP_TRUSTED_HOST", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_PROXY", "PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INDEX_STRATEGY"),
    *("UV_CONFIG_FILE", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST", "UV_HTTP_TIMEOUT"),
    *("CONDARC", "CONDA_CHANNEL_ALIAS", "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("all_proxy", "ALL_PROXY", "NETRC"),
)
# They may hold a password, so they travel only with a request.
PROXY_VARIABLES = PROXIES + _OF_INSTALLERS

SYSTEM_STATE = "/var/lib/gpufix"
USER_STATE = ".local/state/gpufix"
PCI_DEVICES = "/sys/bus/pci/devices"
LOADER_CONF = "/etc/ld.so.conf"
LOADER_CACHE = "/etc/ld.so.cache"
LOADER_PRELOAD = "/etc/ld.so.preload"
# ldconfig reads its directory in byte order, and these sort before "00-x" and after "x86_64-linux-gnu".
FIRST_CONF = "/etc/ld.so.conf.d/0-0-gpufix.conf"
LAST_CONF = "/etc/ld.so.conf.d/zz-gpufix.conf"
LINK_FOLDER = "/usr/local/lib/gpufix"
TOOLKIT_LINK = "/usr/local/cuda"
WSL_LIBRARIES = "/usr/lib/wsl/lib"
WSL_DRIVER_STORE = "/usr/lib/wsl/drivers"
WSL_SETTINGS = "/etc/wsl.conf"
WSL_NODE = "/dev/dxg"
RUNTIMES = ("docker", "containerd", "podman")
RUNTIME_SETTINGS = {"docker": "/etc/docker/daemon.json", "containerd": "/etc/containerd/config.toml"}
CDI_SPEC = "/etc/cdi/nvidia.yaml"
OPENCL_VENDORS = "/etc/OpenCL/vendors"
SYSTEM_VENDORS_LINK = "ocl-icd-system"  # in a conda environment's own vendors directory
POCL_CUDA_DEVICE = "pocl/libpocl-devices-cuda.so"  # beside libpocl
UVM_AT_BOOT = "/etc/modules-load.d/gpufix-nvidia-uvm.conf"
RIVAL_BLACKLIST = "/etc/modprobe.d/gpufix-blacklist.conf"
MODULE_OPTIONS = "/etc/modprobe.d/zz-gpufix-options.conf"  # It sorts late, and the last value wins.
MODULES_AT_BOOT = "/etc/modules-load.d/gpufix-modules.conf"
FABRIC_AT_BOOT = "/etc/modules-load.d/gpufix-fabric.conf"
PERSISTENCE_DROP_IN = "/etc/systemd/system/nvidia-persistenced.service.d/zz-gpufix.conf"
TOOLKIT_PROFILE = "/etc/profile.d/gpufix-cuda.sh"
COMPILER_PROFILE = "/etc/profile.d/gpufix-nvcc.sh"
APT_PREFERENCES = "/etc/apt/preferences.d/gpufix-keep-driver"
FABRIC_MANAGER = "nvidia-fabricmanager"
ICD_FILE_NAMES = {
    "opencl": ("nvidia.icd", "gpufix-nvidia.icd"),
    "vulkan": ("nvidia_icd.json", "gpufix_nvidia_icd.json"),
    "egl": ("10_nvidia.json", "10_gpufix_nvidia.json"),
}


def cudnn_names(major: int) -> Tuple[str, ...]:
    """The front library first, then its parts."""
    return (f"libcudnn.so.{major}", *(f"libcudnn_{part}.so.{major}" for part in CUDNN_PARTS[major]))


def entries_of(variable: str, value: str) -> List[str]:
    separators = SEPARATORS.get(variable)
    return re.split(f"[{separators}]", value) if separators else [value]


@lru_cache(maxsize=8192)
def version_key(version: str) -> Tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", version))


def is_python(program: str) -> bool:
    """Also a free-threaded or debug build, and RHEL's own."""
    name = program.rpartition("/")[2]
    return re.fullmatch(r"(platform-)?python[\d.]*t?d?", name) is not None


def separator_of(name: str, value: str) -> str:
    """The characters between the entries of a list, judged by its looks for an unknown variable. Empty for no list."""
    if name in SEPARATORS:
        return SEPARATORS[name]
    words = value.split()
    if words and all(word.startswith("-") for word in words):
        return " "
    if all(entry.startswith("/") for entry in value.split(":") if entry):
        return ":"
    if re.fullmatch(r"[^\s{}\[\]]*,[^\s{}\[\]]*", value):
        return ","
    return ""


def split_list(name: str, value: str, separator: Optional[str] = None) -> List[str]:
    separator = separator or separator_of(name, value)
    if not separator:
        return [value]
    return re.split(f"[{separator}]", value)
