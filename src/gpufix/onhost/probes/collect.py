"""Takes a snapshot. The CUDA kernel takes longest and needs the login, so the rest loads while those two run."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING

from gpufix.model.probe import Probe
from gpufix.onhost.accounts import account_of, become
from gpufix.onhost.experiments.limits import lift_hard_limits
from gpufix.onhost.probes import hardware
from gpufix.onhost.probes.ldconfig import probe_conf_as_root, probe_loader_settings
from gpufix.onhost.probes.login import trace_login
from gpufix.onhost.probes.login_start import activation_of, login_variables
from gpufix.onhost.process import in_background

if TYPE_CHECKING:
    from gpufix.model.snapshot import Snapshot


def collect(request: Probe) -> Snapshot:
    subject = account_of(request.user or os.geteuid())
    kernel_log = hardware.open_kernel_log()
    conf = None
    is_another_user = subject.uid != os.geteuid()
    if is_another_user:
        conf = probe_conf_as_root()
        _look_for_switch_bridges_as_root()
    inherited = login_variables(request)
    lift_hard_limits()
    become(subject)

    activation = activation_of(request, subject)
    await_login = in_background(partial(trace_login, subject, inherited, activation))
    # These come before any check, since cuInit can load modules and create device nodes.
    module = hardware.probe_module()
    nodes = hardware.probe_nodes()
    settings = probe_loader_settings(conf)
    from gpufix.onhost.probes.opening import Opening, shells_of, start_cuda

    login = await_login()
    if is_another_user:
        from gpufix.onhost.experiments.limits_conf import as_after_pam

        login = login._replace(limits=as_after_pam(login.limits, subject))

    if request.command:
        from gpufix.onhost.probes.command import after_command

        request = after_command(request, subject, login)

    shells = shells_of(request, subject, settings, login)
    bench = start_cuda(request, shells)

    from gpufix.onhost.probes.gather import gather

    return gather(request, Opening(subject, module, nodes, kernel_log, login, shells, bench))


def _look_for_switch_bridges_as_root() -> None:
    from gpufix.onhost.probes.switch_bridges import has_switch_bridges

    has_switch_bridges()  # It keeps its answer for the boot probe.
