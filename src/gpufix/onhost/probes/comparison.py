"""Whether two logins differ only as intended. Only the names of variables come out of here."""

from __future__ import annotations

import re
from collections import Counter
from typing import AbstractSet, Mapping, NamedTuple, Sequence

from gpufix.model.names import GPU_MASK, SEPARATORS, entries_of
from gpufix.model.rehearsal import Goal, Objection


class Seen(NamedTuple):
    environment: Mapping[str, str]
    errors: Sequence[str]


class Harm(NamedTuple):
    objection: Objection
    disturbed: tuple[str, ...] = ()


def differing(first: Seen, second: Seen) -> set[str]:
    names = {*first.environment, *second.environment}
    return {name for name in names if first.environment.get(name) != second.environment.get(name)}


def harm_done(
    goals: Sequence[Goal], before: Seen, after: Seen, inherited: Mapping[str, str], volatile: AbstractSet[str]
) -> Harm | None:
    """`volatile` names the variables that differ from one login to the next anyway."""
    targets = {goal.variable for goal in goals}
    if _errors(after, targets) - _errors(before, targets):
        return Harm("new-error")
    for name in targets:
        if not _is_reached(name, goals, before, after, inherited.get(name)):
            return Harm("wrong-value")
    disturbed = []
    for name in sorted(differing(before, after) - targets - volatile):
        old = before.environment.get(name)
        new = after.environment.get(name)
        if not _follows(old, new, goals):
            disturbed.append(name)
    if disturbed:
        return Harm("other-variables", tuple(disturbed))
    return None


def _errors(login: Seen, targets: AbstractSet[str]) -> Counter[str]:
    """Without what an edit may change in an old message: line numbers, and the values that it is about."""
    values = [login.environment.get(name, "") for name in sorted(targets)]
    paths = [value for value in values if "/" in value]
    messages: Counter[str] = Counter()
    for line in login.errors:
        if line.startswith("+") or not line.strip():
            continue  # `set -x` at work.
        message = line
        for path in paths:
            message = message.replace(path, "")
        message = re.sub(r"\d+", "", message)
        messages[message] += 1
    return messages


def _is_reached(variable: str, goals: Sequence[Goal], before: Seen, after: Seen, inherited: str | None) -> bool:
    replacements = {goal.entry: goal.replacement for goal in goals if goal.variable == variable}
    if None in replacements:  # It was not set yet.
        return after.environment.get(variable) == replacements[None]
    wanted = []
    for entry in _entries(variable, before):
        replacement = replacements.get(entry, entry)
        if replacement is not None:
            wanted.append(replacement)
    found = _entries(variable, after)

    is_search_path = variable in SEPARATORS and variable != GPU_MASK
    if not wanted and not is_search_path:
        # An earlier setting that the bad one overrode, such as the site's GPU mask, is meant to apply again.
        return all(entry and entry not in replacements for entry in found)
    if inherited:
        # So are a container's own directories, which may be where its driver is.
        restored = set(entries_of(variable, inherited)) - {"", *wanted, *replacements}
        found = [entry for entry in found if entry not in restored]
    return _is_the_same_list(wanted, found, goals)


def _entries(variable: str, login: Seen) -> list[str]:
    if variable not in login.environment:
        return []
    return entries_of(variable, login.environment[variable])


def _is_the_same_list(wanted: list[str], found: list[str], goals: Sequence[Goal]) -> bool:
    if not any(wanted):
        return found in ([], [""], wanted)
    if found.count("") > wanted.count(""):
        return False  # An empty entry stands for the current directory.
    wanted = [entry for entry in wanted if entry]
    found = [entry for entry in found if entry]
    if len(wanted) != len(found):
        return False
    return all(_follows(old, new, goals) for old, new in zip(wanted, found))


def _follows(old: str | None, new: str | None, goals: Sequence[Goal]) -> bool:
    """A value that is built from a replaced one, as PATH is from CUDA_HOME, is meant to go along with it."""
    moves = {}
    for goal in goals:
        if goal.entry and goal.replacement:
            moves[goal.entry] = goal.replacement
    if old is None or new is None or not moves:
        return old == new
    longest_first = sorted(moves, key=len, reverse=True)
    any_entry = "|".join(map(re.escape, longest_first))
    pattern = ""
    for part in re.split(f"({any_entry})", old):
        if part in moves:
            pattern += f"(?:{re.escape(part)}|{re.escape(moves[part])})"
        else:
            pattern += re.escape(part)
    return re.fullmatch(pattern, new) is not None
