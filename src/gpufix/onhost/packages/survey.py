"""What the repositories offer, and what a transaction would do, without touching the system."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from typing import Sequence

from gpufix.model.errors import HostError
from gpufix.model.packages import SITE, Offers
from gpufix.model.steps import Transaction
from gpufix.model.survey import Survey, Surveyed
from gpufix.model.transactions import Preview, Repository
from gpufix.onhost.packages import manager_for
from gpufix.onhost.packages.keys import verified_key
from gpufix.onhost.packages.manager import Manager
from gpufix.onhost.probes.platform import probe_platform
from gpufix.onhost.reading import first_match


def survey(request: Survey) -> Surveyed:
    manager = manager_for(probe_platform(), request.proxies)
    if manager is None:
        return Surveyed()
    answer = _ask(manager, request)
    if request.refresh:
        return answer
    return replace(answer, package_digest=manager.digest())


def _ask(manager: Manager, request: Survey) -> Surveyed:
    previewed = tuple(repository.id for repository in request.repositories)
    with tempfile.TemporaryDirectory(prefix="gpufix-") as folder:
        os.chmod(folder, 0o755)  # apt downloads as another user.
        try:
            error = None
            if request.refresh:
                error = _refresh(manager, folder, request.repositories)
            else:
                manager.cache_in(folder)
            if request.transaction:
                return Surveyed(preview=preview_of(manager, request.transaction))
            found = manager.offers(_nvidia_urls(manager, request.repositories))
        except HostError as failure:
            return Surveyed(Offers((), True, previewed, str(failure)))
    offers = sorted(set(found or ()), key=lambda offer: (offer.name, offer.version, offer.source))
    has_index = found is not None or request.refresh
    return Surveyed(Offers(tuple(offers), has_index, previewed, error))


def _nvidia_urls(manager: Manager, added: Sequence[Repository]) -> list[str]:
    urls = [source.url for source in manager.sources() if source.is_nvidia]
    for repository in added:
        url = first_match(r"^URIs: (\S+)", repository.content)
        if url and repository.key:
            urls.append(url)
    return urls


def _refresh(manager: Manager, folder: str, repositories: Sequence[Repository]) -> str | None:
    private = []
    for repository in repositories:
        content = repository.content
        if repository.key:
            path = os.path.join(folder, os.path.basename(repository.key.path))
            with open(path, "wb") as file:
                file.write(verified_key(repository.key, manager))
            content = content.replace(repository.key.path, path)
        private.append(replace(repository, content=content))
    manager.look_from(folder, private)
    return manager.update()


def preview_of(manager: Manager, transaction: Transaction, files: Sequence[str] = ()) -> Preview | None:
    preview = manager.simulate(transaction, files)
    if preview is None:
        return None
    held = {package.name for package in manager.installed() if package.hold == SITE}
    site_held = tuple(change.name for change in preview.changes if change.name in held)
    return replace(preview, site_held=site_held)
