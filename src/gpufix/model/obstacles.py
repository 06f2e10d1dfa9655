"""What keeps CUDA from a GPU although the driver's files are sound. It is looked for only where a GPU is lacking."""

from dataclasses import dataclass
from typing import Literal, Optional, Tuple

# "removes" takes the card off the bus, "bars" defeats modprobe, and "blacklists" only stops loading at boot.
SwitchEffect = Literal["removes", "bars", "blacklists"]
KERNEL_COMMAND_LINE = "/proc/cmdline"


@dataclass(frozen=True)
class Switch:
    """A setting that turns the GPU or one of the driver's modules off."""

    file: str
    line: int
    text: str
    effect: SwitchEffect
    module: Optional[str] = None  # nvidia or nvidia_uvm


@dataclass(frozen=True)
class Obstacles:
    """Empty wherever CUDA has all its GPUs."""

    switches: Tuple[Switch, ...] = ()
    empty_mig: Tuple[int, ...] = ()  # the GPUs, as nvidia-smi numbers them, that have MIG on and no instance
    refused_vgpus: Tuple[str, ...] = ()  # the PCI addresses of those that the kernel log says the module refused
    uvm_uses_hmm: bool = False
