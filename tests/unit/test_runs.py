"""The order of runs, and which rest on which. All journals here are constructed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpufix.executor.dependents import why_it_rests_on
from gpufix.executor.run_order import newest, runs_after
from gpufix.executor.runs import read_history, summarise
from gpufix.model import names
from gpufix.model.errors import InputError
from gpufix.model.journal import Created, Entry, Held, History, Installed, Moved, PathState, Ran, Replaced, Run
from gpufix.model.requests import Outcome
from gpufix.model.transactions import Want

A, B, C = (f"20260131-04000{second}-abcd" for second in range(3))


def entry(effect, kind="step", mentions=()):
    return Entry("id", kind, "summary", "finding", effect, "done", mentions)


def wrote(path, *mentions):
    return entry(Replaced(path, PathState(), PathState("file")), mentions=mentions)


def linked(path, target):
    return entry(Replaced(path, PathState(), PathState("link", target)))


def installed(name, version):
    return entry(Installed((Want(name, version),), ()))


DRIVER, TOOLKIT = installed("nvidia-open", "580.95.05-1"), installed("cuda-toolkit-12-9", "12.9.1-1")
OWN_LINK = linked(f"{names.LINK_FOLDER}/libcuda.so", "/opt/driver/libcuda.so.1")
PROFILE = wrote("/home/ada/.profile")
RESTING = {
    "one-file": (PROFILE, PROFILE),
    "moved-then-written": (entry(Moved("/etc/x.icd", "/etc/.x")), wrote("/etc/x.icd")),
    "listed-folder": (wrote(names.FIRST_CONF, names.LINK_FOLDER), OWN_LINK),
    "listed-by-the-release": (wrote(names.FIRST_CONF), OWN_LINK),
    "included-conf": (wrote(names.LOADER_CONF, names.FIRST_CONF), OWN_LINK),
    "through-a-link": (linked("/usr/local/cuda", "cuda-12.9"), wrote("/home/ada/.zshrc", "/usr/local/cuda/bin")),
    "relative-link": (wrote("/opt/a/lib.so.1"), linked("/opt/b/lib.so", "../a/lib.so.1")),
    "in-an-environment": (entry(Created("/opt/pocl")), wrote("/opt/pocl/etc/x.icd")),
    "a-packages-file": (installed("g++-13", "13.2"), wrote(names.COMPILER_PROFILE, "/usr/bin/g++-13")),
    "one-package": (DRIVER, installed("nvidia-open", "595.45.04-1")),
    "the-stack": (DRIVER, TOOLKIT),
    "a-module": (DRIVER, entry(Ran(("dkms",)), "build-modules")),
    "holds": (entry(Held((), ("a",))), entry(Held(("a",), ("a", "b")))),
}
FOLDER = entry(Replaced("/etc/OpenCL", PathState(), PathState("folder")))
INDEPENDENT = {
    "two-files": (PROFILE, wrote("/home/ada/.profile.d")),
    "the-cache": (wrote(names.LOADER_CACHE), wrote(names.LOADER_CACHE)),
    "a-folder-that-stays": (FOLDER, wrote("/etc/OpenCL/x")),
    "another-listed-folder": (wrote(names.FIRST_CONF, "/opt/driver/lib"), OWN_LINK),
    "a-mask-after-a-driver": (DRIVER, PROFILE),
    "a-driver-after-a-toolkit": (TOOLKIT, DRIVER),
    "already-undone": (PROFILE, replace(PROFILE, state="undone")),
}


@pytest.mark.parametrize("case", [*RESTING, *INDEPENDENT])
def test_which_runs_rest_on_an_earlier_one(case):
    earlier, later = (summarise([Run(A, 0, entries=(each,))]) for each in {**RESTING, **INDEPENDENT}[case])
    assert bool(why_it_rests_on(later, earlier, {"/usr/bin/g++-13": "g++-13"})) == (case in RESTING)


ORDERS = {
    "numbered": [Run(C, 9, sequence=9), Run(B, 5, sequence=10), Run(A, 1, sequence=11)],
    "released": [Run(C, 1), Run(B, 2, user="ada"), Run(A, 3)],
    "mixed": [Run(C, 9), Run(B, 1, sequence=9_000_001), Run(A, 10)],
    "unseen-by-root": [
        Run(C, 8, user="ada", sequence=80, system_sequence=0),
        Run(B, 9, user="ada", sequence=90, system_sequence=0),
        Run(A, 1, sequence=10),
    ],
}


@pytest.mark.parametrize("case", ORDERS)
def test_a_hosts_runs_are_in_the_order_in_which_they_happened(case):
    def read(request):
        return Outcome(runs=tuple(run for run in reversed(ORDERS[case]) if run.user == request.user))

    history = read_history(SimpleNamespace(name="gpu01", user="ada", has_root=True, read=read))
    assert [run.id for run in history.runs] == [C, B, A]


def host(*ids, clock=0):
    return History("gpu", tuple(summarise([Run(each, clock + n)]) for n, each in enumerate(ids)))


@pytest.mark.parametrize(
    ("hosts", "last"),
    [
        ([host(C, A), host(C)], A),
        ([host(C), host(C, B), host(B, A)], A),
        ([host(A), host(B, clock=5)], B),
    ],
    ids=["one-host-has-both", "through-a-third-run", "clocks-agree"],
)
def test_a_fleets_last_run(hosts, last):
    assert newest([each.runs[-1].id for each in hosts], hosts) == last
    assert runs_after(last, hosts) == set()


@pytest.mark.parametrize("hosts", [[host(A, B), host(B, A)], [host(A, clock=5), host(B)]], ids=["orders", "clocks"])
def test_a_fleets_last_run_is_not_guessed(hosts):
    with pytest.raises(InputError, match="name the run"):
        newest([A, B], hosts)
