"""What a controller asks of a target's package manager or Python installer, and the answer."""

from dataclasses import dataclass, field
from typing import ClassVar, Dict, Optional, Tuple

from gpufix.model.installs import PythonQuery, Resolved
from gpufix.model.packages import Offers
from gpufix.model.steps import Transaction
from gpufix.model.transactions import Preview, Repository


@dataclass(frozen=True)
class Survey:
    """Ask the package manager what it offers or, given a transaction, what it would do. Changes nothing."""

    KIND: ClassVar[str] = "survey"
    refresh: bool = False  # from fresh lists, fetched into a private directory
    repositories: Tuple[Repository, ...] = ()  # as if these were configured; needs `refresh`
    transaction: Optional[Transaction] = None
    proxies: Dict[str, str] = field(default_factory=dict)
    python: Optional[PythonQuery] = None  # ask the installer of a Python environment instead


@dataclass(frozen=True)
class Surveyed:
    offers: Optional[Offers] = None
    preview: Optional[Preview] = None
    python: Tuple[Resolved, ...] = ()
    package_digest: Optional[str] = None  # as in Live, taken after the answer was; None after a refresh
