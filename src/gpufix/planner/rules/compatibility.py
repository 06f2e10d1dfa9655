"""Does the toolkit in use go with the driver, the GPU and the host compiler?"""

from collections.abc import Iterator

from gpufix.knowledge import package_names, vendor
from gpufix.model import cuda_errors, names
from gpufix.model.steps import Symlink, WriteFile
from gpufix.planner import provision
from gpufix.planner.context import NO_FIX, Context, Diagnosis, Fix, by_hand, diagnose
from gpufix.planner.evidence import set_by
from gpufix.planner.remedies import change_entry, refresh_cache, together
from gpufix.planner.resolver.choices import Choice, installed_driver
from gpufix.planner.resolver.constraints import in_range
from gpufix.planner.resolver.solve import compiles_ptx_of, runs_on
from gpufix.planner.rules.toolkit import link_to_move

_ON_PATH = f"""# Written by gpufix. It goes last, so that a module or an environment can still choose another toolkit.
export PATH="$PATH:{names.TOOLKIT_LINK}/bin"
"""
_CHOOSE_COMPILER = "# Written by gpufix: nvcc refuses newer compilers.\nexport NVCC_PREPEND_FLAGS='-ccbin {}'\n"
_OLDEST_GCC = 5


def _severity(context: Context) -> str:
    """A toolkit that nobody asked for may never be used, so only a failed check makes its trouble an error."""
    has_failed = context.cuda_passes and any(context.failures(check) for check in ("nvcc", "nvrtc", "cublas"))
    return "error" if has_failed or context.wanted.toolkit.is_wanted else "warning"


def toolkit_against_machine(context: Context) -> Iterator[Diagnosis]:
    toolkit, driver, selection = context.view.toolkit, installed_driver(context.snapshot), context.resolution.selection
    if not (toolkit and toolkit.version and selection) or context.resolution.unmet or selection.needs_compat:
        return
    version, libcuda = toolkit.version, context.view.library(names.LIBCUDA).winner
    if selection.toolkit and not vendor.within(selection.toolkit.version, version, version):
        return  # The recipe's own toolkit is about to take its place.
    if libcuda and libcuda.compat and libcuda.version and context.cuda_passes and driver:
        driver = Choice(libcuda.version)
    unsupported = [gpu for gpu in context.gpus if not vendor.within(version, gpu.first_toolkit, gpu.last_toolkit)]
    if unsupported and context.view.outcome("nvcc") != "passed":
        gpu = unsupported[0]
        fits = f"CUDA {gpu.last_toolkit} or earlier" if gpu.last_toolkit else f"CUDA {gpu.first_toolkit} or later"
        summary = f"CUDA {version} cannot compile for a {gpu.title} GPU"
        advice = by_hand(f"Name {fits} as the toolkit in a recipe, and apply it.")
        yield diagnose("arch-unsupported", summary, context.symptoms("nvcc"), advice, severity=_severity(context))
    elif driver and not runs_on(driver, version):
        summary = f"CUDA {version} needs driver {vendor.driver_floor(version)} or later, and this is {driver.version}"
        advice = by_hand("Name a newer driver or an older toolkit in a recipe, and apply it.")
        yield diagnose("driver-too-old", summary, context.symptoms("nvcc"), advice, severity=_severity(context))
    elif driver and not compiles_ptx_of(driver, version):
        summary = f"The driver cannot compile the PTX of CUDA {version}"
        evidence = [f"That takes driver {vendor.paired_branch(version)}; machine code built for this GPU runs as it is"]
        advice = by_hand("Build with -arch=native, or move to a newer driver or an older toolkit.")
        fails = any(check.cuda_error == cuda_errors.UNSUPPORTED_PTX_VERSION for check in context.view.checks)
        yield diagnose("ptx-too-new", summary, evidence, advice, severity="error" if fails else "warning")


def toolkit_in_use(context: Context) -> Iterator[Diagnosis]:
    snapshot, view, selection = context.snapshot, context.view, context.resolution.selection
    in_use, chosen = view.toolkit, selection.toolkit if selection else None
    home = view.variables.get("CUDA_HOME", "").rstrip("/")
    home = (snapshot.toolkit_target or "") if home == names.TOOLKIT_LINK else home
    other = next((x for x in snapshot.toolkits if in_use and x.root == home and x.version != in_use.version), None)
    roots = [
        x.root
        for x in snapshot.toolkits
        if chosen and x.version and vendor.within(chosen.version, x.version, x.version)
    ]
    if chosen and roots and in_use and in_use.root not in roots and not _fits(context, in_use.version):
        summary = f"CUDA {in_use.version} is the one in use, though the recipe's {chosen.version} is installed"
        yield diagnose("toolkit-conflict", summary, [f"nvcc is {in_use.nvcc}"], _switch_to(context, roots[0]))
    elif chosen and in_use and in_use.nvcc and not in_use.on_path and in_use.root == snapshot.toolkit_target:
        if not context.file(names.TOOLKIT_PROFILE).exists:
            fix = context.change(names.TOOLKIT_PROFILE, WriteFile(names.TOOLKIT_PROFILE, _ON_PATH), "Put nvcc on PATH")
            yield diagnose("toolkit-missing", "nvcc is installed, but not on PATH", [f"It is {in_use.nvcc}"], fix)
    elif in_use and in_use.on_path and other:
        evidence = [
            f"PATH finds {in_use.nvcc}",
            f"CUDA_HOME is {home}, set by {set_by(context, 'CUDA_HOME', view.variables['CUDA_HOME'])}",
        ]
        summary = f"Builds mix the tools of CUDA {in_use.version} and {other.version}"
        yield diagnose(
            "toolkit-conflict", summary, evidence, by_hand("Make the two name the same toolkit."), severity="warning"
        )


def _fits(context: Context, version: str | None) -> bool:
    selection = context.resolution.selection
    if version is None or selection is None:
        return False
    suits_gpus = all(vendor.within(version, gpu.first_toolkit, gpu.last_toolkit) for gpu in context.gpus)
    return suits_gpus and in_range(version, context.wanted.toolkit.version) and runs_on(selection.driver, version)


def _switch_to(context: Context, root: str) -> Fix:
    view, in_use = context.view, context.view.toolkit
    assert in_use
    entries = names.entries_of("PATH", view.variables.get("PATH", ""))
    named = [("PATH", entry, f"{root}/bin") for entry in entries if entry.rstrip("/") == f"{in_use.root}/bin"]
    named += [
        (name, in_use.root, root) for name in ("CUDA_HOME", "CUDA_PATH") if view.variables.get(name) == in_use.root
    ]
    fix = together(change_entry(context, *each) for each in named)
    if context.snapshot.toolkit_target != root and context.snapshot.toolkit_links:
        path = link_to_move(context)
        fix += context.change(path, Symlink(context.file(path).location, root), f"Link {path} to {root}")
        fix += refresh_cache(context)
    return fix if fix != NO_FIX else by_hand(f"Put {root}/bin ahead of {in_use.nvcc} on PATH.")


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
    if _severity(context) == "error":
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
