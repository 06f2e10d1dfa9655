"""The target's half of the table of step kinds: a handler for each member of `Change`."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Callable, TypeVar

from gpufix.edits.lists import edit_list, exclude_packages
from gpufix.edits.startup import apply_edits
from gpufix.edits.upgrade_limit import with_limit
from gpufix.model import steps
from gpufix.model.errors import HostError
from gpufix.model.installs import ChangePython, InstallToolkit
from gpufix.model.journal import Joined, Loaded, PathState
from gpufix.model.names import LOADER_CACHE
from gpufix.onhost.packages.keys import verified_key
from gpufix.onhost.process import find_tool
from gpufix.onhost.reading import device_major
from gpufix.onhost.runner import files, outside, packages, system
from gpufix.onhost.runner.journal import Journal
from gpufix.onhost.runner.python import change_python
from gpufix.onhost.runner.recorder import Recorder
from gpufix.onhost.runner.services import systemctl
from gpufix.onhost.runner.user_toolkit import install_toolkit

C = TypeVar("C", bound=steps.Change)
Handler = Callable[[Recorder, C], None]

HANDLERS: dict[type, Handler[Any]] = {}


def perform(journal: Journal, step: steps.Step) -> None:
    handler = HANDLERS.get(type(step.change))
    if handler is None:
        raise HostError(f"this gpufix has no handler for the {step.kind} step")
    handler(Recorder(journal, step), step.change)


def _handles(kind: type[C]) -> Callable[[Handler[C]], Handler[C]]:
    def register(handler: Handler[C]) -> Handler[C]:
        HANDLERS[kind] = handler
        return handler

    return register


def _text_of(path: str) -> str:
    files.guard(path)
    if not os.path.lexists(path):
        return ""
    return os.fsdecode(files.read_bytes(path))


@_handles(steps.MoveAside)
def _move_aside(recorder: Recorder, change: steps.MoveAside) -> None:
    recorder.move_aside(change.path)


@_handles(steps.WriteFile)
def _write_file(recorder: Recorder, change: steps.WriteFile) -> None:
    recorder.write(change.path, os.fsencode(change.content), new_text=change.content)


@_handles(steps.FetchKey)
def _fetch_key(recorder: Recorder, change: steps.FetchKey) -> None:
    manager = packages.manager_of(recorder.journal)
    recorder.write(change.key.path, verified_key(change.key, manager))


@_handles(steps.AddRepository)
def _add_repository(recorder: Recorder, change: steps.AddRepository) -> None:
    repository = change.repository
    if repository.key:
        _fetch_key(recorder, steps.FetchKey(repository.key))
    recorder.write(repository.path, repository.content.encode())


@_handles(steps.RefreshIndex)
def _refresh_index(recorder: Recorder, change: steps.RefreshIndex) -> None:
    manager = packages.manager_of(recorder.journal)
    manager.prepare()
    trouble = manager.update()
    if trouble:
        raise HostError(f"the package lists cannot be fetched: {trouble}")


@_handles(steps.Transaction)
def _transact(recorder: Recorder, change: steps.Transaction) -> None:
    packages.transact(recorder.journal, change, recorder.step.preview, recorder.record)


@_handles(steps.LimitUpgrades)
def _limit_upgrades(recorder: Recorder, change: steps.LimitUpgrades) -> None:
    path = os.path.realpath(change.path)
    recorder.write(path, os.fsencode(with_limit(_text_of(path), change.series)))


@_handles(steps.ExcludePackages)
def _exclude_packages(recorder: Recorder, change: steps.ExcludePackages) -> None:
    text = exclude_packages(_text_of(change.path), change.patterns)
    recorder.write(change.path, os.fsencode(text))


@_handles(steps.CreateEnvironment)
def _create_environment(recorder: Recorder, change: steps.CreateEnvironment) -> None:
    journal = recorder.journal
    recorder.create(change.prefix, lambda: outside.create_environment(change, journal.proxies, journal.log))


@_handles(InstallToolkit)
def _install_toolkit(recorder: Recorder, change: InstallToolkit) -> None:
    install_toolkit(recorder, change)


@_handles(ChangePython)
def _change_python(recorder: Recorder, change: ChangePython) -> None:
    change_python(recorder, change)


@_handles(steps.BuildModules)
def _build_modules(recorder: Recorder, change: steps.BuildModules) -> None:
    recorder.run(("dkms", "autoinstall", "-k", change.kernel))
    for module in change.again:
        for verb in ("build", "install"):
            command = ("dkms", verb, "--force", module, "-k", change.kernel)
            recorder.run(command, afterwards=command)


@_handles(steps.RebuildInitramfs)
def _rebuild_initramfs(recorder: Recorder, change: steps.RebuildInitramfs) -> None:
    if find_tool("update-initramfs"):
        command = ("update-initramfs", "-u", "-k", change.kernel)
    else:
        command = ("dracut", "--force", "--kver", change.kernel)
    recorder.run(command, afterwards=command)


@_handles(steps.LoadModule)
def _load_module(recorder: Recorder, change: steps.LoadModule) -> None:
    module = change.module
    recorder.record(Loaded(module), lambda: system.tool("modprobe", "--", module))


@_handles(steps.MakeNode)
def _make_node(recorder: Recorder, change: steps.MakeNode) -> None:
    major = device_major(change.driver)
    if major is None:
        raise HostError(f"the kernel has no {change.driver} driver, so {change.path} cannot be made")

    node = PathState("node", f"{major}:{change.minor}", change.mode)
    if files.state_of(change.path).content != node.content:
        recorder.put(change.path, node, over=("absent", "node", "file"))


@_handles(steps.SetNodeMode)
def _set_node_mode(recorder: Recorder, change: steps.SetNodeMode) -> None:
    node = replace(files.state_of(change.path), mode=change.mode)
    recorder.put(change.path, node, over=("node",))


@_handles(steps.JoinGroup)
def _join_group(recorder: Recorder, change: steps.JoinGroup) -> None:
    member = change.member
    group = change.group
    if not system.is_member(member, group):
        recorder.record(Joined(member, group), lambda: system.tool("gpasswd", "-a", member, "--", group))


@_handles(steps.Symlink)
def _symlink(recorder: Recorder, change: steps.Symlink) -> None:
    link = PathState("link", change.target)
    recorder.put(change.path, link, over=("absent", "link"))


@_handles(steps.EditList)
def _edit_list(recorder: Recorder, change: steps.EditList) -> None:
    old = _text_of(change.path)
    new = edit_list(old, change.add, change.remove, change.path, change.lead)
    added = "\n".join(change.add + change.lead)
    recorder.write(change.path, os.fsencode(new), new_text=added)


@_handles(steps.RefreshCache)
def _refresh_cache(recorder: Recorder, change: steps.RefreshCache) -> None:
    cache = system.fresh_loader_cache(recorder.journal.folder)
    after = files.new_file(cache, 0o644)
    recorder.put(LOADER_CACHE, after, cache, over=("absent", "file", "link"))


@_handles(steps.EditVariables)
def _edit_variables(recorder: Recorder, change: steps.EditVariables) -> None:
    old = _text_of(change.path)
    new = apply_edits(old, change.edits, change.path)
    if not system.parses_as_shell(new) and system.parses_as_shell(old):
        raise HostError(f"the edit would leave {change.path} with a syntax error")

    added = "\n".join(edit.replacement or "" for edit in change.edits)
    recorder.write(change.path, os.fsencode(new), new_text=added)


@_handles(steps.StartService)
def _start_service(recorder: Recorder, change: steps.StartService) -> None:
    service = change.service
    enable = ("systemctl", "enable", "--now", service)
    if systemctl("is-enabled", "--quiet", service):
        recorder.run(enable)
    else:
        recorder.run(enable, afterwards=("systemctl", "disable", "--now", service))


@_handles(steps.AddRuntime)
def _add_runtime(recorder: Recorder, change: steps.AddRuntime) -> None:
    text = outside.merged_settings(change, _text_of(change.path))
    recorder.write(change.path, os.fsencode(text))


@_handles(steps.GenerateCdi)
def _generate_cdi(recorder: Recorder, change: steps.GenerateCdi) -> None:
    recorder.write(change.path, outside.fresh_cdi_spec(change.path))


@_handles(steps.RestartService)
def _restart_service(recorder: Recorder, change: steps.RestartService) -> None:
    for command in outside.restart_commands(change.service):
        recorder.run(command, afterwards=command)
