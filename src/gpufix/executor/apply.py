"""Probe, plan, ask, execute, and again, since one fault can hide another."""

from dataclasses import replace

from gpufix.distros import find_family
from gpufix.executor.approval import Gate
from gpufix.executor.bound_planner import Planner
from gpufix.executor.command import CommandPlanner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.interrupted import pick_up
from gpufix.executor.planning import plan_live
from gpufix.executor.reboot import in_use, reboot_if_required
from gpufix.executor.reports import report_on
from gpufix.executor.rollout.versions import fixed_to
from gpufix.executor.runs import last_place, new_run_id
from gpufix.executor.story import excuse_this_shell, group_notes, judge, of_login
from gpufix.executor.take_back import take_back
from gpufix.executor.verdict import Loss, losses
from gpufix.hosts.fleet import Member
from gpufix.model.errors import HostBusy, HostError
from gpufix.model.experiment import COMMAND
from gpufix.model.names import SYSTEM_STATE
from gpufix.model.report import Finding, HostReport, Plan, count
from gpufix.model.requests import Outcome, Perform
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import EditVariables, RefreshIndex, Step, Transaction
from gpufix.model.view import CURRENT, CheckResult

_MOST_ROUNDS = 5
_PACKAGE_STEPS = (RefreshIndex.KIND, Transaction.KIND)
NOT_APPROVED = "The steps were not approved. Pass --yes to run them without a question."


