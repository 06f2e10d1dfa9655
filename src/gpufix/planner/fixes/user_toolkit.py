"""Chooses a toolkit for the user's own directory, installs it there, and puts one to use."""

import shlex
from dataclasses import replace

from gpufix.components.choices import Clash, compiles_ptx_of, in_range, runs_on
from gpufix.components.driver import installed_driver
from gpufix.components.toolkit import TOOLKIT
from gpufix.knowledge import vendor
from gpufix.model.installs import InstallToolkit
from gpufix.model.machine import Toolkit
from gpufix.model.names import version_key
from gpufix.model.recipe import as_written
from gpufix.model.steps import EditList, MoveAside, WriteFile
from gpufix.model.user_toolkits import COMPAT
from gpufix.planner.context import Context, Fix, by_hand
from gpufix.planner.user_source import takes_compat

_FIRST_ON_CONDA = "12.0"
_FIRST_ON_PYPI = "13.0"  # CUDA 12's wheel has ptxas, but no nvcc.
_WHEEL_EXTRAS = ("nvcc", "nvvm", "crt", "cudart", "cccl")
_CONDA_LIBRARIES = {
    "nvrtc": "cuda-nvrtc-dev",
    "cublas": "libcublas-dev",
    "cusparse": "libcusparse-dev",
    "cusolver": "libcusolver-dev",
}
_IN_PYTORCHS_HEADERS = ("cublas", "cusparse", "cusolver")
_NO_CONDA = (
    "{} comes from conda-forge, and there is no conda, mamba or micromamba here. Install Miniforge, which needs no "
    "root, from https://conda-forge.org/download/ and run gpufix again."
)


def will_do(context: Context, toolkit: Toolkit) -> bool:
    """Whether one that is already there meets the recipe on this machine."""
    own = context.snapshot.user_toolkits
    version = toolkit.version
    if not toolkit.nvcc or not version or version not in _in_recipe(context, version):
        return False
    if not all(vendor.within(version, gpu.first_toolkit, gpu.last_toolkit) for gpu in context.gpus):
        return False
    if toolkit.root.startswith(f"{own.directory}/") and not _is_complete(context, toolkit):
        return False
    return toolkit.root in own.with_compat or runs_on(installed_driver(context.snapshot), version)


def _is_complete(context: Context, toolkit: Toolkit) -> bool:
    if all(toolkit.root != each.root for each in context.snapshot.user_toolkits.installed):
        return False
    return _has_verified_libraries(context, toolkit)


def _has_verified_libraries(context: Context, toolkit: Toolkit) -> bool:
    stems = {name.partition(".")[0] for name in toolkit.libraries}
    return all(f"lib{library}" in stems for library in _verified_libraries(context))


def _verified_libraries(context: Context) -> list[str]:
    return [check for check in ("nvrtc", "cublas") if check in (context.wanted.verify or ())]


def _in_recipe(context: Context, *also: str) -> list[str]:
    """The releases that the recipe allows, newest first."""
    specifier = context.wanted.toolkit.version
    versions = [choice.version for choice in TOOLKIT.conceivable(specifier)]
    allowed = {TOOLKIT.series(version) for version in (*versions, *also) if in_range(version, specifier)}
    # The bounds of a range, such as 12.999, need not be releases.
    real = {*vendor.PAIRED_BRANCHES, *also}
    named = as_written(specifier or "")
    if "." in named and TOOLKIT.is_beyond_the_tables(named):
        real.add(named)
    return sorted(allowed & real, key=version_key, reverse=True)


def best_present(context: Context) -> Toolkit | None:
    """The user's own, or else the machine's. A new choice needs a driver that compiles its PTX."""
    own = context.snapshot.user_toolkits
    driver = installed_driver(context.snapshot)
    for toolkits in (own.installed, context.snapshot.toolkits):
        for toolkit in sorted(toolkits, key=lambda each: version_key(each.version or ""), reverse=True):
            has_ptx = toolkit.root in own.with_compat or compiles_ptx_of(driver, toolkit.version or "")
            is_safe = toolkit.trusted or toolkit in own.installed
            if has_ptx and is_safe and will_do(context, toolkit):
                return toolkit
    return None


def choose_release(context: Context) -> str | Clash:
    """The newest whose PTX the driver compiles, or else the oldest that forward compatibility reaches."""
    wanted = context.wanted.toolkit
    asked = f"the recipe wants CUDA {as_written(wanted.version)}" if wanted.version else "the recipe wants CUDA"
    about = (TOOLKIT.name,)
    first = _FIRST_ON_PYPI if wanted.source == "pip" else _FIRST_ON_CONDA
    releases = _in_recipe(context)
    if not releases:
        return Clash(asked, "there is no such release", about)
    releases = [release for release in releases if vendor.within(release, first, None)]
    if not releases and wanted.source == "pip":
        return Clash(asked, f"NVIDIA's wheels have an nvcc only from {first} on; conda-forge has CUDA 12's", about)
    if not releases:
        return Clash(asked, f"without root there is an nvcc only from {first} on", about)

    for gpu in context.gpus:
        releases = [release for release in releases if vendor.within(release, gpu.first_toolkit, gpu.last_toolkit)]
        if not releases:
            span = f"{gpu.first_toolkit} to {gpu.last_toolkit}" if gpu.last_toolkit else f"{gpu.first_toolkit} or later"
            return Clash(asked, f"a {gpu.title} GPU needs CUDA {span}", about)

    driver = installed_driver(context.snapshot)
    native = [release for release in releases if compiles_ptx_of(driver, release)]
    if native:
        return native[0]
    assert driver
    oldest = releases[-1]
    if takes_compat(context.snapshot, driver):
        return oldest
    needed = vendor.paired_branch(oldest)
    return Clash(asked, f"driver {driver.version} cannot compile its PTX, which takes driver {needed}", about)


