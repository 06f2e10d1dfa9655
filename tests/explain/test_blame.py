"""A fault of the machine that no check sees must not be laid on the program. The GPU and the wheels are constructed."""

import sys

import pytest

from gpufix.explain import explain_command
from gpufix.model.program import ProgramFacts
from gpufix.model.program_run import DriverMessage, ProgramRun
from gpufix.model.view import View
from gpufix.planner.program import own_fault
from tests.explain.test_programs import REFUSED_LAUNCH
from tests.python.environments import standin_driver
from tests.sampling import slow_except

LOADS_CUDA = "import ctypes, os, sys; ctypes.CDLL('libcuda.so.1'); "
ANYONES_FAULT = {
    "ordinal": "RuntimeError: CUDA error: invalid device ordinal",
    "cublas-value": "CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling cublasSgemm",
    "cublas-start": "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling cublasCreate(handle)",
    "cudnn": "cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    "start": "CUDA error: cudaErrorInitializationError",
    "nvrtc": "NVRTC_ERROR_COMPILATION",
}


@pytest.fixture
def explain(tmp_path):
    (tmp_path / "gpus").write_text("1 0")
    activate = standin_driver(tmp_path)
    return lambda *words: explain_command([sys.executable, *map(str, words)], activate=activate)


def confirmed(answer):
    return [cause.code for cause in answer.causes if cause.state == "confirmed"]


@pytest.mark.parametrize("name", slow_except(ANYONES_FAULT, "ordinal"))
def test_an_error_that_a_setting_can_cause_does_not_blame_the_program(explain, name):
    answer = explain("-c", f"{LOADS_CUDA}sys.exit({ANYONES_FAULT[name]!r})")
    assert "application-fault" not in confirmed(answer)
    assert "application-fault" in [cause.code for cause in answer.causes]


def test_running_out_of_memory_under_a_cap_names_the_cap(explain, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=1G")
    answer = explain("-c", f"{LOADS_CUDA}sys.exit('CUDA out of memory.')")
    assert confirmed(answer) == []
    assert "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT" in " ".join(answer.notes)


@pytest.mark.slow
def test_a_failed_launch_is_not_blamed_for_a_full_disk(explain):
    tunes = f"print({REFUSED_LAUNCH!r}, file=open(os.environ['CUDA_LOG_FILE'], 'w'), flush=True); "
    answer = explain("-c", f"{LOADS_CUDA}{tunes}os.write(os.open('/dev/full', os.O_WRONLY), b'x')")
    assert confirmed(answer) == []
    assert "df -h" in " ".join(answer.notes)


@pytest.mark.slow
@pytest.mark.parametrize(("place", "causes"), [("job", ["application-fault"]), ("stale", [])])
def test_a_python_mistake_counts_only_in_the_programs_own_files(explain, tmp_path, monkeypatch, place, causes):
    for directory in ("job", "stale"):
        (tmp_path / directory).mkdir()
    (tmp_path / "job/main.py").write_text(f"{LOADS_CUDA}import part")
    (tmp_path / place / "part.py").write_text("typo")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "stale"))
    assert confirmed(explain(tmp_path / "job/main.py")) == causes


@pytest.mark.slow
@pytest.mark.parametrize(("recorded", "causes"), [(500, ["file-damaged"]), (3, [])])
def test_a_wheels_module_that_is_cut_short_is_named(explain, tmp_path, recorded, causes):
    site = tmp_path / "my env/site-packages"
    record = site / "vendor-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "INSTALLER").write_text("pip\n")
    (record / "RECORD").write_text(f"vendor.py,sha256=AAAA,{recorded}\n")
    (site / "vendor.py").write_text("def f(a,")
    answer = explain("-c", f"import sys; sys.path.append({str(site)!r}); import vendor")
    assert confirmed(answer) == causes
    assert ("vendor==1.0" in str(answer)) == bool(causes)


@pytest.mark.parametrize(
    ("ending", "last_words", "is_blamed"),
    [
        ("ok", "", False),
        ("error", "DistBackendError: NCCL error: invalid usage", False),
        ("error", "RuntimeError: CUDA error: invalid argument", True),
        ("hang", "", True),
    ],
)
def test_a_launch_that_a_framework_got_over_is_not_blamed(ending, last_words, is_blamed):
    log = (DriverMessage("cuLaunchKernel", "CUDA_ERROR_INVALID_VALUE"),)
    run = ProgramRun(("train",), ending, None, "", framework_files=("_C.so",), driver_log=log, last_words=last_words)
    assert (own_fault(View(program=ProgramFacts(run))) is not None) == is_blamed
