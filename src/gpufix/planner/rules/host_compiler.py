"""Does nvcc have a host compiler that it accepts?"""

from collections.abc import Iterator

from gpufix.knowledge import package_names, vendor
from gpufix.model import names
from gpufix.model.steps import WriteFile
from gpufix.planner import provision
from gpufix.planner.context import Context, Diagnosis, Fix, by_hand, diagnose
from gpufix.planner.rules.compatibility import toolkit_severity

_CHOOSE_COMPILER = "# Written by gpufix: nvcc refuses newer compilers.\nexport NVCC_PREPEND_FLAGS='-ccbin {}'\n"
_OLDEST_GCC = 5


def host_compiler(context: Context) -> Iterator[Diagnosis]:
    selection, in_use, view = context.resolution.selection, context.view.toolkit, context.view
    coming = selection.toolkit if selection and selection.toolkit and not selection.toolkit.installed else None
    version = coming.version if coming else in_use.version if in_use and in_use.nvcc else None
    # The distribution's toolkit and conda's bring a compiler of their own.
    brings_own = (
        coming.source == "distro"
        if coming
        else not in_use or in_use.root not in [x.root for x in context.snapshot.toolkits]
    )
    is_chosen = "ccbin" in view.variables.get("NVCC_PREPEND_FLAGS", "") or "NVCC_CCBIN" in view.variables
    if version is None or brings_own or is_chosen or (not coming and view.outcome("nvcc") == "passed"):
        return
    limit = (None if coming or not in_use else in_use.newest_gcc) or vendor.newest_gcc(version)
    gcc = context.snapshot.gcc
    if gcc is None:
        return
    if 0 < gcc <= limit:
        if any("exception specification is incompatible" in check.detail for check in context.failures("nvcc")):
            advice = by_hand("No compiler helps: its math headers clash with glibc 2.41. Move to a newer toolkit.")
            yield diagnose(
                "host-compiler", f"CUDA {version} cannot use this C library", context.symptoms("nvcc"), advice
            )
        return
    summary = f"nvcc {version} needs g++ {limit} or earlier, and there is {f'g++ {gcc}' if gcc else 'none'}"
    if toolkit_severity(context) == "error":
        yield diagnose("host-compiler", summary, context.symptoms("nvcc"), _compiler_up_to(context, limit))
    else:
        advice = by_hand("If you compile with it, name the toolkit in a recipe, and gpufix installs one.")
        yield diagnose("host-compiler", summary, [], advice, severity="warning")


def _compiler_up_to(context: Context, limit: int) -> Fix:
    unlisted = provision.unless_listed(context, f"g++ {limit}")
    if unlisted:
        return unlisted
    default = package_names.DEFAULT_COMPILER.get(context.snapshot.packages.manager or "", "g++")
    offered = provision.offers_of(context, default.replace("+", r"\+"))
    if not context.snapshot.gcc and offered and vendor.branch_of(offered[0].version.rpartition(":")[2]) <= limit:
        is_damaged = provision.is_installed(context, default)
        return by_hand(f"Reinstall {default}.") if is_damaged else provision.install(context, [default], "g++")
    for major in range(limit, _OLDEST_GCC, -1):
        for package, program in package_names.OLDER_COMPILERS:
            name = package.format(major)
            if provision.is_installed(context, name) or provision.offers_of(context, name.replace("+", r"\+")):
                setting = _CHOOSE_COMPILER.format(program.format(major))
                choose = context.change(names.COMPILER_PROFILE, WriteFile(names.COMPILER_PROFILE, setting), "Choose it")
                return provision.install(context, [name], name) + choose
    return by_hand(f"No repository offers g++ {limit} or earlier. Move to a newer toolkit.")
