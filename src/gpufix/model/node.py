"""How the driver is set up: its module's options, the modules loaded at boot, and NVIDIA's services."""

from dataclasses import dataclass, field
from typing import Dict, Optional, Tuple

PERSISTENCE_SERVICE = "nvidia-persistenced"
DCGM_SERVICE = "nvidia-dcgm"
NO_PERSISTENCE_FLAG = "--no-persistence-mode"
BRIDGE_MODULE = "ib_umad"  # through which nvlsm talks to the switches
SETTINGS_UNDONE = "/run/gpufix-settings-undone"  # A reboot clears it.


@dataclass(frozen=True)
class OptionLine:
    """One option of the module nvidia, where modprobe.d or the kernel's command line sets it."""

    name: str
    value: str
    file: str
    line: int
    is_new: bool = False  # the file has changed since the boot
    is_after_initramfs: bool = False  # the file has changed since the initramfs was built


@dataclass(frozen=True)
class BootModule:
    """An entry of modules-load.d."""

    name: str
    file: str
    is_loaded: bool


@dataclass(frozen=True)
class Service:
    """A systemd unit's state."""

    is_enabled: bool
    is_active: bool


@dataclass(frozen=True)
class NodeSettings:
    """What is set for the next boot, and what is in force now."""

    live_options: Dict[str, str] = field(default_factory=dict)  # of the loaded module, as NVreg_NAME
    option_lines: Tuple[OptionLine, ...] = ()  # in modprobe's order, so the last of a name wins
    boot_modules: Tuple[BootModule, ...] = ()
    services: Dict[str, Service] = field(default_factory=dict)  # those whose program is installed
    persistence_command: Optional[str] = None  # what systemd would start
    runs_without_persistence: bool = False  # the daemon that runs now was given NO_PERSISTENCE_FLAG
    runs_undone_settings: bool = False  # a rollback has taken back settings that this boot started with


def module_key(name: str) -> str:
    """The kernel reads a dash in a module's name as an underscore."""
    return name.replace("-", "_")
