"""How a long operation keeps its caller informed, and asks for consent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpufix.model.report import HostReport, Report


@dataclass(frozen=True)
class Dialogue:
    """Over several hosts, `activity` is called from several threads at once, and `approve` from one at a time."""

    # Whether one host's steps may run. Raising HostError refuses them and fails that host.
    approve: Callable[[HostReport], bool] = lambda proposal: False
    progress: Callable[[str], None] = lambda message: None
    # Whether a rollout may begin. If it is given, `approve` is asked only about steps that it has not seen.
    review: Callable[[Report], bool] | None = None
    # A host's name and what it is doing, or None once it is through.
    activity: Callable[[str, str | None], None] = lambda host, message: None

    def about(self, host: str) -> Dialogue:
        """For one host among many."""
        return replace(self, progress=lambda message: self.activity(host, message))
