"""What the planner makes of experiments. The machine is a recorded one; its failures are constructed."""

from dataclasses import replace

import pytest

from gpufix.model import cuda_errors
from gpufix.model.experiment import COMMAND, BadDirectory, BadVariable, Experiment, Limit
from gpufix.model.program import ProgramFacts
from gpufix.model.program_run import DriverMessage, Loaded, ProgramRun
from gpufix.model.recipe import Options, Recipe
from gpufix.model.report import status_of
from gpufix.model.view import CheckResult
from gpufix.planner import make_plan
from gpufix.planner.command_verdict import with_command_check, with_verdict
from tests.recorded import recorded

ADDRESSES = Limit("ulimit -v", "virtual memory", "4000000 KiB")
NO_MEMORY = CheckResult("cuda", "failed", detail="cuInit returned 2", cuda_error=cuda_errors.OUT_OF_MEMORY)
STRAY_WRITE = ProgramRun(
    ("app",),
    "error",
    1,
    "It exited with 1",
    libraries=(Loaded("/usr/local/nvidia/lib64/libcuda.so.1", "the cache"),),
    driver_log=(DriverMessage("cuCtxSynchronize", "CUDA_ERROR_ILLEGAL_ADDRESS"),),
)


def errors(**of_login):
    healthy = recorded("healthy")
    snapshot = replace(healthy, login=replace(healthy.login, **of_login))
    if snapshot.login.program:
        snapshot = with_command_check(snapshot)
    plan = with_verdict(make_plan(snapshot, Recipe("auto"), Options()), snapshot)
    return [finding.code for finding in plan.findings if finding.severity == "error"]


@pytest.mark.parametrize(
    ("experiment", "code"),
    [
        (Experiment("cuda", "fails-anyway"), "gpu-busy"),
        (Experiment("cuda", "found", limits=(ADDRESSES,)), "resource-limit"),
        (Experiment("cuda", "fails-anyway", untried=(ADDRESSES,)), "resource-limit"),
        (Experiment("cuda", "found", variables=(BadVariable("POOL", "1T"),)), "bad-variable"),
    ],
)
def test_an_experiment_outranks_a_guess_from_an_error_code(experiment, code):
    assert errors(checks=(NO_MEMORY,), experiments=(experiment,)) == [code]


def test_what_stops_cuda_also_explains_the_checks_that_stand_on_it():
    healthy = recorded("healthy")
    checks = tuple(replace(NO_MEMORY, name=name) for name in ("cuda", "cublas", "optix"))
    login = replace(healthy.login, checks=checks, experiments=(Experiment("cuda", "found", limits=(ADDRESSES,)),))
    plan = make_plan(replace(healthy, login=login), Recipe("auto"), Options())
    assert (plan.unexplained, status_of(plan)) == ((), "needs-action")


@pytest.mark.parametrize(
    ("experiment", "codes"),
    [
        (Experiment(COMMAND, "fails-anyway"), ["application-fault"]),
        (Experiment(COMMAND, "cut-short"), []),
        (Experiment(COMMAND, "found", variables=(BadVariable("JIT", "old"),)), ["bad-variable"]),
        (Experiment(COMMAND, "found", directories=(BadDirectory("/tmp", "TMPDIR"),)), ["bad-directory"]),
    ],
)
def test_the_program_is_blamed_only_once_its_surroundings_are_cleared(experiment, codes):
    assert errors(program=ProgramFacts(STRAY_WRITE), experiments=(experiment,)) == codes


def test_the_program_is_not_blamed_where_our_own_kernel_fails_too():
    wrong_sum = CheckResult("cuda", "failed", "GPU 0", "the result is wrong")
    assert errors(program=ProgramFacts(STRAY_WRITE), program_checks=(wrong_sum,)) == []


@pytest.mark.parametrize(("free", "codes"), [(1, ["gpu-busy"]), (79, [])])
def test_a_program_without_memory_is_told_whether_others_hold_it(free, codes):
    run = replace(STRAY_WRITE, driver_log=(), last_words="CUDA out of memory")
    check = CheckResult("cuda", "passed", "GPU 0", measured={"free_bytes": free << 30, "total_bytes": 80 << 30})
    assert errors(program=ProgramFacts(run), program_checks=(check,)) == codes
