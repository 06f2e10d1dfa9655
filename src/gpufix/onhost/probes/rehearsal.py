"""Tries edits of start-up files in trial logins, and finds the smallest that changes only what it is meant to."""

from __future__ import annotations

import os
import shlex
from functools import partial
from typing import Callable, Iterator, Mapping, Sequence

from gpufix.edits.repairs import Edit, edited_texts, edits_in_place, overriding_line, plain_edit
from gpufix.edits.startup import EditError
from gpufix.model.rehearsal import Goal, Rehearsal, Rewrite
from gpufix.model.requests import Rehearse, Rehearsed
from gpufix.model.view import Origin
from gpufix.onhost.accounts import Account, account_of, become
from gpufix.onhost.probes.comparison import Harm, Seen, differing, harm_done
from gpufix.onhost.probes.files import probe_files
from gpufix.onhost.probes.login import rehearse_login
from gpufix.onhost.probes.login_start import activation_of, login_variables
from gpufix.onhost.probes.per_user import depends_on_the_user
from gpufix.onhost.reading import read_text

# For each shell, its file for interactive shells, and its login files in the order in which it looks for one.
_OWN_FILES = {
    "bash": (".bashrc", (".bash_profile", ".bash_login", ".profile")),
    "zsh": (".zshrc", (".zlogin", ".zprofile")),
    **dict.fromkeys(("sh", "dash", "ash", "ksh"), (".profile", (".profile",))),
}


def rehearse(request: Rehearse) -> Rehearsed:
    subject = account_of(request.login.user or os.geteuid())
    inherited = login_variables(request.login)
    become(subject)
    activation = activation_of(request.login, subject)

    def log_in(texts: Mapping[str, str]) -> Seen | None:
        login = rehearse_login(subject, inherited, activation, _with_new_profiles(texts))
        if login.trouble or login.unread:
            return None
        return Seen(login.environment, login.errors)

    before = log_in({})
    if before is None:
        return Rehearsed(tuple(Rehearsal(goal, objection="not-rehearsed") for goal in request.goals))
    trials = _Trials(log_in, before, inherited)
    rehearsals = _Search(subject, request.origins, trials).run(request.goals)
    changed = {rewrite.file for rewrite in _rewrites_of(rehearsals)}
    return Rehearsed(rehearsals, probe_files(changed, subject))


def _rewrites_of(rehearsals: Sequence[Rehearsal]) -> list[Rewrite]:
    return [rewrite for rehearsal in rehearsals for rewrite in rehearsal.rewrites]


def _with_new_profiles(texts: Mapping[str, str]) -> Mapping[str, str]:
    """No glob finds a file of /etc/profile.d that is yet to be made, so for the trial /etc/profile names it."""
    new_files = []
    for path in texts:
        if os.path.dirname(path) == "/etc/profile.d" and not os.path.exists(path):
            new_files.append(path)
    if not new_files:
        return texts
    profile = os.path.realpath("/etc/profile")
    text = texts.get(profile, read_text(profile))
    for path in new_files:
        text += f"\n. {shlex.quote(path)}"
    return {**texts, profile: text}


class _Trials:
    """Holds logins with edits against the one without."""

    def __init__(
        self, log_in: Callable[[Mapping[str, str]], Seen | None], before: Seen, inherited: Mapping[str, str]
    ) -> None:
        self.before = before
        self._log_in = log_in
        self._inherited = inherited
        self._volatile: set[str] = set()
        self._outcomes: dict[object, Seen | None] = {}

    def harm(self, goals: Sequence[Goal], edit: Edit) -> Harm | None:
        try:
            texts = edited_texts(edit, read_text)
        except EditError:
            return Harm("not-rehearsed")  # The file has changed since the probe.
        key = tuple(sorted(texts.items()))
        if key not in self._outcomes:
            self._outcomes[key] = self._log_in(texts)
        after = self._outcomes[key]
        if after is None:
            return Harm("not-rehearsed")
        judge = partial(harm_done, goals, self.before, after, self._inherited)
        harm = judge(self._volatile)
        if harm is None or not harm.disturbed:
            return harm
        # An agent's socket or the time of day differs in any two logins. One more without the edit shows which do.
        self._volatile |= differing(self.before, self._log_in({}) or self.before)
        return judge(self._volatile)


