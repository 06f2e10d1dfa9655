"""An installed Python distribution."""

import re
from dataclasses import dataclass


def name_in(requirement: str) -> str:
    """The distribution's name, in the one spelling of PEP 503."""
    name = re.split(r"[^\w.-]", requirement)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


@dataclass(frozen=True)
class Distribution:
    """What pip calls a package."""

    name: str  # in lower case, with hyphens
    version: str
    installer: str = "pip"  # or uv, conda
