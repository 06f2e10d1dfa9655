"""What the commands do. Each raises InputError for bad input, and reports everything else in its result.

Each has one form for a single machine and one for a fleet, which `connect` makes. Imports inside the functions are
deliberate: they load while the probe is already running.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpufix.executor.dialogue import Dialogue
from gpufix.executor.policy import Policy
from gpufix.hosts.fleet import Fleet, Member, connect, start_probes, with_planned_kind
from gpufix.hosts.local import LocalHost
from gpufix.model.errors import HostError, InputError
from gpufix.model.names import CHECKS
from gpufix.model.recipe import Options

if TYPE_CHECKING:
    from pathlib import Path

    from gpufix.executor.apply import Apply
    from gpufix.executor.bound_planner import Planner
    from gpufix.executor.rollback import Rollback
    from gpufix.hosts.base import Host
    from gpufix.model.journal import History
    from gpufix.model.report import HostReport, Report
    from gpufix.model.saved_plan import SavedPlan, Scope
    from gpufix.model.snapshot import Snapshot
    from gpufix.model.target import Target

__all__ = [
    "Dialogue",
    "Fleet",
    "Options",
    "Policy",
    "apply",
    "apply_fleet",
    "apply_plan",
    "connect",
    "history",
    "history_fleet",
    "plan",
    "plan_fleet",
    "plan_snapshots",
    "rollback",
    "rollback_fleet",
    "save_plan",
    "snapshot",
    "snapshot_fleet",
    "verify",
    "verify_fleet",
]

_USUAL = Options()
_SILENT = Dialogue()
_CAREFUL = Policy()


def plan_fleet(
    fleet: Fleet, *, options: Options = _USUAL, refresh: bool = False, dialogue: Dialogue = _SILENT
) -> Report:
    """Probe, launch one small kernel, and say what is wrong and what would fix it. Changes nothing."""
    fleet.prepare_probe()
    if fleet.is_this_machine:  # Other machines see no login until every recipe has been read.
        started = start_probes(fleet)
        planners = _planners(fleet, options)
    else:
        planners = _planners(fleet, options)
        started = start_probes(fleet)
    from gpufix.executor.read_only import plan_each

    return plan_each(fleet, planners, dialogue, refresh=refresh, started=started)


def verify_fleet(fleet: Fleet, checks: Sequence[str] = (), *, dialogue: Dialogue = _SILENT) -> Report:
    """Run `checks`, or else each recipe's, on every GPU."""
    from gpufix.executor.read_only import verify_each
    from gpufix.recipe.hints import unknown

    for name in checks:
        if name not in CHECKS:
            raise InputError(unknown("check", name, CHECKS))
    return verify_each(fleet, _planners(fleet, _USUAL), dialogue, tuple(checks))


def apply_fleet(
    fleet: Fleet,
    *,
    dialogue: Dialogue,
    policy: Policy = _CAREFUL,
    options: Options = _USUAL,
    command: Sequence[str] | None = None,
) -> Report:
    """Plan, execute what `dialogue` approves, and verify in a fresh login: a canary first, then in batches.

    `command` is run several times on each host, unasked, and a host is ok only if the command works in the end.
    """
    planners = _planners(fleet, options)
    if command is not None:
        from gpufix.executor.command import with_command

        planners = {name: with_command(planner, command, options) for name, planner in planners.items()}
    if fleet.is_this_machine and policy.is_plain:
        from gpufix.executor.apply import Apply

        (member,) = fleet.members
        work = Apply(member, planners[member.recipe], dialogue, may_reboot=policy.reboot)
        return _exclusively("apply", member.host, work)
    from gpufix.executor.rollout.apply import FleetApply
    from gpufix.executor.rollout.state import open_state

    with open_state() as store:
        return FleetApply(fleet, planners, policy, dialogue, store).run()


def save_plan(report: Report, path: Path, scope: Scope) -> str:
    """Saves the steps of a plan as approved, and returns the file's digest."""
    from gpufix.executor.approval import plan_to_save
    from gpufix.saved_plans import write_plan

    return write_plan(plan_to_save(report, scope), path)


def apply_plan(
    saved: SavedPlan, fleet: Fleet, *, dialogue: Dialogue, policy: Policy = _CAREFUL, may_lack_hosts: bool = False
) -> Report:
    """Plan afresh, and go on only where the steps are the approved ones. `saved_plans.read_plan` gives `saved`."""
    from gpufix.executor.approval import held_to

    fleet = held_to(saved, fleet, may_lack_hosts=may_lack_hosts)
    fleet = with_planned_kind(fleet, saved.scope.kind)
    return apply_fleet(fleet, dialogue=dialogue, policy=policy, options=saved.scope.options)


