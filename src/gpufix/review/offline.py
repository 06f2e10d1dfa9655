"""Plans from saved snapshots, with no machine at hand. A process holds one snapshot at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timezone
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpufix.executor.bound_planner import Planner
from gpufix.executor.planning import noting_the_unresolved
from gpufix.executor.reports import report_on
from gpufix.model.errors import HostError
from gpufix.model.recipe import Options
from gpufix.model.report import HostReport, Report
from gpufix.model.review import Capture
from gpufix.model.snapshot import Snapshot
from gpufix.model.target import Target
from gpufix.planners import planner_for
from gpufix.review.parallel import in_parallel
from gpufix.storage.snapshots import file_name, require_snapshots, snapshot_files, told_apart
from gpufix.storage.snapshots.index import TIME, read_index
from gpufix.storage.snapshots.reading import ImpossibleFact, Reader

if TYPE_CHECKING:
    from gpufix.review.baseline import Base

NO_SNAPSHOT = "There is no snapshot of this host. Take one with `gpufix snapshot`."
_USUAL = Options()


@dataclass(frozen=True)
class _Job:
    name: str | None  # None: as the snapshot calls itself
    file: Path | None
    recipe: str
    earlier_recipe: str | None = None


class _Plans(NamedTuple):
    now: HostReport
    before: HostReport | None = None  # under the earlier recipe


def plan_offline(
    path: Path,
    targets: Sequence[Target] = (),
    recipe: str | None = None,
    options: Options = _USUAL,
    base: Base | None = None,
) -> Report:
    """Each target from its snapshot, or else every snapshot at `path`. `recipe` wins over a target's own."""
    jobs = _jobs(path, targets, recipe)
    for name in dict.fromkeys(job.recipe for job in jobs):
        planner_for(name, options)  # A mistake shows at once, also in the recipe of a host with no snapshot.
    if base:
        jobs = [_with_earlier_recipe(job, base) for job in jobs]
    directory = path if os.path.isdir(path) else path.parent
    times = read_index(directory)
    today = datetime.now(timezone.utc).date()
    plans = in_parallel(partial(_plan_each, options=options), jobs)
    hosts = []
    for job, (planned, before) in zip(jobs, plans, strict=True):
        host = replace(planned, name=job.name or planned.name, snapshot=_capture(job.file, times, today))
        if base:
            host = base.compare(host, job.recipe, before)
        hosts.append(host)
    names = told_apart([host.name for host in hosts], [job.file for job in jobs])
    renamed = [replace(host, name=name) for host, name in zip(hosts, names, strict=True)]
    return Report("plan", tuple(renamed))


def _jobs(path: Path, targets: Sequence[Target], recipe: str | None) -> list[_Job]:
    if not targets:
        return [_Job(None, file, recipe or "auto") for file in require_snapshots(path)]
    jobs = []
    for target, file in zip(targets, files_of_targets(path, targets), strict=True):
        jobs.append(_Job(target.name, file, recipe or target.recipe or "auto"))
    return jobs


def files_of_targets(path: Path, targets: Sequence[Target]) -> list[Path | None]:
    """Each target's snapshot, where it has one."""
    files = {file.name: file for file in snapshot_files(path)}
    if not os.path.isdir(path):
        owner = _name_in(path)
        if len(targets) == 1:
            owner = targets[0].name
        files.setdefault(file_name(owner), path)
    return [files.get(file_name(target.name)) for target in targets]


def _name_in(file: Path) -> str:
    try:
        return Reader().read(file).name
    except ImpossibleFact as error:
        return error.host


def _with_earlier_recipe(job: _Job, base: Base) -> _Job:
    earlier = base.other_recipe(job.name or "", job.recipe)
    return replace(job, earlier_recipe=earlier)


def _plan_each(jobs: list[_Job], options: Options) -> list[_Plans]:
    reader = Reader()
    planner_of = cache(partial(planner_for, options=options))
    return [_plan(job, reader, planner_of) for job in jobs]


def _plan(job: _Job, reader: Reader, planner_of: Callable[[str], Planner]) -> _Plans:
    if job.file is None:
        return _Plans(HostReport("", "unverified", recipe=job.recipe, notes=(NO_SNAPSHOT,)))
    try:
        snapshot = reader.read(job.file)
    except ImpossibleFact as error:
        message = f"{error}; take the snapshot again"
        return _Plans(HostReport(error.host, "failed", recipe=job.recipe, error=message))
    now = _planned(snapshot, job.file, planner_of(job.recipe))
    if not job.earlier_recipe:
        return _Plans(now)
    before = _planned(snapshot, job.file, planner_of(job.earlier_recipe))
    return _Plans(now, before)


def _capture(file: Path | None, times: dict[str, datetime], today: date) -> Capture:
    """In whole days, so that a plan reads the same all day."""
    if file is None:
        return Capture(exists=False)
    taken = times.get(file.name)
    if taken is None:
        return Capture()
    age = today - taken.date()
    return Capture(taken=taken.strftime(TIME), age_days=max(0, age.days))


def _planned(snapshot: Snapshot, file: Path, planner: Planner) -> HostReport:
    try:
        plan = noting_the_unresolved(planner.plan(snapshot))
        return report_on(snapshot, planner.recipe, plan)
    except HostError as error:
        message = str(error)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Anyone can edit a snapshot into facts that no machine has.
        message = f"{file} cannot be planned ({type(error).__name__}); take the snapshot again"
    return HostReport(snapshot.name, "failed", recipe=planner.recipe, error=message)
