"""The same assignment without one of its entries, or guarded against an empty old value."""

from __future__ import annotations

from gpufix.edits.assignment import Assignment, Atom, pieces_of, written_as


def without(assignment: Assignment, written: str, replacement: str | None = None) -> Assignment | None:
    """Remove or replace the entry spelled `written`, wherever it stands. None means that nothing is left to assign."""
    if replacement == written:
        return assignment
    while True:
        piece = _piece_spelled(assignment, written)
        if piece is None:
            return assignment
        if not piece:
            return None
        assignment = assignment._replace(atoms=_cut(assignment, piece, replacement))
        if all(atom.kind in ("quote", "separator") for atom in assignment.atoms):
            return None


def _piece_spelled(assignment: Assignment, written: str) -> list[int] | None:
    for piece in pieces_of(assignment):
        if written_as(assignment, piece) == written:
            return piece
    return None


def guarded(assignment: Assignment) -> Assignment:
    """The same word, but where there is no old value it leaves no empty entry and does not trip `set -u`."""
    name = assignment.variable
    atoms = list(assignment.atoms)
    if assignment.appends:
        atoms.insert(0, Atom("old", f"${name}"))
    marks = [index for index, atom in enumerate(atoms) if atom.kind != "quote"]
    # Each pair of neighbours, of which one may be the old value and the other its separator.
    for left, right in zip(marks, marks[1:]):
        kinds = (atoms[left].kind, atoms[right].kind)
        if kinds == ("separator", "old"):
            separator = atoms[left].source
            atoms[right] = Atom(":old", f"${{{name}:+{separator}${name}}}")
            del atoms[left]
        elif kinds == ("old", "separator"):
            separator = atoms[right].source
            atoms[left] = Atom("old:", f"${{{name}:+${name}{separator}}}")
            del atoms[right]
        else:
            continue
        return Assignment(name, False, _without_empty_quotes(atoms))
    return assignment


def _cut(assignment: Assignment, piece: list[int], replacement: str | None) -> tuple[Atom, ...]:
    atoms = dict(enumerate(assignment.atoms))
    for index in piece:
        del atoms[index]

    if replacement is None:
        _close_gap(atoms, piece, assignment.variable)
    else:
        atoms[piece[0]] = Atom("text", replacement, replacement)
    return _without_empty_quotes([atoms[index] for index in sorted(atoms)])


def _close_gap(atoms: dict[int, Atom], gap: list[int], variable: str) -> None:
    """One separator goes too: an empty entry would put the current directory on the search path."""
    marks = [index for index, atom in atoms.items() if atom.kind != "quote"]
    following = [index for index in marks if index > gap[-1]]
    preceding = [index for index in marks if index < gap[0]]
    neighbours = following[:1] + preceding[-1:]

    for index in neighbours:
        if atoms[index].kind == "separator":
            del atoms[index]
            return
    if neighbours:  # The separator is inside a reference to the old value.
        atoms[neighbours[0]] = Atom("old", f"${{{variable}:-}}")


def _without_empty_quotes(atoms: list[Atom]) -> tuple[Atom, ...]:
    kept: list[Atom] = []
    quoted = False
    for atom in atoms:
        if atom.kind == "quote":
            quoted = not quoted
            if not quoted and kept[-1].kind == "quote":
                kept.pop()
                continue
        kept.append(atom)
    return tuple(kept)
