"""`old -> new`, for a progress line."""

import re
from collections.abc import Sequence

from gpufix.components import VERSIONED
from gpufix.components.kind import Versioned
from gpufix.model.journal import Installed, RunSummary
from gpufix.model.names import version_key
from gpufix.model.packages import component_of, upstream
from gpufix.model.steps import Step
from gpufix.model.transactions import PackageChange

_Package = tuple[str, str]  # its name and version


def moves_in(steps: Sequence[Step]) -> str:
    changes: list[PackageChange] = []
    for step in steps:
        if step.preview and not step.deferred:
            changes += step.preview.changes
    old = [(change.name, change.old) for change in changes if change.old]
    new = [(change.name, change.new) for change in changes if change.new]
    return _moves(old, new)


def moves_back(run: RunSummary) -> str:
    added: list[_Package] = []
    replaced: list[_Package] = []
    for part in run.parts:
        for entry in part.in_force:
            if isinstance(entry.effect, Installed):
                added += [(want.name, want.version) for want in entry.effect.added if want.version]
                replaced += [(saved.name, saved.version) for saved in entry.effect.replaced]
    return _moves(added, replaced)


def _moves(going: Sequence[_Package], coming: Sequence[_Package]) -> str:
    moves = []
    for component in VERSIONED.values():
        old = _release(component, going)
        new = _release(component, coming)
        if old == new:
            continue
        if old and new:
            moves.append(f"{component.title} {old} -> {new}")
        elif new:
            moves.append(f"adding {component.title} {new}")
        else:
            moves.append(f"removing {component.title} {old}")
    return ", ".join(moves)


def _release(component: Versioned, packages: Sequence[_Package]) -> str | None:
    """A toolkit's libraries have numbers of their own, so only its lead packages count."""
    releases = []
    for name, version in packages:
        if component_of(name, version) == component.name and re.fullmatch(component.lead, name):
            releases.append(upstream(version))
    return max(releases, key=version_key, default=None)