class Apply:
    def __init__(
        self,
        member: Member,
        planner: Planner,
        dialogue: Dialogue,
        *,
        may_reboot: bool,
        run_id: str = "",
        takes_back: bool = True,
    ) -> None:
        """`run_id` is a rollout's, under which all of its hosts journal.

        Without `takes_back`, a run that `did_harm` is the caller's to roll back.
        """
        self._host = member.host
        self._dialogue = dialogue
        self._may_reboot = may_reboot
        self._planner = planner
        self._gate: Gate | None = None
        if member.approval:
            self._planner = fixed_to(member.approval.versions, planner)
            self._gate = Gate(member.approval)
        self._recipe = planner.recipe
        self._command = planner if isinstance(planner, CommandPlanner) else None
        self._command_results: list[str | None] = []
        self._checks: tuple[str, ...] | None = None
        self._gpu_users: tuple[str, ...] = ()
        self.run_id = run_id or None
        self._steps: list[Step] = []
        self._addressed: list[Finding] = []
        self._notes: list[str] = []
        self._changed = False
        self._lacks_root = False
        self._error: str | None = None
        self._takes_back = takes_back
        self._was_cut_off = False
        self.before: Snapshot | None = None  # with every check, from just before the first step
        self.did_harm = False
        self._checks_before: tuple[CheckResult, ...] = ()  # of those, the ones that the recipe verifies

    def propose(self) -> tuple[Snapshot, HostReport]:
        """What `run` would start with or, where there is nothing to do, end with. Changes nothing."""
        snapshot, plan = self._look(verify=False)
        if not plan.steps and not self._command:
            snapshot, plan = self._look(verify=True)
        return snapshot, report_on(snapshot, self._recipe, plan)

    def so_far(self, trouble: HostReport) -> HostReport:
        """For a host that was lost on the way."""
        return replace(trouble, changed=self._changed, recipe=self._recipe, steps=tuple(self._steps))

    def run(self) -> HostReport:
        """After a reboot it can be called again, and its report then covers both."""
        self._dialogue.progress("Probing")
        snapshot, plan = self._look(verify=False)
        if snapshot.live and snapshot.live.unfinished_run and self._pick_up(snapshot.live.unfinished_run):
            self._forget_the_command()
            snapshot, plan = self._look(verify=False)
        if not plan.steps and not self._command:
            snapshot, plan = self._look(verify=True)
        for _ in range(_MOST_ROUNDS):
            if not plan.steps or not self._execute(snapshot, plan):
                break
            self._forget_the_command()
            snapshot, plan = self._look(verify=True)
        report = self._report(snapshot, plan)
        if lost := self._losses(snapshot, plan):
            return self._after_harm(report, lost)
        if self._gpu_users:
            return replace(report, status="not-attempted", findings=(in_use(self._gpu_users), *report.findings))
        if self._may_reboot:
            return reboot_if_required(self._host, report)
        return report

    def _forget_the_command(self) -> None:
        if self._command:
            self._command.forget(self._host)

    def _look(self, *, verify: bool) -> tuple[Snapshot, Plan]:
        if self._command:
            snapshot = self._command.examine(self._host, self._dialogue)
            self._checks = ("cuda",)
            self._command_results.append(snapshot.login.outcome(COMMAND))
        elif verify:
            self._dialogue.progress("Verifying with real kernels")
            snapshot = self._host.probe(self._checks or (), every_present=self._checks is None)
        else:
            snapshot = self._host.probe()
            self._checks = self._planner.wanted(snapshot).verify
        if self._needs_root_to_simulate(snapshot):
            self._host.gain_root()

        refresh = not (self._gate and self._gate.awaits_lists)
        plan = plan_live(self._host, snapshot, self._planner, self._dialogue, refresh=refresh)
        if self._gate:
            plan = self._gate.without_unapproved_precautions(plan)
            self._gate.admit(self._host, snapshot, plan.steps)
        addressed = {finding.code for finding in self._addressed}
        return snapshot, excuse_this_shell(plan, addressed)

    def _needs_root_to_simulate(self, snapshot: Snapshot) -> bool:
        family = find_family(snapshot)
        if family is None or family.simulates_without_root:
            return False
        steps = self._planner.plan(snapshot).steps
        return any(step.kind in _PACKAGE_STEPS for step in steps)

    def _note_what_works(self, plan: Plan) -> None:
        """Whatever the recipe verifies, no other check may be broken either."""
        if self.before or plan.for_image:
            return
        self._dialogue.progress("Noting which checks pass")
        self.before = self._host.recheck(self._checks or (), every_present=True)
        checks = of_login(self._planner.plan(self.before).checks)
        self._checks_before = tuple(check for check in checks if self._checks is None or check.name in self._checks)

    def _losses(self, snapshot: Snapshot, plan: Plan) -> list[Loss]:
        has_run = self._changed and any(step.state == "done" for step in self._steps)
        if self.before is None or not has_run:
            return []
        if self._was_cut_off or self._awaits_reboot(plan):
            return []

        if "passed" in self._command_results and snapshot.login.outcome(COMMAND) == "failed":
            return [Loss(COMMAND, None, "now fails")]

        wanted = self._planner.wanted(snapshot)
        before = self.before.login.checks
        after = snapshot.login.checks
        if self._error:  # After a step failed, nobody has looked again.
            after = ()
        suspects = {loss.check for loss in losses(before, after, wanted)}
        if not suspects:
            return []
        # This runs the checks that the recipe leaves out, and gives the others a second chance.
        again = self._host.recheck(tuple(sorted({"cuda", *suspects}))).login
        if again.trouble:  # A login that was cut short proves nothing.
            return []
        return [loss for loss in losses(before, again.checks, wanted) if loss.check in suspects]

    def _awaits_reboot(self, plan: Plan) -> bool:
        """A new driver's libraries cannot work until its module is loaded."""
        has_caused_it = any(step.impact == "reboot" and step.state == "done" for step in self._steps)
        return has_caused_it and any(finding.needs_reboot for finding in plan.findings)

    def _after_harm(self, report: HostReport, lost: list[Loss]) -> HostReport:
        assert self.run_id
        self.did_harm = True
        problems = [str(loss) for loss in lost]
        if self._error:
            problems.append(self._error)
        report = replace(report, status="failed", error="\n".join(problems))
        if not self._takes_back:
            return report
        return take_back(self._host, self.run_id, report, self._addressed, self._dialogue)

    def _pick_up(self, run_id: str) -> bool:
        """An apply then goes on under that run's id, so that one rollback undoes both."""
        picked_up = pick_up(self._host, run_id, may_continue=self.run_id in (None, run_id))
        if picked_up is None:
            return False
        self._notes += picked_up.notes
        if picked_up.is_continued:
            self.run_id = run_id
        return True

    def _execute(self, snapshot: Snapshot, plan: Plan) -> bool:
        """Whether anything was done, so that it is worth looking again."""
        done = {step.id for step in self._steps}
        steps = tuple(step for step in plan.steps if not step.deferred)
        if all(step.id in done for step in steps):
            self._error = "the steps ran, but the fault is still there; gpufix rollback takes them back"
            return False
        if self._lacks_root and not any(step.user for step in steps):
            return False
        if self._gate and (objection := self._gate.objection_to(steps)):
            self._notes.append(objection)
            return False
        if not self._dialogue.approve(report_on(snapshot, self._recipe, plan)):
            self._notes.append(NOT_APPROVED)
            return False
        if any(step.user is None for step in steps) and not self._host.gain_root():
            self._lacks_root = True
            self._notes.append(f"The remaining steps need root: {self._host.why_no_root}.")
            steps = tuple(step for step in steps if step.user)
        if not steps:
            return False
        self._note_what_works(plan)
        self._addressed += [finding for finding in plan.findings if finding.has_steps]
        self.run_id = self.run_id or new_run_id()
        return self._perform_all(self.run_id, steps)

    def _perform_all(self, run_id: str, steps: tuple[Step, ...]) -> bool:
        message = f"Applying {count(len(steps), 'step')}"
        if any(step.preview for step in steps):
            message += f"; the output goes to {SYSTEM_STATE}/runs/{run_id}/output.log"
        self._dialogue.progress(message)

        users = tuple(dict.fromkeys(step.user for step in steps if step.user))
        # Root's journal names the users too, so that root's rollback finds their parts.
        if self._host.has_root and not self._perform(run_id, None, steps, delegates=users):
            return False
        return all(self._perform(run_id, user, steps) for user in users)

    def _perform(
        self, run_id: str, owner: str | None, steps: tuple[Step, ...], delegates: tuple[str, ...] = ()
    ) -> bool:
        own = tuple(step for step in steps if step.user == owner)
        try:
            request = Perform(owner, run_id, own, delegates, after=last_place(self._host))
            outcome = self._host.execute(request)
        except HostError as error:
            if isinstance(error, HostBusy) and not self._changed:
                raise
            self._changed = True
            self._was_cut_off = True
            outcome = Outcome(error=f"{error}; gpufix history shows how far it came, and the next apply carries on")
        if outcome.gpu_users:
            self._gpu_users = outcome.gpu_users
            return False
        self._changed |= outcome.changed
        self._notes += outcome.notes
        self._error = outcome.error
        if outcome.error is None:
            self._steps += [replace(step, state="done") for step in own]
        else:
            self._steps += [replace(step, state="failed") for step in own if step.id == outcome.failed_step]
        return outcome.error is None

    def _report(self, snapshot: Snapshot, plan: Plan) -> HostReport:
        """The last plan, with what was done and fixed on the way."""
        open_codes = {finding.code for finding in plan.findings if finding.is_open_error and finding.view != CURRENT}
        gone = [finding for finding in dict.fromkeys(self._addressed) if finding.code not in open_codes]
        judged = [judge(finding, self._checks_before, plan) for finding in gone]
        attempted = {step.id for step in self._steps}
        remaining = [step for step in plan.steps if step.id not in attempted]
        story = replace(
            plan,
            findings=(*plan.findings, *judged),
            steps=(*self._steps, *remaining),
            notes=(*plan.notes, *dict.fromkeys(self._notes), *group_notes(self._steps), *self._command_notes()),
        )
        # What is wrong now decides the status, but the findings are told in the order in which they came up.
        report = report_on(snapshot, self._recipe, story, changed=self._changed, error=self._error)
        return replace(report, findings=(*judged, *plan.findings))

    def _command_notes(self) -> list[str]:
        """The command was not run in the caller's own shell, where it may fare otherwise."""
        if self._command_results[-1:] != ["passed"] or not self._host.is_local:
            return []
        was_a_variable = any(finding.code == "bad-variable" for finding in self._addressed)
        if was_a_variable or any(step.kind == EditVariables.KIND for step in self._steps):
            return ["This shell still has the old settings: log in again before you run the command."]
        return []
