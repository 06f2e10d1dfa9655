"""How dnf 4 and 5 are started: with which repositories, and past which of their filters."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Iterable, Sequence

from gpufix.edits.upgrade_limit import limit_in, patterns_for
from gpufix.model.packages import Source
from gpufix.model.transactions import Repository
from gpufix.onhost.packages import dnf_files
from gpufix.onhost.packages.manager import Manager, complaint
from gpufix.onhost.process import Finished, find_tool
from gpufix.onhost.reading import read_text

_ARCHITECTURES = f"--arch={os.uname().machine},noarch"
_SETTINGS = ("--setopt=install_weak_deps=False", "--setopt=clean_requirements_on_remove=False")


class DnfCommand(Manager):
    _is_fresh = False
    _private_directory: str | None = None

    @cached_property
    def _is_dnf_5(self) -> bool:
        return os.path.basename(os.path.realpath(find_tool("dnf") or "dnf")) == "dnf5"

    def _settings(self) -> list[str]:
        settings = [*self.options, *_SETTINGS]
        if not self._is_dnf_5:
            settings.append("--setopt=exit_on_lock=False")
        limit = self.upgrade_limit()
        if limit:
            ours = patterns_for(limit)
            of_the_site = [pattern for pattern in dnf_files.excludes() if pattern not in ours]
            # The limit must not hide what a new recipe asks for. An empty first item clears the list.
            settings.append(f"--setopt=excludepkgs=,{','.join(of_the_site)}")
        return settings

    def _past_streams(self) -> list[str]:
        """NVIDIA's driver packages are modular on RHEL 8 and 9, and exact versions take the place of a stream.

        The planner keeps to one that the site has enabled. Other repositories' streams stay as they are.
        """
        repositories = [source.suite for source in self.sources() if source.is_nvidia] or self._copies_of_nvidias
        return [f"--setopt={repository}.module_hotfixes=True" for repository in repositories]

    @cached_property
    def _copies_of_nvidias(self) -> list[str]:
        question = ["repoquery", "--available", "--disable-modular-filtering", "--qf", "%{repoid}\n"]
        found = self.query("dnf", *self._settings(), *self._cache(), "-q", *question, "cuda-drivers", "nvidia-open")
        return sorted(set(found.out.split()))

    def _cache(self) -> list[str]:
        return [] if self._is_fresh else ["--cacheonly"]

    def _past_holds(self) -> list[str]:
        if not self._is_dnf_5:
            return ["--disableplugin=versionlock"]
        if dnf_files.locked_names(is_dnf_5=True):
            # Its locks are built in, and go only together with every exclusion.
            return ["--setopt=disable_excludes=*"]
        return []

    def _change(self, *arguments: str) -> None:
        self.change("dnf", *self._settings(), *self._past_streams(), *arguments)

    def _ask(self, *arguments: str) -> Finished:
        """Without fetching lists."""
        return self.query("dnf", *self._settings(), *self._past_streams(), *self._cache(), *arguments)

    def _list(self, which: str, form: str, packages: Iterable[str] = ()) -> Finished:
        """Holds hide nothing from this, and the site's exclusions do."""
        options = [] if self._is_dnf_5 else self._past_holds()
        return self._ask(*options, "-q", "repoquery", which, _ARCHITECTURES, "--qf", form, *packages)

    def _names(self, which: str, packages: Iterable[str] = ()) -> list[str]:
        return self._list(which, "%{name}\n", packages).out.split()

    def sources(self) -> list[Source]:
        if self._private_directory:
            return dnf_files.sources([self._private_directory], self._is_dnf_5)
        return dnf_files.sources(dnf_files.repository_directories(self._is_dnf_5), self._is_dnf_5)

    def upgrade_limit(self) -> str | None:
        return limit_in(dnf_files.excludes())

    def look_from(self, folder: str, repositories: Sequence[Repository]) -> None:
        files = {}
        for directory in dnf_files.repository_directories(self._is_dnf_5):
            for path in dnf_files.repository_files(directory):
                files[path] = read_text(path)
        for repository in repositories:
            files[repository.path] = repository.content

        self._private_directory = f"{folder}/repos"
        os.makedirs(self._private_directory)
        for number, (path, content) in enumerate(files.items()):
            # Two directories can have a file of one name.
            copy = f"{self._private_directory}/{os.path.splitext(os.path.basename(path))[0]}.{number}.repo"
            with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(os.fsencode(content))
        self.options = [
            f"--setopt=reposdir={self._private_directory}",
            f"--setopt=cachedir={folder}/cache",
            f"--setopt=logdir={folder}",
        ]
        if self._is_dnf_5:
            self.options.append(f"--setopt=system_cachedir={folder}/cache")
        else:
            self.options.append("--disableplugin=generate_completion_cache")

    def update(self) -> str | None:
        self._is_fresh = True
        finished = self.query("dnf", *self._settings(), "-y", "--refresh", "makecache")
        if finished.code:
            return complaint(finished)
        return None
