"""`apply -- COMMAND`: the user's own command is the check that decides."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.hosts.base import Host
from gpufix.hosts.progress import shown_by
from gpufix.model.command import Bisect
from gpufix.model.errors import InputError
from gpufix.model.program_run import ProgramRun
from gpufix.model.recipe import Options
from gpufix.model.report import Finding, Plan
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import View
from gpufix.planner import accounts_for
from gpufix.planner.command import is_cause, run_in, uses_gpu
from gpufix.planner.command_verdict import with_command_check, with_verdict
from gpufix.planner.experiments import with_experiments
from gpufix.planner.program import own_fault


@dataclass(frozen=True)
class CommandPlanner(Planner):
    command: tuple[str, ...] = ()
    # By host. A rollout looks at each when it proposes and again at its turn, and one bisection serves both.
    bisected: dict[str, View] = field(default_factory=dict, compare=False, repr=False)

    def examine(self, host: Host, dialogue: Dialogue) -> Snapshot:
        """Runs the command and, where no rule accounts for its failure, experiments with it."""
        dialogue.progress("Running the command in a fresh login")
        snapshot = with_command_check(host.probe_command(self.command))
        run = run_in(snapshot.login)
        if run is None or not run.has_failed or self._is_understood(snapshot, run):
            return snapshot
        if host.name not in self.bisected:
            with shown_by(dialogue.progress):
                self.bisected[host.name] = host.bisect(_bisection_of(self.command, snapshot.login, run))
        return with_experiments(snapshot, self.bisected[host.name])

    def forget(self, host: Host) -> None:
        """Once the host has changed."""
        self.bisected.pop(host.name, None)

    def _is_understood(self, snapshot: Snapshot, run: ProgramRun) -> bool:
        """A cause with no step may be a wrong one, so it needs an experiment behind it, or our own kernel to fail."""
        if run.why_not_started:  # An experiment would blame the whole directory on PATH for this one file.
            return True
        view = snapshot.login
        causes = [finding for finding in self.plan(snapshot).findings if is_cause(finding, view, run)]
        if any(cause.has_steps for cause in causes):
            return True
        if any(_has_stood_an_experiment(cause, view) for cause in causes):
            return True
        return bool(causes) and uses_gpu(run) and view.outcome("cuda") == "failed"


def _has_stood_an_experiment(cause: Finding, view: View) -> bool:
    """On a check that it breaks. A framework that seems broken may have met a cache or a package of the user's."""
    finished = [each for each in view.experiments if each.verdict in ("found", "fails-anyway")]
    return cause.code != "framework-broken" and any(accounts_for(cause, each.subject) for each in finished)


def _bisection_of(command: tuple[str, ...], view: View, run: ProgramRun) -> Bisect:
    """Where the driver's log blames the program, it is enough that a clean environment does not cure it."""
    was_refused = any(message.is_mistake or message.lacks_code for message in run.driver_log)
    is_blamed = was_refused and own_fault(view) is not None
    return Bisect(command, needs_gpu=bool(run.libraries), may_need_variables=not is_blamed)


def check_command(command: Sequence[str], options: Options) -> None:
    if isinstance(command, str):
        raise InputError("give the command as a list of words")
    if not command or not command[0]:
        raise InputError("name the command to run after --")
    if any("\0" in word for word in command):
        raise InputError("the command has a NUL character in it")
    if options.image:
        raise InputError("an image has no GPU to run the command on; leave out --image or the command")


def with_command(planner: Planner, command: Sequence[str], options: Options) -> CommandPlanner:
    check_command(command, options)

    def plan(snapshot: Snapshot) -> Plan:
        return with_verdict(planner.plan(snapshot), snapshot)

    judging = replace(planner, plan=plan, identity=repr((planner.identity, tuple(command))))
    return CommandPlanner(**vars(judging), command=tuple(command))
