"""A fleet in memory, for the logic of rollouts. Constructed: each machine needs one driver upgrade and a reboot.

The executor and the state files are real. The hosts, the planner's rules, the scheduler and the operator's
hooks are stand-ins.
"""

import contextlib
import random
import threading
import time
from dataclasses import dataclass, field, replace

from gpufix import api
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.policy import Policy
from gpufix.hosts.fleet import Fleet, Member
from gpufix.model import requests
from gpufix.model.errors import HostError
from gpufix.model.journal import Entry, Installed, Run
from gpufix.model.machine import Boot, Kernel, KernelModule, PciGpu, Platform, Subject
from gpufix.model.report import Finding, Plan
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Step, Transaction
from gpufix.model.survey import Surveyed
from gpufix.model.transactions import Want
from gpufix.model.view import CheckResult, Device, View
from gpufix.planners import planner_for

OLD = "580.95.05"
NEW = "580.178.04"
PLATFORM = Platform("linux", "debian", "12", "x86_64")
DRIVER = Want("nvidia-open", f"{NEW}-1")


def _upgrade():
    change = Transaction(install=(DRIVER,), replaces=("driver",))
    return Step(
        "upgrade", change.KIND, "Upgrade the driver", "driver-missing", change, disruptive=True, impact="reboot"
    )


class Killed(BaseException):
    """The controller's end. No handler of the product's catches it."""


@dataclass(eq=False)
class Machine:
    is_bad: bool = False  # the new driver computes wrong results on it
    loses_a_gpu: bool = False  # at its next boot
    is_busy: bool = False  # a job holds its GPU, drained or not
    gpus: int = 2
    installed: str = OLD
    loaded: str = OLD
    boots: int = 0
    is_drained: bool = False  # by gpufix
    is_drained_by_others: bool = False
    jobs: float = 0  # of the scheduler's. One ends each time that it is asked to vacate the machine
    fails_site_check: bool = False
    has_passed: bool = False  # a check has passed on it since it last changed
    runs: dict = field(default_factory=dict)

    @property
    def works(self):
        if self.installed != self.loaded:
            return False
        return not (self.is_bad and self.loaded == NEW)

    def upgrade(self, run_id):
        self.installed = NEW
        self.has_passed = False
        step = _upgrade()
        entry = Entry(step.id, step.kind, step.summary, step.finding, Installed((DRIVER,), ()), "done")
        self.runs[run_id] = Run(run_id, time.time(), "done", entries=(entry,))

    def undo(self, run_id):
        self.installed = OLD
        self.has_passed = False
        run = self.runs[run_id]
        entries = tuple(replace(entry, state="undone") for entry in run.entries)
        self.runs[run_id] = replace(run, state="rolled-back", entries=entries)

    def reboot(self):
        self.boots += 1
        self.loaded = self.installed
        self.has_passed = False
        if self.loses_a_gpu:
            self.loses_a_gpu = False
            self.gpus -= 1


class MemoryHost:
    user = None
    has_root = True
    is_local = False
    why_no_root = None

    def __init__(self, name, machine, cluster):
        self.name = name
        self._machine = machine
        self._cluster = cluster

    def gain_root(self):
        return True

    def exclusive(self):
        return contextlib.nullcontext()

    def recheck(self, checks, every_present=False):
        return self.probe(checks, every_present)

    def probe(self, checks=(), every_present=False):
        self._cluster.tick()
        machine = self._machine
        results = ()
        if checks or every_present:
            machine.has_passed = machine.works
            results = (CheckResult("cuda", "passed" if machine.works else "failed"),)
        numbers = range(machine.gpus)
        return Snapshot(
            self.name,
            PLATFORM,
            Subject("root", 0),
            View(checks=results, devices=tuple(Device(f"GPU {number}", 90) for number in numbers)),
            pci=tuple(PciGpu(f"0000:0{number}:00.0", "2330", "nvidia") for number in numbers),
            module=KernelModule(version=machine.loaded),
            boot=Boot(next=Kernel("6.1.0", True, True, machine.installed)),
        )

    def status(self):
        self._cluster.tick()
        boot_id = f"{id(self._machine)}-{self._machine.boots}"
        return requests.HostStatus(None, boot_id=boot_id, gpu_users=self._gpu_users(), machine=boot_id)

    def _gpu_users(self):
        return ("train.py (pid 7)",) if self._machine.is_busy else ()

    def read(self, request):
        return requests.Outcome(runs=tuple(self._machine.runs.values()), platform=PLATFORM)

    def survey(self, request):
        return Surveyed()

    def execute(self, request):
        machine = self._machine
        if machine.is_busy:
            return requests.Outcome(gpu_users=self._gpu_users())
        if isinstance(request, requests.Reboot):
            with self._cluster.event("reboot", self.name):
                machine.reboot()
            return requests.Outcome()
        if isinstance(request, requests.Perform):
            with self._cluster.event("upgrade", self.name):
                machine.upgrade(request.run)
            return requests.Outcome(changed=True)
        if request.rehearse:
            return requests.Outcome()
        with self._cluster.event("undo", self.name):
            machine.undo(request.run)
        return requests.Outcome(changed=True, runs=(machine.runs[request.run],))


