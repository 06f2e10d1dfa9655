"""The planner does no I/O, so this fetches what a plan turns out to need: rehearsals, offers and a simulation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gpufix.distros import find_family
from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.surveys import SharedSurveys
from gpufix.hosts.base import Host
from gpufix.model.installs import ChangePython, PythonQuery
from gpufix.model.packages import Offers
from gpufix.model.rehearsal import Rehearsal
from gpufix.model.report import Plan
from gpufix.model.requests import Rehearse
from gpufix.model.snapshot import Live, Snapshot
from gpufix.model.steps import AddRepository, RefreshIndex, Step, Transaction
from gpufix.model.survey import Survey, Surveyed
from gpufix.model.transactions import Repository

UNRESOLVED = "The packages cannot be chosen yet. `gpufix plan --refresh` chooses them without touching the system."


def with_offers(snapshot: Snapshot, offers: Offers | None) -> Snapshot:
    return replace(snapshot, packages=replace(snapshot.packages, offers=offers))


def with_rehearsals(host: Host, snapshot: Snapshot, planner: Planner, dialogue: Dialogue) -> Snapshot:
    """With the outcome of each start-up edit that the planner would like."""
    return _rehearsed(host, snapshot, planner.plan(snapshot), planner, dialogue)[0]


def _rehearsed(
    host: Host, snapshot: Snapshot, plan: Plan, planner: Planner, dialogue: Dialogue
) -> tuple[Snapshot, Plan]:
    """A refused edit may make a rule drop others or ask for new ones, so the rest is rehearsed again without it."""
    from gpufix.planner.fixes.variables import goals_of

    refused: tuple[Rehearsal, ...] = ()
    while True:
        login = snapshot.login
        known = {rehearsal.goal for rehearsal in refused}
        wanted = dict.fromkeys([*goals_of(plan.steps, login), *plan.to_rehearse])
        goals = tuple(goal for goal in wanted if goal not in known)
        if not goals:
            return snapshot, plan
        dialogue.progress("Rehearsing the edits of start-up files")
        variables = {goal.variable for goal in goals}
        origins = tuple(origin for origin in login.origins if origin.variable in variables)
        answer = host.rehearse(Rehearse(goals, origins))

        outcomes = {rehearsal.goal: rehearsal for rehearsal in answer.rehearsals}
        rehearsals = tuple(outcomes.get(goal, Rehearsal(goal)) for goal in goals)
        if all(rehearsal.rewrites for rehearsal in rehearsals):
            files = answer.files | login.files
            login = replace(login, rehearsals=refused + rehearsals, files=files)
            snapshot = replace(snapshot, login=login)
            return snapshot, planner.plan(snapshot)
        refused += tuple(rehearsal for rehearsal in rehearsals if not rehearsal.rewrites)
        snapshot = replace(snapshot, login=replace(login, rehearsals=refused))
        plan = planner.plan(snapshot)


def plan_live(
    host: Host,
    snapshot: Snapshot,
    planner: Planner,
    dialogue: Dialogue,
    *,
    refresh: bool,
    surveys: SharedSurveys | None = None,
) -> Plan:
    snapshot, plan = _with_python_solutions(host, snapshot, planner, dialogue)
    if not any(isinstance(step.change, RefreshIndex | Transaction) for step in plan.steps):
        return _rehearsed(host, snapshot, plan, planner, dialogue)[1]

    survey = partial((surveys or SharedSurveys()).ask, host, snapshot)
    family = find_family(snapshot)
    needs_lists = any(map(_needs_lists, plan.steps))
    if family and family.removes_without_lists and not needs_lists:
        refresh = False  # A removal works offline, without waiting for the package manager's retries.
    else:
        dialogue.progress("Fetching the package lists" if refresh else "Reading the package lists")
        snapshot, plan = _with_lists(survey, snapshot, planner, refresh)
    # Only now, since the offers decide which toolkit a variable should name.
    snapshot, plan = _rehearsed(host, snapshot, plan, planner, dialogue)
    transaction = _transaction_of(plan)
    if transaction:
        dialogue.progress("Simulating the package transaction")
        repositories = _added_by(plan) if refresh else ()
        preview = survey(Survey(refresh, repositories, transaction)).preview
        live = replace(snapshot.live or Live(), preview=preview)
        plan = planner.plan(replace(snapshot, live=live))
    return noting_the_unresolved(plan)


def _with_python_solutions(
    host: Host, snapshot: Snapshot, planner: Planner, dialogue: Dialogue
) -> tuple[Snapshot, Plan]:
    plan = planner.plan(snapshot)
    needs = [step.change.need for step in plan.steps if isinstance(step.change, ChangePython)]
    if not needs:
        return snapshot, plan
    needs.sort(key=lambda need: need.is_restore)  # A new build may replace the damaged wheel anyway.
    dialogue.progress("Asking the Python environment's installer")
    query = PythonQuery(tuple(needs), snapshot.subject.name, snapshot.login.variables.get("PATH", ""))
    answers = host.survey(Survey(refresh=True, python=query)).python
    snapshot = replace(snapshot, live=replace(snapshot.live or Live(), python=answers))
    return snapshot, planner.plan(snapshot)


def _transaction_of(plan: Plan) -> Transaction | None:
    for step in plan.steps:
        if isinstance(step.change, Transaction):
            return step.change
    return None


def _needs_lists(step: Step) -> bool:
    if isinstance(step.change, Transaction):
        return bool(step.change.install)
    return isinstance(step.change, RefreshIndex | AddRepository)


def _with_lists(
    survey: Callable[[Survey], Surveyed], snapshot: Snapshot, planner: Planner, refresh: bool
) -> tuple[Snapshot, Plan]:
    repositories: tuple[Repository, ...] = ()
    while True:
        offers = survey(Survey(refresh, repositories)).offers
        snapshot = with_offers(snapshot, offers)
        plan = planner.plan(snapshot)
        more = [repository for repository in _added_by(plan) if repository not in repositories]
        if not (refresh and more):
            return snapshot, plan
        repositories += tuple(more)


def noting_the_unresolved(plan: Plan) -> Plan:
    if any(isinstance(step.change, RefreshIndex) for step in plan.steps):
        return replace(plan, notes=(*plan.notes, UNRESOLVED))
    return plan


def _added_by(plan: Plan) -> tuple[Repository, ...]:
    return tuple(step.change.repository for step in plan.steps if isinstance(step.change, AddRepository))
