"""`apply` as a rollout."""

import hashlib
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from gpufix.executor.apply import Apply
from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.each import trouble
from gpufix.executor.policy import Policy
from gpufix.executor.rollout import versions
from gpufix.executor.rollout.batches import Rollout
from gpufix.executor.rollout.gpu_loss import compared_with
from gpufix.executor.rollout.machines import Turn
from gpufix.executor.rollout.node import Node
from gpufix.executor.rollout.rebooting import reboot
from gpufix.executor.rollout.retreat import retreat
from gpufix.executor.rollout.state import StateStore
from gpufix.executor.runs import new_run_id, read_history
from gpufix.hosts.fleet import Fleet, Member
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.journal import History
from gpufix.model.report import HostReport, Report
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import RefreshCache

_LATELY = 7 * 86400
_MOST_REBOOTS = 2  # One to get rid of a rival driver, and one for the new module.


@dataclass(frozen=True)
class _Proposal:
    report: HostReport
    canary_group: Hashable
    unfinished_run: str | None


class FleetApply:
    def __init__(
        self, fleet: Fleet, planners: Mapping[str, Planner], policy: Policy, dialogue: Dialogue, store: StateStore
    ) -> None:
        self._rollout = Rollout("apply", fleet, policy, dialogue, store)
        self._planners = planners
        self._policy = policy
        nodes = self._rollout.nodes.values()
        self._earlier = {node.name: node.state for node in nodes if self._is_same_rollout(node)}
        self._versions = {name: state.versions for name, state in self._earlier.items()}

    def run(self) -> Report:
        rollout = self._rollout
        proposals = rollout.look(self._propose, list(rollout.nodes))
        proposals = self._fix_versions(proposals)
        self._find_earlier_victims(proposals)
        due = {}
        for name, proposal in proposals.items():
            node = rollout.nodes[name]
            if node.phase == "left-out":
                continue
            if self._has_work(node, proposal):
                due[name] = proposal
            else:
                rollout.reports[name] = proposal.report

        turns = [self._turn(rollout.nodes[name], proposal) for name, proposal in due.items()]
        earlier_run = self._run_to_carry_on(due)
        report = rollout.run(turns, earlier_run or new_run_id(), self._remember, self._recheck)
        if earlier_run or any(host.changed for host in report.hosts):
            return report
        return replace(report, run=None)

    def _turn(self, node: Node, proposal: _Proposal) -> Turn:
        releases = versions.releases(self._versions[node.name])
        return Turn(
            node,
            proposal.report,
            canary_group=(proposal.canary_group, releases),
            work=partial(self._work, node),
            on_failure=partial(retreat, node, self._policy),
        )

    def _run_to_carry_on(self, due: Mapping[str, _Proposal]) -> str | None:
        """One that still has hosts waiting, or that all of this work belongs to. Else its rollback would undo both."""
        with_hosts_waiting = []
        runs: set[str | None] = set()
        for name, proposal in due.items():
            state = self._earlier.get(name)
            if state is None:
                runs.add(proposal.unfinished_run)
            elif state.unproven:
                runs.add(state.run)
            else:
                with_hosts_waiting.append(state.run)
        if with_hosts_waiting:
            return max(with_hosts_waiting)
        if len(runs) == 1:
            return runs.pop()
        return None

    def _is_same_rollout(self, node: Node) -> bool:
        """A saved plan with other versions is a new one, such as the fixed release after a bad canary."""
        if node.state.purpose != self._purpose(node):
            return False
        approval = node.member.approval
        if approval is None:
            return True
        return versions.releases(approval.versions) == versions.releases(node.state.versions)

    def _purpose(self, node: Node) -> str:
        identity = self._planners[node.member.recipe].identity
        return hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _remember(self, node: Node) -> None:
        node.remember(
            run=node.run_id,
            purpose=self._purpose(node),
            versions=self._versions[node.name],
        )

    def _planner_of(self, node: Node) -> Planner:
        planner = self._planners[node.member.recipe]
        planner = versions.fixed_to(self._versions.get(node.name, ()), planner)
        return compared_with(node.gpus_before, planner)

    def _apply(self, node: Node, dialogue: Dialogue) -> Apply:
        member = _without_steps_of_aliases(node)
        planner = self._planner_of(node)
        return Apply(member, planner, dialogue, may_reboot=False, run_id=node.run_id, takes_back=False)

    def _propose(self, node: Node, dialogue: Dialogue) -> _Proposal:
        snapshot, report = self._apply(node, dialogue).propose()
        node.count_gpus(snapshot)
        unfinished_run = snapshot.live.unfinished_run if snapshot.live else None
        if unfinished_run and node.await_runner(0):  # Its runner is dead, so the host is half changed.
            node.is_resumed = True
        return _Proposal(report, self._canary_group(node, snapshot), unfinished_run)

    def _canary_group(self, node: Node, snapshot: Snapshot) -> Hashable:
        wanted = self._planners[node.member.recipe].wanted(snapshot)
        platform = snapshot.platform
        system = (platform.kind, platform.distro, platform.release, platform.arch)
        # Hosts that were approved for different versions must not outvote each other.
        approval = node.member.approval
        approved = approval.versions if approval else ()
        return wanted, system, versions.releases(approved)

    def _fix_versions(self, proposals: dict[str, _Proposal]) -> dict[str, _Proposal]:
        chosen = {}
        for name, proposal in proposals.items():
            chosen[name] = (proposal.canary_group, versions.chosen_in(proposal.report.steps))
        agreed = versions.agree(chosen)
        outvoted = []
        for name, (_, own) in chosen.items():
            fixed = self._versions.get(name) or agreed[name]
            self._versions[name] = fixed
            if fixed == agreed[name] and fixed != own:
                outvoted.append(name)
        return proposals | self._rollout.look(self._propose, outvoted)

    def _find_earlier_victims(self, proposals: Mapping[str, _Proposal]) -> None:
        """Even without state, as in a fresh CI job: an unwell host that lately got these same steps failed them."""
        pending: set[str] = set()
        unwell = []
        for name, proposal in proposals.items():
            report = proposal.report
            pending.update(step.id for step in report.steps if step.kind != RefreshCache.KIND)
            if report.status != "ok" and not report.steps:
                unwell.append(name)
        if not pending:
            return
        histories = self._rollout.look(lambda node, _: read_history(node.host), unwell)
        for name, history in histories.items():
            if pending & _steps_done_lately(history):
                self._rollout.nodes[name].is_resumed = True

    def _has_work(self, node: Node, proposal: _Proposal) -> bool:
        if proposal.report.steps or proposal.unfinished_run:
            return True
        if node.is_resumed or node.has_a_drain_to_settle:
            return True
        return self._should_reboot(proposal.report)

    def _should_reboot(self, report: HostReport) -> bool:
        return self._policy.reboot and report.status == "reboot-required"

    def _work(self, node: Node, dialogue: Dialogue) -> HostReport:
        work = self._apply(node, dialogue)
        try:
            report = work.run()
            steps_at_reboot = None
            for _ in range(_MOST_REBOOTS):
                has_new_steps = len(report.steps) != steps_at_reboot
                if not (self._should_reboot(report) and has_new_steps):
                    break
                steps_at_reboot = len(report.steps)
                refused = reboot(node, report)
                if refused:
                    return refused
                report = work.run()
        except Exception as error:
            return work.so_far(trouble(node.name, error))
        node.did_harm = work.did_harm
        return report

    def _recheck(self, node: Node, earlier: HostReport) -> Turn:
        def verify(dialogue: Dialogue) -> HostReport:
            # Without the approval, since no step runs and a saved plan's steps are already done.
            member = replace(node.member, approval=None)
            work = Apply(member, self._planner_of(node), dialogue, may_reboot=False)
            _, report = work.propose()
            node.did_harm = _has_lost_a_check(earlier, report)
            return report

        return Turn(node, earlier, None, verify, partial(retreat, node, self._policy))


def _steps_done_lately(history: History) -> set[str]:
    done: set[str] = set()
    for run in history.runs:
        if time.time() - run.started < _LATELY:
            done.update(step.id for step in run.steps if step.state == "done")
    return done


def _has_lost_a_check(before: HostReport, now: HostReport) -> bool:
    """Where there are steps to offer, no check has run, and the findings say which would fail."""
    passed = {check.name for check in before.checks if check.result == "passed"}
    failing = {check.name for check in now.checks if check.result == "failed"}
    for finding in now.findings:
        if finding.is_open_error and finding.code in CATALOGUE:
            failing.update(CATALOGUE[finding.code].breaks)
    return bool(passed & failing)


def _without_steps_of_aliases(node: Node) -> Member:
    """A saved plan is not stale because some of its steps have just run under the machine's other name."""
    approval = node.member.approval
    if approval is None:
        return node.member
    done: set[str] = set()
    for alias in node.aliases:
        done |= alias.steps_done
    left = tuple(step for step in approval.steps if step.id not in done)
    return replace(node.member, approval=replace(approval, steps=left))
