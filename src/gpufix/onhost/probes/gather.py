"""The probes that run while the checks do, and the Snapshot that they make together."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Iterator

from gpufix.model import names
from gpufix.model.errors import InputError
from gpufix.model.machine import Boot, Subject
from gpufix.model.probe import Probe
from gpufix.model.snapshot import Live, Snapshot
from gpufix.model.view import LOGIN, Copy, View
from gpufix.onhost.accounts import Account, group_name
from gpufix.onhost.checks.bench import Bench
from gpufix.onhost.packages import package_digest
from gpufix.onhost.probes import hardware
from gpufix.onhost.probes.boot import probe_boot
from gpufix.onhost.probes.cuda_job import cuda_job
from gpufix.onhost.probes.files import probe_files
from gpufix.onhost.probes.interpreter import choose_python
from gpufix.onhost.probes.jobs import component_jobs
from gpufix.onhost.probes.ldconfig import LoaderSettings
from gpufix.onhost.probes.notebooks import known_pythons, stale_kernels
from gpufix.onhost.probes.obstacles import probe_obstacles
from gpufix.onhost.probes.on_demand import with_libraries_on_demand
from gpufix.onhost.probes.opencl_routes import through_conda
from gpufix.onhost.probes.opening import Opening
from gpufix.onhost.probes.origins import origins_of
from gpufix.onhost.probes.outside import Outside
from gpufix.onhost.probes.packages import probe_packages
from gpufix.onhost.probes.platform import probe_platform
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.probes.shell_view import view_of
from gpufix.onhost.probes.soundness import with_soundness
from gpufix.onhost.probes.toolkit import probe_compilers, probe_gcc, probe_toolkit_links, probe_toolkits
from gpufix.onhost.process import in_background

_OWN_PATHS = (
    names.LOADER_CONF,
    names.LOADER_CACHE,
    names.LOADER_PRELOAD,
    names.FIRST_CONF,
    names.LAST_CONF,
    names.LINK_FOLDER,
    names.TOOLKIT_LINK,
    names.UVM_AT_BOOT,
    names.RIVAL_BLACKLIST,
    names.MODULE_OPTIONS,
    names.MODULES_AT_BOOT,
    names.FABRIC_AT_BOOT,
    names.PERSISTENCE_DROP_IN,
    names.TOOLKIT_PROFILE,
    names.COMPILER_PROFILE,
    names.APT_PREFERENCES,
    "/dev/nvidia-uvm",
)


def gather(request: Probe, opening: Opening) -> Snapshot:
    shells = opening.shells
    chooser = shells[0] if request.python_of_login else shells[-1]
    python = choose_python(request, chooser.variables, opening.subject)
    for shell in shells:
        shell.python = python
    shells[-1].loaded = request.loaded

    snapshot = _snapshot(request, opening)
    if request.python:
        _refuse_a_broken_python(request.python, snapshot)
    return _with_notebooks(snapshot, opening.subject)


def _snapshot(request: Probe, opening: Opening) -> Snapshot:
    subject, module, nodes, kernel_log, _, shells, bench = opening
    login_shell = shells[0]
    settings = login_shell.loader.settings
    platform = probe_platform(request.platform_kind)
    links = probe_toolkit_links()
    await_packages = in_background(partial(probe_packages, platform))
    await_boot = in_background(probe_boot if platform.driver_owner == "linux" else Boot)
    has_gpu = bool(module.version or nodes) and not platform.wsl
    outside = Outside(request, platform, login_shell)
    views = _views_with_checks_started(request, opening, has_gpu)

    shared_paths = outside.look(views[0])
    shared_paths.update(link.path for link in links)
    shared_paths.update(node.path for node in nodes)
    paths = {view.name: shared_paths.union(_changeable(view, settings)) for view in views}
    await_files = in_background(partial(probe_files, set().union(*paths.values()), subject))

    snapshot = Snapshot(
        name=os.uname().nodename,
        platform=platform,
        subject=_described(subject),
        login=views[0],
        pci=hardware.probe_pci(),
        module=module,
        nodes=nodes,
        xids=hardware.probe_xids(kernel_log),
        loader_conf=settings.conf,
        unread_confs=settings.unread_confs,
        toolkits=probe_toolkits(),
        toolkit_links=links,
        toolkit_target=_toolkit_target(),
        gcc=probe_gcc(),
        compilers=probe_compilers(),
        boot=await_boot(),
        packages=await_packages(),
    )
    unfinished_run = _unfinished_run(subject)

    files = await_files()
    finished = []
    for view in views:
        own_files = {path: files[path] for path in paths[view.name]}
        finished.append(replace(bench.finish(view), files=own_files))

    if any(view.outcome("nvcc") == "failed" for view in finished):
        from gpufix.onhost.program.nvcc_tools import with_damaged_tools

        finished = [with_damaged_tools(view) for view in finished]
    if request.experiments and any(bench.failed(view.name) for view in views):
        from gpufix.onhost.experiments.of_checks import with_experiments

        finished = with_experiments(finished, opening, request.deadline)

    driver_version = module.version or None
    if has_gpu and not driver_version:
        driver_version = _version_by_trial(login_shell, finished[0], request)
    live = _live(finished, unfinished_run, kernel_log)
    if request.may_share_survey or finished[0].outcome("cuda") != "passed":
        live = replace(live, package_digest=package_digest(platform))
    snapshot = replace(snapshot, login=finished[0], driver_version=driver_version, live=live)
    snapshot = replace(snapshot, obstacles=probe_obstacles(snapshot, login_shell, kernel_log, request.deadline))
    return outside.add_to(snapshot)


def _views_with_checks_started(request: Probe, opening: Opening, has_gpu: bool) -> list[View]:
    """The login's view, and then the current shell's if that differs."""
    views = [view_of(shell, opening.module.version, has_gpu) for shell in opening.shells]
    views = [with_libraries_on_demand(view, shell, request) for shell, view in zip(opening.shells, views)]
    for shell, view in zip(opening.shells, views):
        for job in component_jobs(shell, view, request):
            opening.bench.start(shell.name, through_conda(job, view))
    views = [with_soundness(view, shell) for shell, view in zip(opening.shells, views)]
    if request.ran:
        from gpufix.onhost.program.follow_up import with_evidence

        views = [with_evidence(view, shell, request.ran) for shell, view in zip(opening.shells, views)]
    login = opening.login
    origins = origins_of(login.changes, login.variables)
    views[0] = replace(views[0], origins=origins, trouble=login.trouble)
    return views


def _described(account: Account) -> Subject:
    groups = sorted(map(group_name, account.groups))
    return Subject(account.name, account.uid, account.shell, tuple(groups))


def _toolkit_target() -> str | None:
    if not os.path.isdir(names.TOOLKIT_LINK):
        return None
    return os.path.realpath(names.TOOLKIT_LINK)


def _live(views: list[View], unfinished_run: str | None, kernel_log: int | None) -> Live:
    current = views[1] if len(views) > 1 else None
    results = [check.result for view in views for check in view.checks]
    gpu_processes = hardware.probe_gpu_processes() if "failed" in results else ()
    return Live(current, gpu_processes, unfinished_run, is_kernel_log_unread=kernel_log is None)


def _changeable(view: View, settings: LoaderSettings) -> Iterator[str]:
    """Every path that a rule might want to change."""
    yield from _OWN_PATHS
    for entry in settings.conf:
        yield entry.file
    for origin in view.origins:
        if origin.file:
            yield origin.file
    for library in view.libraries.values():
        for copy in library.copies:
            yield copy.path
            yield copy.real
    for search in view.icds:
        for icd in search.icds:
            if icd.file.startswith("/"):
                yield icd.file
        if search.folder:
            for name in (*names.ICD_FILE_NAMES[search.api], names.SYSTEM_VENDORS_LINK):
                yield f"{search.folder}/{name}"


def _version_by_trial(shell: Shell, view: View, request: Probe) -> str | None:
    """Sandboxes such as gVisor hide the module. The libcuda that can run a kernel then tells its version."""
    libcuda = view.library(names.LIBCUDA)
    if view.outcome("cuda") == "passed":
        return libcuda.winner.version if libcuda.winner else None
    for copy in sorted(libcuda.copies, key=lambda copy: copy.compat):
        is_loadable = copy.usable and os.path.basename(copy.path) == names.LIBCUDA
        if is_loadable and copy.version and _runs_a_kernel(copy, shell, request.deadline):
            return copy.version
    return None


def _runs_a_kernel(libcuda: Copy, shell: Shell, deadline: float) -> bool:
    variables = {**shell.variables, "LD_LIBRARY_PATH": libcuda.folder}
    variables.pop(names.GPU_MASK, None)
    variables.pop("LD_PRELOAD", None)
    trial = Shell(LOGIN, variables, shell.subject, shell.loader.settings)
    bench = Bench(deadline)
    bench.start(LOGIN, cuda_job(trial, Probe()))
    return bench.finish(View()).outcome("cuda") == "passed"


def _unfinished_run(subject: Account) -> str | None:
    user_state = os.path.join(subject.home, names.USER_STATE)
    if not os.path.isdir(names.SYSTEM_STATE) and not os.path.isdir(user_state):
        return None
    from gpufix.onhost.runner.store import Store

    stores = [Store(None)]
    if subject.uid != 0:
        stores.append(Store(subject))
    for store in stores:
        for run in store.runs()[0]:
            if run.interrupted:
                return run.id
    return None


def _refuse_a_broken_python(named: str, snapshot: Snapshot) -> None:
    view = snapshot.login
    if snapshot.live and snapshot.live.current:
        view = snapshot.live.current
    if view.python and view.python.trouble:
        raise InputError(f"--python {named}: {view.python.trouble}")


def _with_notebooks(snapshot: Snapshot, subject: Account) -> Snapshot:
    login = snapshot.login
    known = known_pythons(subject.home, login.variables, login.python)
    live = snapshot.live
    if live and (known or login.python):
        live = replace(live, stale_kernels=stale_kernels(login.variables))
    return replace(snapshot, login=replace(login, known_pythons=known), live=live)
