"""Gets the driver's module built, and loaded in place of any other."""

from gpufix.model import names
from gpufix.model.machine import Kernel
from gpufix.model.steps import BuildModules, RebuildInitramfs, Transaction, WriteFile
from gpufix.model.transactions import Want
from gpufix.planner.context import NO_FIX, REBOOT, Context, Fix, Intent, by_hand
from gpufix.planner.fixes import provision

RIVALS = ("nouveau", "nova_core", "NovaCore", "nova-core")

_BLACKLIST = (
    "# Written by gpufix: these would take the GPU from NVIDIA's driver.\nblacklist nouveau\nblacklist nova_core\n"
)


def driver_is_settled(context: Context) -> bool:
    """Whether the driver that is installed is the one that stays."""
    is_ours = context.driver_owner == "linux" and not context.snapshot.platform.tegra
    return (
        is_ours
        and context.has_gpu
        and context.resolution.selection is not None
        and "driver" not in context.resolution.unmet
    )


def cards(context: Context) -> list[str]:
    return [f"{gpu.address} (10de:{gpu.device_id}) has {gpu.driver or 'no driver'}" for gpu in context.snapshot.pci]


def rebuild_initramfs(context: Context) -> Fix:
    boot = context.snapshot.boot
    if not boot.has_initramfs:
        return NO_FIX
    return Fix((Intent(RebuildInitramfs(boot.next.release)),))


def displace_rivals(context: Context) -> Fix:
    snapshot = context.snapshot
    if not context.options.image and not any(gpu.driver in RIVALS for gpu in snapshot.pci):
        return NO_FIX
    if snapshot.boot.rivals_blacklisted:
        return rebuild_initramfs(context)
    blacklist = WriteFile(names.RIVAL_BLACKLIST, _BLACKLIST)
    return context.change(blacklist.path, blacklist, "Blacklist nouveau") + rebuild_initramfs(context)


def build_for(context: Context, kernel: Kernel) -> Fix:
    if not any(module.startswith("nvidia") for module in context.snapshot.boot.dkms):
        return by_hand(f"Install the driver's module for kernel {kernel.release} the way the driver was installed.")
    build = Fix((Intent(BuildModules(kernel.release)),))
    if kernel.has_headers:
        return build
    headers = provision.kernel_headers(context)
    if headers == NO_FIX:
        return by_hand(f"Install the headers of kernel {kernel.release}.")
    if any(_is_for(kernel, want) for want in _installed_by(headers)):
        return headers + build
    # Headers for some other kernel bring that kernel along, and the package's own hook builds for it.
    return headers


def _installed_by(fix: Fix) -> list[Want]:
    wants: list[Want] = []
    for intent in fix.intents:
        if isinstance(intent.change, Transaction):
            wants += intent.change.install
    return wants


def _is_for(kernel: Kernel, want: Want) -> bool:
    """A package tells its kernel by its name or by its version."""
    if kernel.release in want.name:
        return True
    if not want.version:
        return False
    without_epoch = want.version.rpartition(":")[2]
    return kernel.release.startswith(without_epoch)


def align_module_with(context: Context, libraries: str) -> Fix:
    """The loaded module is of another release than the libraries. The module on the disk tells why."""
    boot = context.snapshot.boot
    if boot.next.module_version == libraries:
        was_rebooted = not boot.changed_since_boot and boot.next == boot.running
        if was_rebooted and boot.has_initramfs:
            return rebuild_initramfs(context)  # The old module came out of the initramfs.
        return REBOOT
    if any(module.endswith(f"/{libraries}") for module in boot.dkms):
        return build_for(context, boot.next) + rebuild_initramfs(context)
    return by_hand(f"Reinstall driver {libraries}, module and libraries together, and reboot.")
