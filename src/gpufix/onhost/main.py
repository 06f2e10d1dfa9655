"""Answers one request from a controller."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
import time
from typing import Any, cast

from gpufix.model.codec import decode, encode
from gpufix.model.errors import HostBusy, HostError, InputError
from gpufix.onhost import trace
from gpufix.onhost.boot import FRAME, send
from gpufix.onhost.process import use_ordinary_stacks


def main(argument: Any) -> None:
    os.chdir("/")
    os.umask(0o022)
    use_ordinary_stacks()
    gc.disable()  # This process is short-lived, and mostly imports.
    sys.setswitchinterval(0.0002)  # The thread that starts the kernel must not wait behind the other probes.
    if "heartbeat" in argument:
        threading.Thread(target=_beat, args=(argument["heartbeat"],), daemon=True).start()
    try:
        reply = {"answer": encode(_answer(argument))}
    except InputError as error:
        reply = {"refused": str(error)}
    except HostBusy as error:
        reply = {"busy": str(error)}
    except (HostError, OSError) as error:
        reply = {"error": str(error)}
    if argument.get("debug"):
        reply["commands"] = trace.COMMANDS
    with contextlib.suppress(OSError):  # The controller may be gone; the journal has the outcome.
        send(reply)
    os._exit(0)


def _beat(seconds: float) -> None:
    """Tells a long build from a dead connection. On stderr, where it cannot fall into the middle of the answer."""
    with contextlib.suppress(OSError):
        while True:
            time.sleep(seconds)
            os.write(2, FRAME.encode())


def _answer(argument: Any) -> object:
    """Each import is compiled anew, so a probe and a survey load only their own modules.

    Neither loads the runner's handlers, which change the machine.
    """
    if argument["kind"] == "probe":
        return _probe(argument)
    if argument["kind"] == "survey":
        return _survey(argument)
    return _serve(argument)


def _probe(argument: Any) -> object:
    from gpufix.model.probe import Probe
    from gpufix.onhost.probes.collect import collect

    return collect(decode(Probe, argument))


def _survey(argument: Any) -> object:
    from gpufix.model.survey import Survey, Surveyed

    request = decode(Survey, argument)
    if request.python:
        from gpufix.onhost.installers.resolve import resolve

        return Surveyed(python=resolve(request.python, request.proxies))
    from gpufix.onhost.packages.survey import survey

    return survey(request)


def _serve(argument: Any) -> object:
    from gpufix.model.command import Bisect
    from gpufix.model.requests import AskStatus, Locate, Rehearse, Request

    request = decode(cast(Any, Request), argument)
    if isinstance(request, AskStatus):
        from gpufix.onhost.status import host_status

        return host_status(request)
    if isinstance(request, Rehearse):
        from gpufix.onhost.probes.rehearsal import rehearse

        return rehearse(request)
    if isinstance(request, Locate):
        from gpufix.onhost.probes.locate import locate

        return locate(request)
    if isinstance(request, Bisect):
        from gpufix.onhost.probes.command import bisect

        return bisect(request)
    from gpufix.onhost.runner.session import serve

    return serve(request)
