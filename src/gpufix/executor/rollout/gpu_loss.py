"""Holds a changed host against the GPUs that it had before."""

from dataclasses import replace

from gpufix.executor.bound_planner import Planner
from gpufix.model.machine import GpuCensus
from gpufix.model.recipe import Recipe
from gpufix.model.report import HostReport, Plan
from gpufix.model.snapshot import Live, Snapshot
from gpufix.planner import make_plan
from gpufix.planner.census import losses, take_census


def compared_with(before: GpuCensus | None, planner: Planner) -> Planner:
    """A planner that knows of the earlier count."""

    def plan(snapshot: Snapshot) -> Plan:
        return planner.plan(_knowing(before, snapshot))

    return replace(planner, plan=plan)


def with_lost_gpus(report: HostReport, before: GpuCensus | None, snapshot: Snapshot) -> HostReport:
    """For a rollback, which has no plan of its own."""
    if before is None or not losses(before, take_census(snapshot)):
        return report
    plan = make_plan(_knowing(before, snapshot), Recipe("auto"))
    missing = tuple(finding for finding in plan.findings if finding.code == "gpu-missing")
    status = "needs-action" if report.status == "ok" else report.status
    return replace(report, status=status, findings=(*report.findings, *missing))


def _knowing(before: GpuCensus | None, snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, live=replace(snapshot.live or Live(), gpus_before=before))
