"""The commands that change nothing, over a fleet. `planners` has one for each member's recipe."""

from collections.abc import Callable, Mapping
from importlib import import_module

from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.each import on_each
from gpufix.executor.planning import plan_live, with_offers, with_rehearsals
from gpufix.executor.reports import report_on, with_unread_kernel_log
from gpufix.executor.surveys import SharedSurveys
from gpufix.hosts.base import Host
from gpufix.hosts.fleet import Fleet, Member
from gpufix.model.report import HostReport, Report
from gpufix.model.snapshot import Snapshot
from gpufix.model.survey import Survey
from gpufix.onhost.process import in_background


def plan_each(
    fleet: Fleet,
    planners: Mapping[str, Planner],
    dialogue: Dialogue,
    *,
    refresh: bool,
    started: Mapping[Host, Callable[[], Snapshot]],
) -> Report:
    """`started` has the probes that are under way."""
    await_rules = in_background(lambda: import_module("gpufix.planner"))
    surveys = SharedSurveys()

    def work(member: Member, dialogue: Dialogue) -> HostReport:
        await_probe = started.get(member.host, member.host.probe)
        found = await_probe()
        await_rules()
        plan = plan_live(member.host, found, planners[member.recipe], dialogue, refresh=refresh, surveys=surveys)
        return report_on(found, member.recipe, plan)

    return Report("plan", tuple(on_each(fleet, work, dialogue)))


def verify_each(fleet: Fleet, planners: Mapping[str, Planner], dialogue: Dialogue, checks: tuple[str, ...]) -> Report:
    surveys = SharedSurveys()

    def work(member: Member, dialogue: Dialogue) -> HostReport:
        host = member.host
        planner = planners[member.recipe]
        if checks:
            found = host.probe(checks)
        elif planner.picks_checks:
            wanted = planner.wanted(host.probe()).verify
            found = host.probe(wanted or (), every_present=wanted is None)
        else:
            found = host.probe((), every_present=True)
        plan = plan_live(host, found, planner, dialogue, refresh=False, surveys=surveys)
        return with_unread_kernel_log(report_on(found, member.recipe, plan), found)

    return Report("verify", tuple(on_each(fleet, work, dialogue)))


def full_snapshot(host: Host, planner: Planner, *, refresh: bool) -> Snapshot:
    found = with_offers(host.probe_login(), host.survey(Survey(refresh)).offers)
    return with_rehearsals(host, found, planner, Dialogue())
