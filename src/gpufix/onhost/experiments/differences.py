"""How a setting differs from a clean one, and the settings in between."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping, NamedTuple

from gpufix.model.names import GPU_MASK, VARIABLES, separator_of, split_list
from gpufix.onhost.experiments.directories import CACHES, USER_PACKAGES, in_use
from gpufix.onhost.experiments.limits import eased
from gpufix.onhost.experiments.setting import Setting
from gpufix.onhost.experiments.shared_memory import SHM, size_if_small
from gpufix.onhost.probes.login import CLEAN_PATH
from gpufix.onhost.process import run

_ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")
# Who the user is, which Python they chose and which GPUs are theirs: without these it would be another experiment.
_KEPT = ("HOME", "USER", "LOGNAME", "SHELL", "PWD", "SHLVL", GPU_MASK, *_ACTIVE_ENVIRONMENTS)
_MOST_GROUPS = 12
_MOST_GROUPS_OF_ENTRIES = 8
_SHORTEST_WORD = 3


class Difference(NamedTuple):
    name: str  # of a variable or a limit, or the path of a directory
    entry: str | None = None  # of a list; None for the whole


class Differences:
    def __init__(self, actual: Setting, inherited: Mapping[str, str]) -> None:
        self.actual = actual
        self.eased = eased(actual.limits)
        self.small_shm = size_if_small()
        self._caches = in_use(CACHES, actual.environment)
        self._user_packages = in_use(USER_PACKAGES, actual.environment)
        self.directories = {**self._caches, **self._user_packages}
        self._clean = {**inherited, "PATH": _clean_path(actual.environment, inherited)}

        # Variables come first: where one fails only together with a limit, it is the variable that can be changed.
        self.own: list[Difference] = []
        self._handed_down: list[Difference] = []
        for name, value in sorted(actual.environment.items()):
            if name in _KEPT:
                continue
            if value != self._clean.get(name):
                self.own.append(Difference(name))
            elif name not in VARIABLES:
                self._handed_down.append(Difference(name))
                del self._clean[name]
        self.own += map(Difference, self.eased)
        self.can_enlarge_shm = self.small_shm is not None and _can_enlarge_shm()
        if self.can_enlarge_shm:
            self.own.append(Difference(SHM))

    def is_limit(self, name: str) -> bool:
        return name == SHM or name in self.actual.limits

    def is_variable(self, name: str) -> bool:
        return name in self.actual.environment

    def spoken_of(self, said: str) -> list[Difference]:
        """The variables whose value, or whose name's first word, such as NCCL, an error has."""
        variables = [each for each in self.own if self.is_variable(each.name)]
        return [each for each in variables if _speaks_of(said, each.name, self.actual.environment[each.name])]

    def controls(self, is_program: bool, may_need_variables: bool) -> Iterator[list[Difference]]:
        """What to take away in search of a setting that passes, the likeliest first."""
        yield self.own
        # The search paths may be what leads to the driver, or to the program's own parts.
        yield [each for each in self.own if each.name not in VARIABLES]
        everything = self.own + self._handed_down
        yield everything
        if is_program and may_need_variables:
            limits = [each for each in everything if self.is_limit(each.name)]
            variables = [each for each in everything if each not in limits]
            yield limits
            # Related names sort together, and dealing them out parts a needed one from its guilty neighbour.
            for first in range(_MOST_GROUPS):
                yield variables[first::_MOST_GROUPS]
            # One entry of a search path can be needed, and another guilty.
            entries = [entry for variable in self.own for entry in self.entries_of(variable.name)]
            for first in range(_MOST_GROUPS_OF_ENTRIES):
                yield entries[first::_MOST_GROUPS_OF_ENTRIES]
        if is_program:  # These come last, since a bad variable can be what spoils a cache.
            yield list(map(Difference, self._caches))
            yield list(map(Difference, self._user_packages))

    def entries_of(self, name: str) -> list[Difference]:
        """Those that a clean setting lacks, if the variable is a list."""
        if not self.is_variable(name):
            return []
        entries = split_list(name, self.actual.environment[name])
        if len(entries) < 2:
            return []
        clean = split_list(name, self._clean.get(name, ""))
        return [Difference(name, entry) for entry in dict.fromkeys(entries) if entry and entry not in clean]

    def without(self, differences: Iterable[Difference]) -> Setting:
        environment = dict(self.actual.environment)
        limits = dict(self.actual.limits)
        has_larger_shm = False
        emptied = []
        for name, entry in differences:
            if name == SHM:
                has_larger_shm = True
            elif name in self.directories:
                emptied.append(self.directories[name])
            elif name in self.eased:
                limits[name] = self.eased[name]
            elif entry is not None:
                self._remove_entry(environment, name, entry)
            elif name in self._clean:
                environment[name] = self._clean[name]
            else:
                del environment[name]
        return Setting(environment, limits, has_larger_shm, tuple(emptied), self.actual.umask)

    def _remove_entry(self, environment: dict[str, str], name: str, entry: str) -> None:
        separator = separator_of(name, self.actual.environment[name])
        kept = [each for each in split_list(name, environment.pop(name, ""), separator) if each != entry]
        if any(kept):
            environment[name] = separator[0].join(kept)


def _speaks_of(said: str, name: str, value: str) -> bool:
    first_word = name.partition("_")[0]
    words = [word for word in (value, first_word) if len(word) >= _SHORTEST_WORD]
    return any(re.search(rf"(?<!\w){re.escape(word)}", said, re.IGNORECASE) for word in words)


def _clean_path(environment: Mapping[str, str], inherited: Mapping[str, str]) -> str:
    on_path = environment.get("PATH", "").split(":")
    active = [f"{environment[name]}/bin" for name in _ACTIVE_ENVIRONMENTS if name in environment]
    kept = [entry for entry in on_path if entry in active]
    return ":".join([*kept, inherited.get("PATH", CLEAN_PATH)])


def _can_enlarge_shm() -> bool:
    trial = Setting({}, {}, has_larger_shm=True)
    return run(["true"], prepare=trial.enter).code == 0
