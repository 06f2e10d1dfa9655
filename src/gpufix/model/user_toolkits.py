"""Toolkits in the user's own directory."""

import shlex
from dataclasses import dataclass
from typing import Optional, Tuple

from gpufix.model.machine import Toolkit

# What a recipe's `source` may be. No recipe says "user": the planner does, for whichever of the two fits.
USER_SOURCES = ("pip", "conda", "user")
COMPAT = "compat"  # under a toolkit's root, the driver's libraries for forward compatibility


@dataclass(frozen=True)
class UserToolkits:
    """The toolkits that need no root."""

    directory: str = ""  # holds a toolkit for each release; empty in an older snapshot
    login_file: Optional[str] = None  # read by the subject's login shell, if that speaks sh
    names: Tuple[str, ...] = ()  # of everything in the directory
    installed: Tuple[Toolkit, ...] = ()
    with_compat: Tuple[str, ...] = ()  # the roots of those that bring forward compatibility
    with_compiler: Tuple[str, ...] = ()  # the roots of those that bring a host compiler
    in_wheels: Tuple[Toolkit, ...] = ()  # in the Python environment that was examined
    sourced: str = ""  # the script's text, if the login file reads it

    @property
    def script(self) -> str:
        """It puts one toolkit to use."""
        return f"{self.directory}/env.sh"

    @property
    def login_line(self) -> str:
        script = shlex.quote(self.script)
        return f"if [ -r {script} ]; then . {script}; fi"
