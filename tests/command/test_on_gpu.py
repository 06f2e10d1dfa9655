"""Real programs under faults that no rule lists, through `explain -- COMMAND` and `apply -- COMMAND`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from tests.beds.machine import HERE
from tests.faults import profile

pytestmark = pytest.mark.gpu

WORKLOAD = "/usr/bin/python3 /usr/local/share/workload.py"
PROGRAMS = "python3 /usr/local/share/programs.py"
TOOLKIT = "/usr/local/cuda"
NVCC = f"{TOOLKIT}/bin/nvcc -o /opt/app {HERE}/careless.cu"
LOOPBACK_UP = (
    "python3 -c 'import fcntl, socket, struct; "
    """fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))'\n"""
)
WIDE_BLOCK = """__global__ void k(int *p) { *p = 42; }
int main() { int *d, h = 0; cudaMalloc(&d, 4); cudaMemset(d, 0, 4); k<<<1, 2048>>>(d);
  cudaMemcpy(&h, d, 4, cudaMemcpyDeviceToHost); return h != 42; }"""
STRAY_WRITE = """__global__ void k(int *p) { p[1L << 36] = 1; }
int main() { int *d; cudaMalloc(&d, 4); k<<<1, 1>>>(d); return cudaDeviceSynchronize() != 0; }"""
USES_CUBLAS = "#include <cublas_v2.h>\nint main() { cublasHandle_t h; return cublasCreate(&h); }"


def built(source, options="-arch=native"):
    return profile(source, "/tmp/app.cu") + f"{TOOLKIT}/bin/nvcc -o /opt/app /tmp/app.cu {options}\n"


@dataclass(frozen=True)
class Case:
    name: str
    # named: the fix is a site's policy, or needs a network. program: the fault is the program's own.
    outcome: Literal["fixed", "named", "program"]
    culprit: str  # a word that the first cause must hold
    command: str
    plant: str
    fails_a_check: bool = True  # If not, only apply can find it, since explain runs the program once.


