"""Which packages give a kernel its headers or its modules."""

import re
from dataclasses import replace

from gpufix.components.choices import Choice
from gpufix.components.driver import streams
from gpufix.components.driver.packages import at_release
from gpufix.distros import find_family
from gpufix.model.packages import upstream
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Want
from gpufix.planner.context import Context

_DKMS_RPMS = {"open": "kmod-nvidia-open-dkms", "proprietary": "kmod-nvidia-latest-dkms"}
# NVIDIA's, which are named for the driver's release and then the kernel's: kmod-nvidia-580.95.05-5.14.0-570.12.1.
_PRECOMPILED = r"kmod-nvidia(-open)?-\d{3}\.[\d.]+-.*"


def headers(context: Context) -> list[Want] | None:
    """For the running and the next kernel, and what brings them for later ones. None where the next can have none."""
    family = find_family(context.snapshot)
    if family is None:
        return None
    boot = context.snapshot.boot
    kernels = [boot.next]
    if boot.running != boot.next and not context.options.image:
        kernels.insert(0, boot.running)
    lacking = [kernel for kernel in kernels if not kernel.has_headers]
    return family.headers(context.snapshot, lacking)


def prebuilt_modules(context: Context, lead: str) -> list[Want]:
    """Those that the distribution has signed for Secure Boot."""
    family = find_family(context.snapshot)
    if family is None:
        return []
    return family.signed_modules(context.snapshot, lead)


def precompiled_module(context: Context, choice: Choice) -> list[Want]:
    """NVIDIA's rpm for the next kernel, for a machine that does without DKMS."""
    snapshot = context.snapshot
    if not snapshot.packages.named(_PRECOMPILED) and not streams.is_precompiled(snapshot):
        return []
    stem = "kmod-nvidia-open" if choice.flavour == "open" else "kmod-nvidia"
    name = f"{stem}-{choice.version}-{_untagged_kernel(context)}"
    want = at_release(snapshot, re.escape(name), choice.version)
    return [want] if want else []


def with_rpm_module(context: Context, transaction: Transaction, choice: Choice) -> Transaction:
    """NVIDIA's rpms need only some nvidia-kmod, and dnf would take either flavour's, for any kernel."""
    modules = precompiled_module(context, choice)
    if not modules and choice.flavour in _DKMS_RPMS:
        dkms = at_release(context.snapshot, _DKMS_RPMS[choice.flavour], choice.version)
        modules = [dkms] if dkms else []
    if not modules:
        return transaction
    # Each release has a name of its own, so no upgrade replaces it, and it could not load with the new libraries.
    precompiled = context.snapshot.packages.named(_PRECOMPILED)
    outdated = [package.name for package in precompiled if upstream(package.version) != choice.version]
    # A headless driver is led by its DKMS module, which a precompiled one conflicts with.
    others = [want for want in transaction.install if want in modules or want.name not in _DKMS_RPMS.values()]
    install = dict.fromkeys([*others, *modules])
    remove = dict.fromkeys([*transaction.remove, *outdated])
    return replace(transaction, install=tuple(install), remove=tuple(remove))


def _untagged_kernel(context: Context) -> str:
    """5.14.0-570.12.1 of 5.14.0-570.12.1.el9_6.x86_64."""
    return re.split(r"\.[a-z]", context.snapshot.boot.next.release)[0]
