"""Starts the probes of Windows, of this container and of a host's runtimes, each only where it applies."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gpufix.model import names
from gpufix.model.machine import Platform
from gpufix.model.outside import Container, ContainerHost, OpenClRoutes, Wsl
from gpufix.model.probe import Probe
from gpufix.model.snapshot import Snapshot
from gpufix.model.user_toolkits import UserToolkits
from gpufix.model.view import CheckResult, View
from gpufix.onhost.packages import database_for
from gpufix.onhost.probes.containers import probe_container, probe_container_host
from gpufix.onhost.probes.opencl_routes import probe_opencl_routes
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.probes.user_toolkits import probe_user_toolkits
from gpufix.onhost.process import in_background


class Outside:
    def __init__(self, request: Probe, platform: Platform, login: Shell) -> None:
        self._request = request
        self._platform = platform
        self._login = login
        self._wsl = in_background(partial(_probe_wsl, request, platform))
        self._container = Container()
        self._host = ContainerHost()
        if platform.kind == "container":
            self._container = probe_container(login.toolkit)
        else:
            self._host = probe_container_host()
        self._opencl = OpenClRoutes()
        self._user_toolkits = UserToolkits()

    def look(self, view: View) -> set[str]:
        """Finishes what needs the login's view, and returns the paths that a rule might want to change."""
        routes = probe_opencl_routes(self._login, view)
        self._opencl = routes
        paths = [routes.conda, routes.prefix, routes.login_file, names.CDI_SPEC]
        self._user_toolkits = probe_user_toolkits(self._login.subject, routes.login_file, view.python)
        paths += [self._user_toolkits.script, self._user_toolkits.login_file]
        paths += [runtime.settings for runtime in self._host.runtimes]
        paths += [spec.path for spec in self._host.specs]
        if self._platform.wsl:
            database = database_for(self._platform)
            if database:
                paths.append(database.exclusion_file)
        return {path for path in paths if path}

    def add_to(self, snapshot: Snapshot) -> Snapshot:
        snapshot = replace(snapshot, container=self._container, container_host=self._host, opencl=self._opencl)
        snapshot = replace(snapshot, user_toolkits=self._user_toolkits)
        if self._platform.wsl:
            wsl = self._wsl()
            snapshot = replace(snapshot, wsl=wsl, driver_version=wsl.windows_driver)
            if "optix" not in self._request.checks:
                snapshot = _without_optix_failure(snapshot)
        checks = (*snapshot.login.checks, *self._container_check())
        login = replace(snapshot.login, checks=checks)
        return replace(snapshot, login=login)

    def _container_check(self) -> list[CheckResult]:
        """After the others, which would compete with it for a GPU in exclusive mode."""
        asked = "container" in self._request.checks
        is_implied = self._request.every_present and self._host.runtimes
        if not (asked or is_implied):
            return []
        from gpufix.onhost.checks.container import check_containers

        return check_containers(self._host, self._request.deadline, asked=asked)


def _probe_wsl(request: Probe, platform: Platform) -> Wsl:
    if not platform.wsl:
        return Wsl()
    from gpufix.onhost.probes.wsl import probe_wsl

    return probe_wsl(request.deadline)


def _without_optix_failure(snapshot: Snapshot) -> Snapshot:
    """Many Windows drivers bring a libnvoptix that cannot work. To one who did not ask, that is a fact and no fault."""

    def is_failure(check: CheckResult) -> bool:
        return check.name == "optix" and check.result == "failed"

    def without(view: View) -> View:
        checks = tuple(check for check in view.checks if not is_failure(check))
        return replace(view, checks=checks)

    troubles = (check.detail for check in snapshot.login.checks if is_failure(check))
    wsl = replace(snapshot.wsl, optix_trouble=next(troubles, None))
    live = snapshot.live
    if live and live.current:
        live = replace(live, current=without(live.current))
    return replace(snapshot, login=without(snapshot.login), live=live, wsl=wsl)