CASES = (
    Case(
        "address-limit",
        "named",
        "limits.sh",
        f"{WORKLOAD} cuda",
        profile("ulimit -v 4000000", "/etc/profile.d/limits.sh"),
    ),
    Case("built-for-another-gpu", "program", "sm_80", "/opt/app", f"{NVCC} -gencode arch=compute_80,code=sm_80"),
    Case(
        "jax-on-cpu", "fixed", "JAX_PLATFORMS", f"{PROGRAMS} jax", profile("export JAX_PLATFORMS=cpu", "/root/.profile")
    ),
    Case(
        "jit-disabled",
        "fixed",
        "CUDA_DISABLE_PTX_JIT",
        f"{WORKLOAD} cuda",
        profile("export CUDA_DISABLE_PTX_JIT=1", "/root/.profile"),
    ),
    Case(
        "nccl-interface",
        "fixed",
        "NCCL_SOCKET_IFNAME",
        f"{PROGRAMS} nccl",
        LOOPBACK_UP + profile("export NCCL_SOCKET_IFNAME=ib0", "/root/.profile"),
    ),
    Case("no-python-headers", "named", "Python.h", f"{PROGRAMS} compile", "find /usr/include -name Python.h -delete"),
    Case(
        "nvvm-mislaid",
        "fixed",
        "libnvidia-nvvm",
        f"{WORKLOAD} opencl",
        "mkdir -p /usr/lib/nvidia/current; mv $DRIVER/libnvidia-nvvm* /usr/lib/nvidia/current",
    ),
    Case("spins-on-a-failed-launch", "program", "307200", "timeout 6 /opt/app spin", f"{NVCC} -arch=sm_90"),
    Case(
        "torn-wheel",
        "named",
        "libcublasLt",
        f"{PROGRAMS} torch",
        'torn=$(find $VENV/ -name "libcublasLt.so.*" | head -1); head -c 1M $torn >$torn.new; mv $torn.new $torn',
    ),
    Case(
        "compiler-gone", "fixed", "CC", f"{PROGRAMS} compile", profile("export CC=/opt/gcc-9/bin/gcc", "/root/.profile")
    ),
    Case(
        "allocator-setting",
        "fixed",
        "PYTORCH_CUDA_ALLOC_CONF",
        f"{PROGRAMS} torch",
        "echo PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:4 >>/etc/environment",
    ),
    Case(
        "removed-xla-flag",
        "fixed",
        "XLA_FLAGS",
        f"{PROGRAMS} jax",
        profile(
            'export XLA_FLAGS="--xla_gpu_autotune_level=0 --xla_gpu_simplify_all_fp_conversions=1"', "/root/.profile"
        ),
    ),
    Case(
        "module-shadowed",
        "fixed",
        "PYTHONPATH",
        f"{PROGRAMS} torch",
        "mkdir -p /opt/group/py; touch /opt/group/py/sympy.py /opt/group/py/torchgen.py\n"
        + profile("export PYTHONPATH=/opt/group/py", "/etc/profile.d/group.sh"),
    ),
    Case(
        "data-limit", "named", "quota.sh", f"{PROGRAMS} torch", profile("ulimit -d 400000", "/etc/profile.d/quota.sh")
    ),
    Case(
        "torn-system-library",
        "named",
        "libcudnn_graph",
        f"{WORKLOAD} cudnn",
        "torn=$(readlink -f /usr/lib/*/libcudnn_graph.so.9); head -c 300K $torn >$torn.new; mv $torn.new $torn",
    ),
    Case(
        "wheel-lost-a-library",
        "named",
        "libcusparseLt",
        f"{PROGRAMS} torch",
        'find $VENV/ -name "libcusparseLt.so*" -delete',
    ),
    Case(
        "nccl-network",
        "fixed",
        "NCCL_NET",
        f"{PROGRAMS} nccl",
        LOOPBACK_UP + profile("export NCCL_NET=IB", "/root/.profile"),
    ),
    Case(
        "scratch-gone",
        "fixed",
        "TMPDIR",
        f"{WORKLOAD} nvcc",
        profile("export TMPDIR=/scratch/job-4411", "/root/.profile"),
        fails_a_check=False,
    ),
    Case("block-too-wide", "program", "2048", "/opt/app", built(WIDE_BLOCK)),
    Case("stray-write", "program", "ILLEGAL_ADDRESS", "/opt/app", built(STRAY_WRITE)),
    Case("open-files", "named", "files.sh", f"{WORKLOAD} cuda", profile("ulimit -S -n 20", "/etc/profile.d/files.sh")),
    Case(
        "file-size",
        "named",
        "size.sh",
        f"{WORKLOAD} nvcc",
        profile("ulimit -S -f 200", "/etc/profile.d/size.sh"),
        fails_a_check=False,
    ),
    Case("tool-lost-its-mode", "named", "cicc", f"{WORKLOAD} nvcc", f"chmod a-x {TOOLKIT}/nvvm/bin/cicc"),
    Case("tool-left-empty", "named", "ptxas", f"{WORKLOAD} nvcc", f"install /dev/null {TOOLKIT}/bin/ptxas"),
    Case(
        "package-lost-a-library",
        "named",
        "reinstall libcublas",
        "/opt/app",
        built(USES_CUBLAS, "-lcublas") + f"rm {TOOLKIT}/lib64/libcublasLt.so*",
    ),
    Case(
        "forced-jit",
        "fixed",
        "CUDA_FORCE_PTX_JIT",
        "/opt/app",
        f"{NVCC} -gencode arch=compute_90,code=sm_90\n" + profile("export CUDA_FORCE_PTX_JIT=1", "/root/.profile"),
        fails_a_check=False,
    ),
    Case(
        "cudnn-configuration",
        "fixed",
        "CUDNN_LIB_CONFIG",
        f"{WORKLOAD} cudnn",
        profile("export CUDNN_LIB_CONFIG=GRAPH_JIT_ONLY", "/root/.profile"),
    ),
)


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture
def machine(start, case):
    machine = start("gpu")
    setup = f"install -m644 {HERE}/programs.py /usr/local/share\n"
    setup += profile("export CUDA_CACHE_DISABLE=1 PYTHONDONTWRITEBYTECODE=1")
    if case.command.startswith(PROGRAMS):
        if "GPU_PYTHON" not in os.environ:
            pytest.skip("GPU_PYTHON must name the interpreter of a virtual environment with PyTorch and JAX")
        venv = Path(os.environ["GPU_PYTHON"]).parents[1]
        setup += f"VENV={venv}\n"
        setup += profile(f"export VIRTUAL_ENV={venv} PATH={venv}/bin:$PATH XLA_PYTHON_CLIENT_PREALLOCATE=false")
    machine.sh(f"{setup}{case.plant}\nldconfig 2>/dev/null")
    return machine


def names_the_culprit(case, causes):
    if not causes or case.culprit not in json.dumps(causes[0]):
        return False
    is_blamed = any(cause["code"] == "application-fault" for cause in causes)
    return is_blamed == (case.outcome == "program")


def answer_to(machine, arguments):
    result = machine.login(f"gpufix {arguments}")
    print(f"$ gpufix {arguments}", result.out, result.err, f"exit {result.code}", sep="\n")
    return result.code, json.loads(result.out or "{}")


def is_explained(machine, case):
    _, answer = answer_to(machine, f"explain --format json -- {case.command}")
    if group := answer.get("program", {}).get("process_group"):
        machine.run(f"kill -9 -{group}")
    confirmed = [cause for cause in answer.get("causes", ()) if cause["state"] == "confirmed"]
    if answer and not case.fails_a_check and not confirmed:
        return any("gpufix apply --" in note for note in answer["notes"])
    return names_the_culprit(case, confirmed)


def test_the_culprit_is_explained_and_then_fixed_or_named_on_a_gpu(machine, case):
    planted = machine.fingerprint()
    was_explained = is_explained(machine, case)
    code, answer = answer_to(machine, f"apply --yes --format json -- {case.command}")
    findings = [finding for host in answer.get("hosts", ()) for finding in host["findings"]]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    verdicts = {
        "explain names it": was_explained,
        "apply names it": names_the_culprit(case, errors),
        "apply's exit code fits": (code == 0) == (case.outcome == "fixed"),
    }
    if case.outcome == "fixed":
        verdicts["the program works"] = machine.login(case.command).code == 0
        machine.gpufix("rollback --yes")
    verdicts["nothing is left changed"] = machine.fingerprint() == planted
    assert [claim for claim, holds in verdicts.items() if not holds] == []
