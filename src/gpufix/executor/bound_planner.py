"""All that the executor knows of the planner."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpufix.model.recipe import Wanted
    from gpufix.model.report import Plan
    from gpufix.model.snapshot import Snapshot


@dataclass(frozen=True)
class Planner:
    """The pure planner, bound to one recipe."""

    recipe: str
    plan: Callable[[Snapshot], Plan]
    wanted: Callable[[Snapshot], Wanted]
    picks_checks: bool  # so the machine must be known before the checks are
    identity: str = ""  # equal where the recipe and the options say the same
