"""From the changes that a login went through to the assignment behind each entry."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import replace
from typing import Iterable, Mapping, NamedTuple, Sequence

from gpufix.edits.assignment import spelled_entries
from gpufix.edits.finding import assignments_on_line
from gpufix.model.names import SEPARATORS, VARIABLES, entries_of, split_list
from gpufix.model.view import Origin
from gpufix.onhost.reading import read_text

_ARGUMENT = re.compile(r"\$\{?[0-9@*]|^\$\{?\w+\}?$")


class Place(NamedTuple):
    file: str
    line: int
    caller: Place | None = None  # set inside a function


class Change(NamedTuple):
    place: Place | None
    before: Mapping[str, str]
    after: Mapping[str, str]


def origins_of(
    changes: Iterable[Change], final: Mapping[str, str], names: Sequence[str] = VARIABLES
) -> tuple[Origin, ...]:
    known: dict[str, list[Origin]] = {name: [] for name in names}
    for change in changes:
        for name in names:
            if change.before.get(name) != change.after.get(name):
                known[name] = _after(change, name, known[name])
    origins = []
    for name in names:
        if name in final:
            origins += known[name]
    settled = [_unless_in_a_loop(origin, origins) for origin in origins]
    return tuple(dict.fromkeys(settled))


def origin_of_part(changes: Iterable[Change], name: str, part: str) -> Origin:
    """Where it came into a variable that is known only as a whole. Later lines may have added to that."""
    origin = Origin(name, part)
    for change in changes:
        if part in split_list(name, change.after.get(name, "")) and part not in change.before.get(name, ""):
            origin = _set_at(change.place, name, part)
    return origin


def _after(change: Change, name: str, known: list[Origin]) -> list[Origin]:
    if name not in change.after:
        return []
    entries = entries_of(name, change.after[name])
    kept = [origin for origin in known if origin.entry in entries]
    spelled, keeps_old_value = _spelled(change, name)
    if spelled and keeps_old_value:
        return kept + spelled
    if spelled:
        return spelled
    added = Counter(entries)
    if name in change.before:
        added -= Counter(entries_of(name, change.before[name]))
    return kept + [_set_at(change.place, name, entry) for entry in added]


def _spelled(change: Change, name: str) -> tuple[list[Origin], bool]:
    place = change.place
    if place is None:
        return [], True
    file = os.path.realpath(place.file)
    for found in assignments_on_line(read_text(file), name, file, place.line):
        assignment = found.assignment
        old_value = change.before.get(name, "")
        pairs = spelled_entries(assignment, old_value, change.after[name])
        if pairs is None:
            continue
        if old_value and assignment.keeps_old_value and name not in SEPARATORS:
            break  # It is known only as a whole, and this spells just a part.
        origins = []
        for written, value in pairs:
            entries = entries_of(name, value)
            # A helper's "$1" stands for other entries on other calls.
            if len(entries) > 1 or (place.caller and _ARGUMENT.search(written)):
                origins += [_set_at(place, name, entry) for entry in entries]
            else:
                origins.append(Origin(name, value, file, place.line, assignment.text, found.occurrence, written))
        return origins, assignment.keeps_old_value
    return [], True


def _set_at(place: Place | None, name: str, entry: str) -> Origin:
    if place is None:
        return Origin(name, entry)
    place = place.caller or place
    file = place.file
    if os.path.isabs(file):  # Otherwise it describes a place outside any file.
        file = os.path.realpath(file)
    return Origin(name, entry, file, place.line)


def _unless_in_a_loop(origin: Origin, origins: list[Origin]) -> Origin:
    """One spelling that gave several entries cannot be removed for just one of them."""
    for other in origins:
        if other.entry != origin.entry and replace(other, entry=origin.entry) == origin:
            return Origin(origin.variable, origin.entry, origin.file, origin.line)
    return origin