def _plan(snapshot):
    checks = snapshot.login.checks
    if snapshot.boot.next.module_version != NEW:
        return Plan(steps=(_upgrade(),), checks=checks)
    if snapshot.module.version != NEW:
        return Plan((Finding("reboot-pending", "error", "The old module is loaded", needs_reboot=True),), checks=checks)
    before = snapshot.live and snapshot.live.gpus_before
    if before and len(snapshot.pci) < len(before.on_bus):
        return Plan((Finding("gpu-missing", "error", "A GPU is gone"),), checks=checks)
    return Plan(checks=checks, unexplained=tuple(check for check in checks if check.result == "failed"))


def _planners(fleet, options):
    """With the real identity, by which a rollout knows its own state."""
    return {"auto": replace(planner_for("auto", options), plan=_plan)}


class MemoryScheduler:
    """It knows each machine by its first name."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._machines = {}
        for name, machine in cluster.machines.items():
            if machine not in self._machines.values():
                self._machines[name] = machine

    def nodes(self):
        return {name: self.status(name) for name in self._machines}

    def status(self, name):
        from gpufix.executor.rollout.schedulers.scheduler import NodeStatus

        self._cluster.tick()
        machine = self._machines[name]
        if machine.is_drained_by_others:
            return NodeStatus("others", "bad DIMM")
        return NodeStatus("us" if machine.is_drained else "nobody")

    def jobs(self):
        self._cluster.tick()
        return {name: machine.jobs for name, machine in self._machines.items()}

    def drain(self, name, run_id):
        self._cluster.drain(name)

    def vacate(self, name, seconds):
        self._cluster.tick()
        machine = self._machines[name]
        if not machine.jobs:
            return None
        machine.jobs -= 1
        return "it still has job 7"

    def undrain(self, name):
        self._cluster.undrain(name)


class TickingCondition:
    """A real one would block, and only one thread runs at a time."""

    def __init__(self, tick):
        self._tick = tick
        self._is_held = False
        self._notices = 0

    def __enter__(self):
        while self._is_held:
            self._tick(is_act=False)
        self._is_held = True

    def __exit__(self, *details):
        self._is_held = False

    def wait(self):
        seen = self._notices
        self._is_held = False
        while self._notices == seen:
            self._tick(is_act=False)
        self.__enter__()

    def notify_all(self):
        self._notices += 1


class Cluster:
    """Hosts take turns in an order that the seed decides, and the controller can be killed between any two acts."""

    def __init__(self, machines, seed=0):
        self.machines = machines  # by name; one machine may have several
        self.log = []
        self.progress = []
        self.most_drained = 0
        self.unfit_undrains = []
        self.foreign_undrains = []
        self.changes_in_service = []  # with a scheduler: of machines that were not drained, or had jobs
        self.has_scheduler = False
        self.on_event = lambda line: None
        self.ticks_left = None  # until the kill
        self.kill_after = None  # a line of the log
        self._random = random.Random(seed)
        self._thread = threading.local()

    def install(self, monkeypatch, state_home):
        # Not at the top, since the recorder of released state imports this file under the first release.
        from gpufix.executor.rollout.schedulers import SCHEDULERS
        from gpufix.executor.rollout.state import StateStore

        save = StateStore.save

        def save_unless_killed(*arguments):
            self.tick()
            save(*arguments)

        monkeypatch.setenv("XDG_STATE_HOME", str(state_home))
        monkeypatch.setattr(StateStore, "save", save_unless_killed)
        monkeypatch.setattr("os.fsync", lambda descriptor: None)
        monkeypatch.setattr("gpufix.api._planners", _planners)
        monkeypatch.setattr("gpufix.executor.rollout.node.run_hook", self.run_hook)
        monkeypatch.setattr("gpufix.executor.rollout.batches.fan_out", self.fan_out)
        monkeypatch.setattr("gpufix.executor.each.fan_out", self.fan_out)
        monkeypatch.setattr("gpufix.executor.rollout.window.fan_out", self.fan_out)
        monkeypatch.setattr("gpufix.executor.rollout.window.Condition", lambda: TickingCondition(self.tick))
        monkeypatch.setattr("gpufix.executor.rollout.cluster.within", self.within)
        monkeypatch.setitem(SCHEDULERS, "slurm", lambda: MemoryScheduler(self))

    def apply(self, **policy):
        return self._control(api.apply_fleet, policy)

    def rollback(self, **policy):
        return self._control(api.rollback_fleet, policy)

    def _control(self, command, options):
        """The report, or None if the controller was killed."""
        members = tuple(Member(MemoryHost(name, machine, self)) for name, machine in self.machines.items())
        dialogue = Dialogue(lambda proposal: True, self.progress.append)
        self.has_scheduler = "scheduler" in options
        hooks = {} if self.has_scheduler else {"drain": "drain", "undrain": "undrain"}
        policy = Policy(reboot=True, **hooks, **options)
        try:
            return command(Fleet(members), dialogue=dialogue, policy=policy)
        except Killed:
            return None
        finally:
            self.ticks_left = None
            self.kill_after = None

    def run_hook(self, option, command, name, run_id, timeout):
        {"drain": self.drain, "undrain": self.undrain, "check": self.check}[command](name)

    def drain(self, name):
        with self.event("drain", name):
            machine = self.machines[name]
            machine.is_drained = True
            machine.is_drained_by_others = False  # Their reason is overwritten.
            drained = {each for each in self.machines.values() if each.is_drained}
            self.most_drained = max(self.most_drained, len(drained))

    def undrain(self, name):
        with self.event("undrain", name):
            machine = self.machines[name]
            is_fit = machine.has_passed and machine.gpus == 2 and not machine.fails_site_check
            is_as_found = self.has_scheduler and not machine.runs
            if not (is_fit or is_as_found):
                self.unfit_undrains.append(name)
            if machine.is_drained_by_others:
                self.foreign_undrains.append(name)
            machine.is_drained = machine.is_drained_by_others = False

    def check(self, name):
        with self.event("check", name):
            has_failed = self.machines[name].fails_site_check
        if has_failed:
            raise HostError("the check command exited with status 1: the link is down")

    def within(self, seconds, is_over):
        """One try for each second."""
        return any(is_over() for _ in range(int(seconds)))

    @contextlib.contextmanager
    def event(self, what, name):
        self.tick()
        machine = self.machines[name]
        is_empty = (machine.is_drained or machine.is_drained_by_others) and not machine.jobs
        if self.has_scheduler and what in ("upgrade", "reboot", "undo") and not is_empty:
            self.changes_in_service.append(name)
        yield
        self.log.append(f"{what} {name}")
        self.on_event(self.log[-1])
        if self.log[-1] == self.kill_after:
            self.ticks_left = 0
        self.tick()

    def tick(self, is_act=True):
        if hasattr(self._thread, "pause"):
            self._thread.pause()
        if self.ticks_left == 0:
            raise Killed
        if self.ticks_left and is_act:
            self.ticks_left -= 1

    def fan_out(self, work, items, at_once):
        """One thread for each item, of which only one runs at a time, from one tick to the next."""
        results = {}
        errors = []
        paused = threading.Semaphore(0)
        turns = {index: threading.Semaphore(0) for index in range(len(items))}

        def serve(index, turn):
            def pause():
                paused.release()
                turn.acquire()

            self._thread.pause = pause
            turn.acquire()
            try:
                results[index] = work(items[index])
            except BaseException as error:
                errors.append(error)
            del turns[index]
            paused.release()

        for index, turn in turns.items():
            threading.Thread(target=serve, args=(index, turn), daemon=True).start()
        while turns:
            self._random.choice(list(turns.values())).release()
            paused.acquire()
        if errors:
            raise errors[0]
        return [results[index] for index in range(len(items))]
