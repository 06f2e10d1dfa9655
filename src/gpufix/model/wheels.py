"""The frameworks and wheels that use the GPU, as their metadata and files describe them."""

from dataclasses import dataclass
from typing import Optional, Tuple

from gpufix.model.binaries import Binary
from gpufix.model.distribution import Distribution

# Released together with PyTorch, from the same index. They refuse at import to run beside another CUDA major.
TORCH_COMPANIONS = ("torchvision", "torchaudio")
TORCH_LIBRARIES = ("libtorch", "libc10")  # how their names start
FRAMEWORKS = {
    "torch": "PyTorch",
    "jax": "JAX",
    "tensorflow": "TensorFlow",
    "onnxruntime": "ONNX Runtime",
    "cupy": "CuPy",
    "numba": "Numba",
    "cuda": "cuda-python",
}


@dataclass(frozen=True)
class Framework:
    module: str  # a key of FRAMEWORKS
    distribution: Distribution
    site: str  # the directory that it is installed in
    has_cuda: bool = True
    cuda: Optional[str] = None  # the release that it was built with, or only the major
    cudnn: Optional[int] = None  # the major that it needs
    architectures: Tuple[str, ...] = ()  # such as sm_90 and compute_120; empty where the build does not say
    needs: Tuple[str, ...] = ()  # libraries that the environment does not bring, so that the machine must
    unreached: Tuple[str, ...] = ()  # libraries that NVIDIA's wheels bring for it, where it does not look

    @property
    def title(self) -> str:
        return f"{FRAMEWORKS.get(self.module, self.module)} {self.distribution.version}"


@dataclass(frozen=True)
class Overlap:
    """Wheels that unpack to the same file."""

    path: str
    wheels: Tuple[Distribution, ...]
    survivor: Optional[str] = None  # the name of the one whose file is there


@dataclass(frozen=True)
class Gap:
    """A library that a wheel lists, and that is gone or cannot be loaded."""

    path: str
    wheel: Distribution


@dataclass(frozen=True)
class Need:
    """A library of CUDA's that a wheel asks for, and that the loader would not find."""

    name: str
    is_linked: bool = True  # else it is only named in the code, to be opened if a feature calls for it
    elsewhere: Optional[str] = None  # a copy in the environment, off the loader's path


@dataclass(frozen=True)
class WheelLibrary:
    binary: Binary
    unmet: Tuple[Need, ...] = ()
    is_required: bool = False  # it is an extension module, or the wheel's other libraries link to it


@dataclass(frozen=True)
class Wheel:
    """A distribution that uses the GPU or extends PyTorch, as its files show."""

    distribution: Distribution
    site: str
    libraries: Tuple[WheelLibrary, ...] = ()  # those that use the GPU
    apis: Tuple[str, ...] = ()  # CUDA, OptiX, OpenCL
    requires: Tuple[str, ...] = ()  # the distributions that it always depends on
    has_binaries: bool = True
    extends_torch: bool = False
    torch_release: Optional[str] = None  # what it asks of PyTorch, such as ==2.11.0 or >=2.6

    @property
    def title(self) -> str:
        return f"{self.distribution.name} {self.distribution.version}"
