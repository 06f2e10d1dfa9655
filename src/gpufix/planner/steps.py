"""The table of step kinds: a row for each member of `Change`. Its handler is in onhost/runner/handlers.py."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, Protocol, TypeVar

from gpufix.model import steps
from gpufix.model.installs import ChangePython, InstallToolkit
from gpufix.model.steps import Change
from gpufix.model.transactions import Key, Preview
from gpufix.planner import describe, describe_python, impact
from gpufix.planner.context import Context

C = TypeVar("C", bound=Change)


@dataclass(frozen=True)
class Row(Generic[C]):
    """No column has a default, so that a new kind must answer each question."""

    change: type[C]
    summary: Callable[[C], str]  # It goes into the public journal, so it quotes no file's text.
    diff: Callable[[C, Preview | None], Sequence[str]]
    key: Callable[[C], Hashable]  # Changes of this kind with equal keys become one step.
    combine: Callable[[C, C], C | None]  # That step's change, or None where the two contradict each other.
    writes: Callable[[C], Mapping[str, object]]  # Each path that it replaces whole, and what identifies the content.
    impact: Callable[[Context, C, Preview | None], impact.Interruption]
    can_undo: Callable[[Preview | None], bool]


class _HasPath(Protocol):
    @property
    def path(self) -> str: ...


def _path(change: _HasPath) -> Hashable:
    return change.path


def _itself(change: Change) -> Hashable:
    return change


def _one_per_plan(change: Change) -> Hashable:
    return None


def _same(first: C, second: C) -> C | None:
    if first != second:
        return None
    return first


def _joined(first: C, second: C) -> C | None:
    """Each list gets the entries of both. The other fields must agree."""
    lists: dict[str, Any] = {}
    for field in fields(first):
        ours = getattr(first, field.name)
        theirs = getattr(second, field.name)
        if isinstance(ours, tuple):
            lists[field.name] = tuple(dict.fromkeys(ours + theirs))
        elif ours != theirs:
            return None
    return replace(first, **lists)


def _no_whole_file(change: Change) -> dict[str, object]:
    return {}


def _own_path(change: _HasPath) -> dict[str, object]:
    return {change.path: change}


def _key_file(key: Key) -> dict[str, object]:
    """It is the same key wherever it is fetched from."""
    return {key.path: key.fingerprint}


def _repository_files(change: steps.AddRepository) -> dict[str, object]:
    repository = change.repository
    files: dict[str, object] = {repository.path: repository.content}
    if repository.key:
        files |= _key_file(repository.key)
    return files


def _always(preview: Preview | None) -> bool:
    return True


def _never(preview: Preview | None) -> bool:
    return False


def _if_packages_can_be_saved(preview: Preview | None) -> bool:
    return preview is None or not preview.unsaveable


_TABLE = (
    Row(
        steps.MoveAside,
        summary=lambda change: f"Move {change.path} aside",
        diff=describe.no_diff,
        key=_path,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.WriteFile,
        summary=lambda change: f"Write {change.path}",
        diff=describe.file_diff,
        key=_path,
        combine=_same,
        writes=_own_path,
        impact=impact.of_file,
        can_undo=_always,
    ),
    Row(
        steps.FetchKey,
        summary=lambda change: f"Put the repository's key in {change.key.path}",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=lambda change: _key_file(change.key),
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.AddRepository,
        summary=lambda change: f"Add the repository {change.repository.id} in {change.repository.path}",
        diff=describe.repository_diff,
        key=_itself,
        combine=_same,
        writes=_repository_files,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.RefreshIndex,
        summary=lambda change: "Fetch the package lists, and then choose the packages",
        diff=describe.no_diff,
        key=_one_per_plan,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.Transaction,
        summary=describe.transaction_summary,
        diff=describe.transaction_diff,
        key=_one_per_plan,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.of_transaction,
        can_undo=_if_packages_can_be_saved,
    ),
    Row(
        steps.LimitUpgrades,
        summary=lambda change: f"Set how far upgrades may take the driver, in {change.path}",
        diff=describe.limit_diff,
        key=_path,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.ExcludePackages,
        summary=lambda change: f"Exclude the Linux driver's packages in {change.path}",
        diff=lambda change, preview: [f"+ excludepkgs={','.join(change.patterns)}"],
        key=_path,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.CreateEnvironment,
        summary=lambda change: f"Make the conda environment {change.prefix}, with {change.tool}",
        diff=lambda change, preview: [f"+ {package} (conda-forge)" for package in change.packages],
        key=lambda change: change.prefix,
        combine=_same,
        writes=lambda change: {change.prefix: change},
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        InstallToolkit,
        summary=lambda change: f"Install CUDA {change.release} in {change.prefix}",
        diff=lambda change, preview: change.contents,
        key=lambda change: change.prefix,
        combine=_same,
        writes=lambda change: {change.prefix: change},
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        ChangePython,
        summary=describe_python.summary,
        diff=describe_python.diff,
        key=lambda change: change.need,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.BuildModules,
        summary=describe.build_summary,
        diff=describe.no_diff,
        key=lambda change: change.kernel,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.RebuildInitramfs,
        summary=lambda change: f"Rebuild the initramfs of kernel {change.kernel}",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.reboot,
        can_undo=_always,
    ),
    Row(
        steps.LoadModule,
        summary=lambda change: f"Load the module {change.module}",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_never,  # Jobs may be using the module by then.
    ),
    Row(
        steps.MakeNode,
        summary=lambda change: f"Make the device node {change.path}",
        diff=describe.no_diff,
        key=_path,
        combine=_same,
        writes=_own_path,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.SetNodeMode,
        summary=lambda change: f"Set the mode of {change.path} to {change.mode:04o}",
        diff=describe.no_diff,
        key=_path,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.JoinGroup,
        summary=lambda change: f"Add {change.member} to the group {change.group}",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.Symlink,
        summary=lambda change: f"Link {change.path}",
        diff=lambda change, preview: [f"+ -> {change.target}"],
        key=_path,
        combine=_same,
        writes=_own_path,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.EditList,
        summary=lambda change: f"Edit {change.path}",
        diff=describe.list_diff,
        key=_path,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.RefreshCache,
        summary=lambda change: "Rebuild the loader's cache",
        diff=describe.no_diff,
        key=_one_per_plan,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.EditVariables,
        summary=describe.variables_summary,
        diff=describe.variables_diff,
        key=_path,
        combine=_joined,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.StartService,
        summary=lambda change: f"Enable and start {change.service}",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.AddRuntime,
        summary=lambda change: f"Merge NVIDIA's runtime into {change.path}",
        diff=describe.runtime_diff,
        key=_path,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.GenerateCdi,
        summary=lambda change: f"Generate {change.path} from the running driver",
        diff=describe.no_diff,
        key=_path,
        combine=_same,
        writes=_own_path,
        impact=impact.none,
        can_undo=_always,
    ),
    Row(
        steps.RestartService,
        summary=lambda change: f"Restart {change.service} if it runs, which may stop its containers",
        diff=describe.no_diff,
        key=_itself,
        combine=_same,
        writes=_no_whole_file,
        impact=impact.restart,
        can_undo=_always,
    ),
)
ROWS: dict[type, Row[Any]] = {row.change: row for row in _TABLE}


def row_of(change: C) -> Row[C]:
    """Raises KeyError for a kind that has no row."""
    return ROWS[type(change)]
