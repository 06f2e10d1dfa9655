"""One shell word of the form VARIABLE=value, and which entries it spells out."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from gpufix.model.names import SEPARATORS

_NAME = re.compile(r"(\w+)(\+?)=")
_PARAMETER = re.compile(r"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-])")
_CLOSERS = {"${": "}", "$(": ")", "`": "`"}
_ENDS_WORD = re.compile(r"[ \t\r\n;&|<>()]")
_ENDS_LINE = re.compile(r"[ \t]{0,200}(?:[\r\n#]|\Z)")
_LONGEST_WORD = 4096
# These keep the match against the value from running away.
_MOST_WILDCARDS = 8
_MOST_IN_AN_ENTRY = 3
_MOST_SPANNING = 3

# The last three refer to the variable's old value: alone, or with a separator that is there only if the value is.
AtomKind = Literal["quote", "separator", "text", "expansion", "old", ":old", "old:"]
_OLD_VALUE = ("old", ":old", "old:")


class Atom(NamedTuple):
    kind: AtomKind
    source: str
    value: str = ""


class Assignment(NamedTuple):
    variable: str
    appends: bool
    atoms: tuple[Atom, ...]

    @property
    def text(self) -> str:
        value = "".join(atom.source for atom in self.atoms)
        if self.appends:
            return f"{self.variable}+={value}"
        return f"{self.variable}={value}"

    @property
    def keeps_old_value(self) -> bool:
        return self.appends or any(atom.kind in _OLD_VALUE for atom in self.atoms)


def parse(text: str, start: int = 0, *, expands: bool = True) -> Assignment | None:
    """Read the assignment at `start`. In /etc/environment nothing expands, and a value may hold bare spaces."""
    text = text[start : start + _LONGEST_WORD]
    head = _NAME.match(text)
    if not head:
        return None

    variable = head.group(1)
    position = head.end()
    quote = ""  # the one that is open
    atoms: list[Atom] = []
    end = _ENDS_WORD if expands else _ENDS_LINE
    while position < len(text) and (quote or not end.match(text, position)):
        atom = _next_atom(text, position, variable, quote, expands)
        if atom is None:
            return None
        if atom.kind == "quote" and quote:
            quote = ""
        elif atom.kind == "quote":
            quote = atom.source
        atoms.append(atom)
        position += len(atom.source)

    if quote or position >= _LONGEST_WORD:
        return None
    appends = bool(head.group(2))
    return Assignment(variable, appends, tuple(atoms))


def _next_atom(text: str, position: int, variable: str, quote: str, expands: bool) -> Atom | None:
    character = text[position]
    if character == quote or (not quote and character in "'\""):
        return Atom("quote", character)
    if character in SEPARATORS.get(variable, ""):
        return Atom("separator", character, character)
    if quote == "'" or not expands:
        return Atom("text", character, character)
    if character == "\\":
        return _escape(text[position : position + 2], quote)
    if character == "~" and not quote and text[position - 1] in "=:":
        return Atom("expansion", character)
    if character in "$`":
        source = _expansion(text, position)
        if source is None:
            return None
        if source != "$":
            return Atom(_expansion_kind(source, variable), source)
    return Atom("text", character, character)


def _escape(source: str, quote: str) -> Atom:
    """A backslash and what follows it. Within double quotes, most keep their backslash."""
    escaped = source[1:]
    if escaped == "\n":
        return Atom("text", source)
    if not quote or escaped in '$`"\\':
        return Atom("text", source, escaped)
    return Atom("text", source, source)


def _expansion(text: str, start: int) -> str | None:
    for opener in _CLOSERS:
        if text.startswith(opener, start):
            return _up_to_its_closer(text, start, opener)

    parameter = _PARAMETER.match(text, start)
    if parameter:
        return parameter.group()
    return "$"


def _up_to_its_closer(text: str, start: int, opener: str) -> str | None:
    depth = 1
    for position in range(start + len(opener), len(text)):
        character = text[position]
        if character == _CLOSERS[opener]:
            depth -= 1
        elif character == opener[-1]:
            depth += 1
        if depth == 0:
            return text[start : position + 1]
    return None


def _expansion_kind(source: str, variable: str) -> AtomKind:
    old = rf"(?:\${variable}|\${{{variable}(?::?-)?}})"
    bare = source.replace('"', "")
    if re.fullmatch(old, bare):
        return "old"
    if re.fullmatch(rf"\${{{variable}:\+[:, ]{old}}}", bare):
        return ":old"
    if re.fullmatch(rf"\${{{variable}:\+{old}[:, ]}}", bare):
        return "old:"
    return "expansion"


def pieces_of(assignment: Assignment) -> list[list[int]]:
    """The atoms of each entry, by index."""
    pieces: list[list[int]] = [[]]
    for index, atom in enumerate(assignment.atoms):
        if atom.kind in ("separator", ":old", "old:"):
            pieces.append([])
        elif atom.kind != "quote":
            pieces[-1].append(index)
    return pieces


def written_as(assignment: Assignment, piece: list[int]) -> str:
    return "".join(assignment.atoms[index].source for index in piece)


def _kinds(assignment: Assignment, piece: list[int]) -> list[AtomKind]:
    return [assignment.atoms[index].kind for index in piece]


def spelled_entries(assignment: Assignment, before: str, after: str) -> list[tuple[str, str]] | None:
    """Pair each entry as it is written with what it became, or None if this word cannot have produced `after`."""
    start = ""
    if assignment.appends:
        start = re.escape(before)

    for wildcard in _wildcards(assignment):
        groups = "".join(f"({_pattern(atom, before, wildcard)})" for atom in assignment.atoms)
        # A shell takes the CR of a CRLF line as part of the value.
        match = re.fullmatch(f"{start}{groups}(\r?)", after, re.DOTALL)
        if match:
            return _pair(assignment, match.groups())
    return None


def _wildcards(assignment: Assignment) -> list[str]:
    """The patterns for what an expansion became, in the order in which to try them."""
    by_entry = [_kinds(assignment, piece).count("expansion") for piece in pieces_of(assignment)]
    total = sum(by_entry)
    if total > _MOST_WILDCARDS or max(by_entry) > _MOST_IN_AN_ENTRY:
        return []

    separators = SEPARATORS.get(assignment.variable)
    if not separators:
        return [".*"]
    within_entry = f"[^{separators}]*"
    if total > _MOST_SPANNING:
        return [within_entry]
    # An expansion can hold several entries, but that reading is tried last.
    return [within_entry, ".*"]


def _pattern(atom: Atom, before: str, wildcard: str) -> str:
    if atom.kind == "expansion":
        return wildcard
    if atom.kind not in _OLD_VALUE:
        return re.escape(atom.value)
    if not before:
        return ""

    old = re.escape(before)
    if atom.kind == ":old":
        return f".{old}"
    if atom.kind == "old:":
        return f"{old}."
    return old


def _pair(assignment: Assignment, values: tuple[str, ...]) -> list[tuple[str, str]]:
    """`values` has what each atom became, and then the line's CR, if any."""
    pieces = pieces_of(assignment)
    pairs = []
    for piece in pieces:
        if "old" in _kinds(assignment, piece):
            continue
        if not piece and len(pieces) > 1:
            continue
        value = "".join(values[index] for index in piece)
        if piece is pieces[-1]:
            value += values[-1]
        pairs.append((written_as(assignment, piece), value))
    return pairs