class _Search:
    def __init__(self, subject: Account, origins: Sequence[Origin], trials: _Trials) -> None:
        self._subject = subject
        self._origins = origins
        self._trials = trials
        self._files = probe_files({origin.file for origin in origins if origin.file}, subject)

    def run(self, goals: Sequence[Goal]) -> tuple[Rehearsal, ...]:
        if not self._is_per_user(goals):
            harm = self._trials.harm(goals, self._plain(goals))
            if harm is None:
                return tuple(self._as_plain(goals))
        # One variable at a time, each on top of the edits that have passed, since they will all be made together.
        rehearsals: list[Rehearsal] = []
        for variable in _variables_in_order(goals):
            passed = [rehearsal for rehearsal in rehearsals if rehearsal.rewrites]
            own_goals = [goal for goal in goals if goal.variable == variable]
            rehearsals += self._settle(own_goals, passed)
        return tuple(rehearsals)

    def _settle(self, goals: list[Goal], passed: list[Rehearsal]) -> list[Rehearsal]:
        earlier_goals = [rehearsal.goal for rehearsal in passed]
        earlier_rewrites = _rewrites_of(passed)

        def harm_of(edit: Edit) -> Harm | None:
            return self._trials.harm(earlier_goals + goals, [*earlier_rewrites, *edit])

        if self._is_per_user(goals):
            harm = Harm("per-user")
            alternatives = list(self._in_own_files(goals))
        else:
            plain_harm = harm_of(self._plain(goals))
            if plain_harm is None:
                return self._as_plain(goals)
            harm = plain_harm
            alternatives = self._alternatives(goals)

        rewrites: tuple[Rewrite, ...] = ()
        for edit in alternatives:
            if harm_of(edit) is None:
                rewrites = tuple(dict.fromkeys(edit))
                break
        return [Rehearsal(goal, rewrites, harm.objection, harm.disturbed) for goal in goals]

    def _alternatives(self, goals: Sequence[Goal]) -> list[Edit]:
        """To a plain edit that does harm, the smallest first."""
        edits = list(edits_in_place(self._plain(goals), self._later(goals), read_text))
        # Root's login stands for the machine, so a line of root's own must not hide what the others still have.
        if self._subject.uid != 0 or self._is_own_fault(goals):
            edits += self._in_own_files(goals)
        return edits

    def _as_plain(self, goals: Sequence[Goal]) -> list[Rehearsal]:
        return [Rehearsal(goal, tuple(self._plain([goal]))) for goal in goals]

    def _plain(self, goals: Sequence[Goal]) -> list[Rewrite]:
        return [rewrite for goal in goals for rewrite in plain_edit(goal, self._origins)]

    def _sources(self, goals: Sequence[Goal]) -> list[Origin]:
        entries = {(goal.variable, goal.entry) for goal in goals}
        return [origin for origin in self._origins if (origin.variable, origin.entry) in entries]

    def _is_personal(self, origin: Origin) -> bool:
        return origin.file is not None and self._files[origin.file].is_personal

    def _is_own_fault(self, goals: Sequence[Goal]) -> bool:
        return all(map(self._is_personal, self._sources(goals)))

    def _is_per_user(self, goals: Sequence[Goal]) -> bool:
        shared = [origin for origin in self._sources(goals) if not self._is_personal(origin)]
        return any(map(depends_on_the_user, shared))

    def _later(self, goals: Sequence[Goal]) -> list[Origin]:
        """The editable assignments from the first bad one on. For a fault in a personal file, only personal ones."""
        sources = self._sources(goals)
        if not sources:
            return []
        first = sources[0]
        is_own_fault = self._is_own_fault(goals)
        editable = []
        for origin in self._origins[self._origins.index(first) :]:
            if origin.variable != first.variable or not origin.file:
                continue
            if self._files[origin.file].obstacle:
                continue
            if self._is_personal(origin) or not is_own_fault:
                editable.append(origin)
        return editable

    def _in_own_files(self, goals: Sequence[Goal]) -> Iterator[Edit]:
        """A line that overrides the bad one for this user alone, at the end of each file that may be read last."""
        value = self._trials.before.environment.get(goals[0].variable)
        shell = os.path.basename(self._subject.shell)
        if value is None or shell not in _OWN_FILES:
            return
        line = overriding_line(goals, value)
        if line is None:
            return
        files = dict.fromkeys(map(os.path.realpath, self._own_files(goals, shell)))
        for file, facts in probe_files(files, self._subject).items():
            if facts.is_personal and not facts.obstacle:
                yield [Rewrite(file, None, replacement=line)]

    def _own_files(self, goals: Sequence[Goal], shell: str) -> list[str]:
        home = self._subject.home
        rc_name, login_names = _OWN_FILES[shell]
        rc_file = os.path.join(home, rc_name)
        login_files = [os.path.join(home, name) for name in login_names]
        login_file = next(filter(os.path.exists, login_files), login_files[-1])

        sources = self._sources(goals)
        at_fault = [origin.file for origin in sources if origin.file and self._is_personal(origin)]
        # Every new terminal reads the rc files again, and no login file.
        if any(origin.file and origin.file.endswith("rc") for origin in sources):
            return [*at_fault, rc_file, login_file]
        return [*at_fault, login_file, rc_file]


def _variables_in_order(goals: Sequence[Goal]) -> list[str]:
    """A preload goes first: the loader may find it only through a directory that is about to leave the library path."""
    variables = {goal.variable for goal in goals}
    return sorted(variables, key=lambda name: (name != "LD_PRELOAD", name))