def link_wheels(context: Context) -> Fix | None:
    """For an nvcc that the Python environment already has. Nothing is fetched, and the environment stays as it is."""
    driver = installed_driver(context.snapshot)
    for toolkit in context.snapshot.user_toolkits.in_wheels:
        release = toolkit.version or ""
        is_enough = will_do(context, toolkit) and _has_verified_libraries(context, toolkit)
        if is_enough and compiles_ptx_of(driver, release):
            change = InstallToolkit(_prefix(context, release), release, "wheels", wheels=toolkit.root)
            return _install(context, change)
    return None


def install_release(context: Context, release: str) -> Fix:
    libraries = _verified_libraries(context)
    if context.wanted.toolkit.match:
        libraries = list(dict.fromkeys([*libraries, *_IN_PYTORCHS_HEADERS]))
    prefix = _prefix(context, release)
    if _takes_wheels(context, release):
        extras = ",".join([*_WHEEL_EXTRAS, *libraries])
        # Only this package pins nvvm. With a newer one, ptxas rejects what nvcc makes.
        change = InstallToolkit(prefix, release, "pip", (f"cuda-toolkit[{extras}]=={release}.*",))
    else:
        # cuda-version alone holds only the major.
        packages = [f"cuda-nvcc={release}", f"cuda-version={release}", "cuda-cudart-dev"]
        packages += [_CONDA_LIBRARIES[library] for library in libraries]
        change = InstallToolkit(prefix, release, "conda", tuple(packages))

    if not compiles_ptx_of(installed_driver(context.snapshot), release):
        next_major = vendor.branch_of(release) + 1
        change = replace(change, compat=f"cuda-compat>={release},<{next_major}")
    if change.source == "pip" and not change.compat:
        return _install(context, change)

    conda = context.snapshot.opencl.conda
    if conda is None:
        what = f"CUDA {release}" if change.source == "conda" else "Forward compatibility"
        return by_hand(_NO_CONDA.format(what))
    if context.snapshot.subject.uid == 0 and context.file(conda).obstacle:
        return by_hand(f"Root does not run {conda}, which is another user's: run gpufix as that user.")
    return _install(context, replace(change, conda=conda))


def _takes_wheels(context: Context, release: str) -> bool:
    """They are the smaller download, but only conda-forge brings a host compiler."""
    source = context.wanted.toolkit.source
    if source != "user":
        return source == "pip"
    if not vendor.within(release, _FIRST_ON_PYPI, None):
        return False
    has_compiler = 0 < (context.snapshot.gcc or 0) <= vendor.newest_gcc(release)
    return has_compiler or context.snapshot.opencl.conda is None


def _prefix(context: Context, release: str) -> str:
    return f"{context.snapshot.user_toolkits.directory}/{release}"


def _install(context: Context, change: InstallToolkit) -> Fix:
    own = context.snapshot.user_toolkits
    task = f"Install CUDA {change.release} in {change.prefix}"
    # The script stands for its directory: whoever may write the one may fill the other.
    fix = context.change(own.script, change, task)
    if change.release in own.names:
        fix += context.change(own.script, MoveAside(change.prefix), task)
    use = put_to_use(context, change.prefix, has_compat=change.compat is not None)
    if use.is_automatic:
        return fix + use
    return fix  # What is left for the user is said once the toolkit is there.


def script_for(root: str, *, has_compat: bool) -> str:
    lines = [
        "# Written by gpufix.",
        f"export CUDA_HOME={shlex.quote(root)}",
        'export PATH="$CUDA_HOME/bin:$PATH"',
    ]
    if has_compat:
        lines.append(f'export LD_LIBRARY_PATH="$CUDA_HOME/{COMPAT}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"')
    return "\n".join(lines) + "\n"


def put_to_use(context: Context, root: str, *, has_compat: bool) -> Fix:
    own = context.snapshot.user_toolkits
    task = f"In your shell's start-up file, set CUDA_HOME to {root} and put {root}/bin first on PATH"
    if has_compat:
        task += f", and {root}/{COMPAT} first on LD_LIBRARY_PATH"
    if own.login_file is None:
        return by_hand(f"{task}.")
    script = WriteFile(own.script, script_for(root, has_compat=has_compat))
    fix = context.change(own.script, script, task)
    if own.sourced:
        return fix
    line = EditList(context.file(own.login_file).location, add=(own.login_line,))
    return fix + context.change(own.login_file, line, task)