def rollback_fleet(
    fleet: Fleet, run: str | None = None, *, dialogue: Dialogue, policy: Policy = _CAREFUL, skip_changed: bool = False
) -> Report:
    """Undo `run`, or else the last one that is in force, in the same way."""
    if run == "":
        raise InputError("the run's id is empty; leave it out to mean the last run")
    if fleet.is_this_machine and policy.is_plain:
        from gpufix.executor.rollback import Rollback

        host = fleet.members[0].host
        work = Rollback(host, run, dialogue, skip_changed=skip_changed, may_reboot=policy.reboot)
        return _exclusively("rollback", host, work)
    from gpufix.executor.rollout.rollback import FleetRollback
    from gpufix.executor.rollout.state import open_state

    with open_state() as store:
        return FleetRollback(fleet, policy, dialogue, store, skip_changed=skip_changed).run(run)


def history_fleet(fleet: Fleet) -> list[History | HostReport]:
    """For each host its runs, or the report of why they could not be read."""
    from gpufix.executor.each import on_each

    return on_each(fleet, lambda member, _: history(host=member.host), _SILENT)


def snapshot_fleet(fleet: Fleet, *, refresh: bool = False, dialogue: Dialogue = _SILENT) -> list[Snapshot | HostReport]:
    """For each host its snapshot, or the report of why there is none."""
    from gpufix.executor.each import on_each

    return on_each(fleet, lambda member, _: snapshot(host=member.host, refresh=refresh), dialogue)


def plan(
    recipe: str = "auto",
    *,
    host: Host | None = None,
    options: Options = _USUAL,
    refresh: bool = False,
    dialogue: Dialogue = _SILENT,
) -> Report:
    return plan_fleet(_alone(host, recipe), options=options, refresh=refresh, dialogue=dialogue)


def plan_snapshots(
    path: Path, recipe: str | None = None, *, targets: Sequence[Target] = (), options: Options = _USUAL
) -> Report:
    """Plan offline, from one saved snapshot or a directory of them."""
    from gpufix.review.offline import plan_offline

    return plan_offline(path, targets, recipe, options)


def verify(
    recipe: str = "auto", checks: Sequence[str] = (), *, host: Host | None = None, dialogue: Dialogue = _SILENT
) -> Report:
    return verify_fleet(_alone(host, recipe), checks, dialogue=dialogue)


def apply(
    recipe: str = "auto",
    *,
    dialogue: Dialogue,
    host: Host | None = None,
    options: Options = _USUAL,
    reboot: bool = False,
    command: Sequence[str] | None = None,
) -> Report:
    policy = Policy(reboot=reboot)
    return apply_fleet(_alone(host, recipe), dialogue=dialogue, policy=policy, options=options, command=command)


def rollback(
    run: str | None = None,
    *,
    dialogue: Dialogue,
    host: Host | None = None,
    skip_changed: bool = False,
    reboot: bool = False,
) -> Report:
    return rollback_fleet(_alone(host), run, dialogue=dialogue, policy=Policy(reboot=reboot), skip_changed=skip_changed)


def history(*, host: Host | None = None) -> History:
    from gpufix.executor.runs import read_history

    return read_history(host or LocalHost())


def snapshot(*, host: Host | None = None, refresh: bool = False) -> Snapshot:
    """With what the repositories offer, so that any recipe can be planned from it."""
    from gpufix.executor.read_only import full_snapshot
    from gpufix.planners import planner_for

    return full_snapshot(host or LocalHost(), planner_for("auto", _USUAL), refresh=refresh)


def _alone(host: Host | None, recipe: str = "auto") -> Fleet:
    return Fleet((Member(host or LocalHost(), recipe),))


def _planners(fleet: Fleet, options: Options) -> dict[str, Planner]:
    """All of them before any host is touched, so that a mistake in one recipe stops everything."""
    from gpufix.planners import planner_for

    if options.no_root:
        for member in fleet.members:
            member.host.forgo_root("--no-root forbids sudo")
    names = dict.fromkeys(member.recipe for member in fleet.members)
    return {name: planner_for(name, options) for name in names}


def _exclusively(command: str, host: Host, work: Apply | Rollback) -> Report:
    from gpufix.executor.each import trouble
    from gpufix.model.report import Report

    try:
        with host.exclusive():
            report = work.run()
    except HostError as error:
        report = trouble(host.name, error)
    return Report(command, (report,), work.run_id)
