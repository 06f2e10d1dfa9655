"""A saved plan: which steps were approved on which host. It names steps, and holds nothing that is ever executed."""

from dataclasses import dataclass, field
from typing import Optional, Tuple

from gpufix.model.recipe import Options
from gpufix.model.steps import StepKind
from gpufix.model.transactions import Want

PLAN_FORMAT = 1


@dataclass(frozen=True)
class ApprovedStep:
    id: str
    kind: StepKind
    summary: str
    removals: Optional[Tuple[str, ...]] = None  # of a package step that was simulated
    deferred: bool = False  # it may follow the install, and need not


@dataclass(frozen=True)
class Approval:
    name: str  # the host's
    user: Optional[str] = None
    steps: Tuple[ApprovedStep, ...] = ()
    versions: Tuple[Want, ...] = ()  # so that a release published since the review does not take their place


@dataclass(frozen=True)
class Scope:
    """What the command line said when the plan was made."""

    recipe: Optional[str] = None
    inventory: Optional[str] = None
    targets: Tuple[str, ...] = ()
    user: Optional[str] = None
    options: Options = field(default_factory=Options)
    kind: Optional[str] = None  # from --kind


@dataclass(frozen=True)
class SavedPlan:
    scope: Scope
    hosts: Tuple[Approval, ...]
