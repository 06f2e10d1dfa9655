"""Installs a toolkit into the user's own directory, from NVIDIA's wheels or from conda-forge."""

from __future__ import annotations

import glob
import os
import shlex
import sys
import tempfile
from typing import Mapping

from gpufix.model.errors import HostError
from gpufix.model.installs import InstallToolkit
from gpufix.model.steps import CreateEnvironment
from gpufix.model.user_toolkits import COMPAT
from gpufix.onhost.accounts import account_of
from gpufix.onhost.installers.tools import last_words
from gpufix.onhost.process import SYSTEM_ENV, run, run_to_its_end
from gpufix.onhost.runner import files
from gpufix.onhost.runner.outside import create_environment
from gpufix.onhost.runner.recorder import Recorder

# Many systems come without pip, and only root could add it. This is its last release for Python 3.8.
_PIP_URL = (
    "https://files.pythonhosted.org/packages/c9/bc/b7db44f5f39f9d0494071bddae6880eb645970366d0a200022a1a93d57f5/"
    "pip-25.0.1-py3-none-any.whl"
)
_PIP_SHA256 = "c46efd13b6aa8279f33f2864459c8ce587ea6a1a59ee20de055868d8f7688f7f"
_PATIENCE = 60
_TOOLS = ("ptxas", "nvlink", "fatbinary", "bin2c", "cudafe++", "cuobjdump", "nvdisasm")
# nvcc finds its parts by the path that it was started with, so a link would not do.
_NVCC = """#!/bin/sh
# Written by gpufix. Programs find this toolkit's libraries by their own run path, so no other program is affected.
libraries={libraries}
programs={programs}
export PATH="$programs:$PATH"  # nvcc asks the first gcc on PATH for its version, even if it has its own.
export LD_RUN_PATH="${{LD_RUN_PATH:+$LD_RUN_PATH:}}$libraries"
exec "$programs/nvcc" "$@" -L"$libraries"
"""


def install_toolkit(recorder: Recorder, change: InstallToolkit) -> None:
    journal = recorder.journal
    recorder.create(change.prefix, lambda: _fill(change, journal.proxies, journal.log))


def _fill(change: InstallToolkit, proxies: Mapping[str, str], log: str) -> None:
    os.mkdir(change.prefix)
    if change.wheels:
        programs = parts = change.wheels
    elif change.source == "pip":
        programs = parts = _from_pypi(change, proxies, log)
    else:
        programs = _from_conda(change, "conda", change.packages, proxies, log)
        parts = _only(f"{glob.escape(programs)}/targets/*-linux")
        _name_the_compilers(programs)

    if change.compat:
        environment = _from_conda(change, "conda-compat", (change.compat,), proxies, log)
        libcuda = _only(f"{glob.escape(environment)}/cuda-compat/libcuda.so.1")
        os.symlink(os.path.dirname(libcuda), f"{change.prefix}/{COMPAT}")
    _lay_out(change.prefix, programs, parts)


def _only(pattern: str) -> str:
    found = glob.glob(pattern)
    if len(found) != 1:
        raise HostError(f"the packages should have brought one {pattern}, and brought {len(found)}")
    return found[0]


def _from_conda(
    change: InstallToolkit, name: str, packages: tuple[str, ...], proxies: Mapping[str, str], log: str
) -> str:
    assert change.conda
    prefix = f"{change.prefix}/{name}"
    # The planner has held the release against the driver, and a solver that disagrees may crash.
    create_environment(CreateEnvironment(change.conda, prefix, packages, change.release), proxies, log)
    return prefix


def _name_the_compilers(environment: str) -> None:
    """By the names that nvcc looks for, so that the environment needs no activation."""
    for name in ("gcc", "g++"):
        compiler = _only(f"{glob.escape(environment)}/bin/*-conda-linux-gnu-{name}")
        plain = f"{environment}/bin/{name}"
        if not os.path.lexists(plain):
            os.symlink(os.path.basename(compiler), plain)


def _from_pypi(change: InstallToolkit, proxies: Mapping[str, str], log: str) -> str:
    """With the user's own pip.conf, for their mirror. No Python environment is changed."""
    target = f"{change.prefix}/wheels"
    with tempfile.TemporaryDirectory(dir=change.prefix) as scratch:
        env = {**SYSTEM_ENV, **proxies, "HOME": account_of(os.geteuid()).home, "TMPDIR": scratch}
        pip = [sys.executable, "-I", "-m", "pip"]
        if run([*pip, "--version"], deadline=_PATIENCE).code != 0:
            pip = [sys.executable, "-I", f"{_fetch_pip(scratch, proxies)}/pip"]
        options = ["--no-input", "--no-user", "--no-cache-dir", "--only-binary=:all:", "--target", target]
        finished = run_to_its_end([*pip, "install", *options, *change.packages], env, log)
    if finished.code:
        raise HostError(f"pip failed: {last_words(finished)} (its output is in {log})")
    return _only(f"{glob.escape(target)}/nvidia/cu[0-9]*")


def _fetch_pip(directory: str, proxies: Mapping[str, str]) -> str:
    from gpufix.onhost.installers.web import WEB_ERRORS, open_url

    try:
        with open_url(_PIP_URL, proxies, _PATIENCE) as response:
            wheel = response.read()
    except WEB_ERRORS as error:
        raise HostError(f"{sys.executable} has no pip, and it cannot be fetched from PyPI: {error}") from None
    if files.digest(wheel) != _PIP_SHA256:
        raise HostError(f"{_PIP_URL} does not have the expected checksum")
    path = f"{directory}/pip.whl"
    with open(path, "wb") as file:
        file.write(wheel)
    return path


def _lay_out(prefix: str, programs: str, parts: str) -> None:
    """Build tools expect lib64, and libcudart.so beside libcudart.so.13. The wheels have neither."""
    libraries = f"{prefix}/lib64"
    os.mkdir(libraries)
    for name in sorted(os.listdir(f"{parts}/lib")):
        os.symlink(f"{parts}/lib/{name}", f"{libraries}/{name}")
    for name in sorted(os.listdir(libraries)):
        stem, is_versioned, _ = name.partition(".so.")
        for_linker = f"{libraries}/{stem}.so"
        if is_versioned and not os.path.lexists(for_linker):
            os.symlink(name, for_linker)
    os.symlink(f"{parts}/include", f"{prefix}/include")
    os.symlink(f"{programs}/nvvm", f"{prefix}/nvvm")

    os.mkdir(f"{prefix}/bin")
    for tool in _TOOLS:
        if os.path.exists(f"{programs}/bin/{tool}"):
            os.symlink(f"{programs}/bin/{tool}", f"{prefix}/bin/{tool}")
    # Last, so that a directory with an nvcc is a whole toolkit.
    nvcc = _only(f"{glob.escape(programs)}/bin/nvcc")
    script = _NVCC.format(programs=shlex.quote(os.path.dirname(nvcc)), libraries=shlex.quote(libraries))
    wrapper = f"{prefix}/bin/nvcc"
    with open(wrapper, "wb") as file:
        file.write(os.fsencode(script))
    os.chmod(wrapper, 0o755)
