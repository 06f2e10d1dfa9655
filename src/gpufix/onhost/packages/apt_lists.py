"""apt's lists: where they come from, and what they offer."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import replace
from typing import Sequence

from gpufix.model.errors import HostError
from gpufix.model.packages import APT_LISTS, Offer, branch_in_name
from gpufix.model.transactions import Repository
from gpufix.onhost.packages import apt_files
from gpufix.onhost.packages.apt_database import AptDatabase
from gpufix.onhost.packages.database import without_credentials
from gpufix.onhost.packages.manager import Manager, complaint, offers_from
from gpufix.onhost.process import Finished
from gpufix.onhost.reading import list_folder

NO_CACHE_FILES = ("-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=")
_CACHES = ("pkgcache", "srcpkgcache")
_ROOM_FOR_CACHES = 512 << 20
_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
# There are thousands, and a plan only ever asks for the metapackage that follows the kernel.
_MODULES_OF_ONE_KERNEL = re.compile(r"linux-(modules|objects)-nvidia-.*-\d+\.\d+\.\d+-")
_DRIVER_VERSION = "580.1"  # Lets a name be judged before its version is known.


class AptLists(AptDatabase, Manager):
    _lists = APT_LISTS

    def fetch(self, url: str, most_bytes: int) -> bytes:
        """apt's own downloader knows the site's proxies and logins."""
        import tempfile

        if url.startswith("file:"):
            return super().fetch(url, most_bytes)
        with tempfile.TemporaryDirectory(prefix="gpufix-") as folder:
            done = self.query("/usr/lib/apt/apt-helper", "download-file", url, f"{folder}/file")
            if done.code:
                raise OSError(complaint(done))
            with open(f"{folder}/file", "rb") as file:
                return file.read(most_bytes)

    def cache_in(self, folder: str) -> None:
        space = os.statvfs(folder)
        if space.f_bavail * space.f_frsize < _ROOM_FOR_CACHES:
            return  # apt fails if it cannot write them.
        for cache in _CACHES:
            # apt uses the system's cache while that is current, and otherwise puts a new one in the link's place.
            os.symlink(f"/var/cache/apt/{cache}.bin", f"{folder}/{cache}.bin")
            self.options += ["-o", f"Dir::Cache::{cache}={folder}/{cache}.bin"]

    def _run_apt_cache(self, *arguments: str) -> Finished:
        return self.query("apt-cache", *(self.options or NO_CACHE_FILES), *arguments)

    def _apt_cache(self, *arguments: str) -> str:
        return self._run_apt_cache(*arguments).out

    def _apt_cache_or_raise(self, *arguments: str) -> str:
        """For an answer that would pass for "nothing is on offer" if it were empty."""
        finished = self._run_apt_cache(*arguments)
        if finished.code:
            raise HostError(complaint(finished))
        return finished.out

    def look_from(self, folder: str, repositories: Sequence[Repository]) -> None:
        self._lists = f"{folder}/lists"
        parts = f"{folder}/sources"
        for path in (f"{self._lists}/partial", f"{folder}/cache/archives/partial", parts):
            os.makedirs(path)
        replaced = {os.path.basename(repository.path): repository.content for repository in repositories}
        for name in set(list_folder(apt_files.SOURCE_FOLDER)) - set(replaced):
            os.symlink(f"{apt_files.SOURCE_FOLDER}/{name}", f"{parts}/{name}")
        for name, content in replaced.items():
            with open(f"{parts}/{name}", "w") as file:
                file.write(content)
        # Copies, not links: apt touches the lists that it finds current.
        self.query("cp", "-p", "--reflink=auto", "--", *glob.glob(f"{APT_LISTS}/*_*"), self._lists)
        # The system's hooks would write outside the directory.
        with open(f"{folder}/apt.conf", "w") as file:
            for hook in _HOOKS:
                file.write(f"#clear APT::Update::{hook};\n")
        self.options = ["-c", f"{folder}/apt.conf"]
        settings = [f"State::Lists={self._lists}", f"Cache={folder}/cache", f"Etc::SourceParts={parts}"]
        settings += [f"Cache::{cache}={cache}.bin" for cache in _CACHES]  # A site may have moved them, or have none.
        for setting in settings:
            self.options += ["-o", f"Dir::{setting}"]

    def update(self) -> str | None:
        finished = self.query("apt-get", *self.options, "-o", "APT::Update::Error-Mode=any", "-q", "update")
        if finished.code:
            return complaint(finished)
        return None

    def offers(self, nvidia_urls: Sequence[str]) -> list[Offer] | None:
        if not glob.glob(f"{self._lists}/*_Packages*"):
            return None
        rows = self._relevant_versions()
        urls = {_bare(url) for url in nvidia_urls}
        origins = {origin for _, _, origin in rows}
        nvidia = {origin for origin in origins if _bare(origin.split()[0]) in urls}
        return self._with_policy(offers_from(rows, nvidia))

    def _with_policy(self, offers: Sequence[Offer]) -> list[Offer]:
        from gpufix.onhost.packages import apt_policy

        of_a_branch = {offer.name for offer in offers if branch_in_name(offer.name)}
        transitional = apt_policy.transitional_versions(self._apt_cache, sorted(of_a_branch))
        pins = apt_policy.site_pins(self._apt_cache)
        return [
            replace(
                offer,
                transitional=(offer.name, offer.version) in transitional,
                ruled_out_by=apt_policy.ruled_out_by(pins, offer.name, offer.version),
            )
            for offer in offers
        ]

    def _relevant_versions(self) -> list[tuple[str, str, str]]:
        """Name, version and origin."""
        from gpufix.onhost.packages.apt_policy import versions_on_offer

        kernels = [os.uname().release, *list_folder("/lib/modules")]
        headers = {f"linux-headers-{release}" for release in kernels}
        listed = self._apt_cache_or_raise("pkgnames").split()
        names = [name for name in listed if name in headers or self.is_relevant(name, _DRIVER_VERSION)]
        names = [name for name in names if not _MODULES_OF_ONE_KERNEL.match(name)]
        rows = []
        for name, version, origin in versions_on_offer(self._apt_cache_or_raise, names):
            if name in headers or self.is_relevant(name, version):
                rows.append((name, version, origin))
        return rows


def _bare(url: str) -> str:
    return re.sub("/+", "/", without_credentials(url)).rstrip("/")
