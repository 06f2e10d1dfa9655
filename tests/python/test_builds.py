"""Which build is advised for which driver and GPU. The snapshots are constructed."""

import pytest

from gpufix.knowledge.builds import runs_on
from gpufix.model.distribution import Distribution
from gpufix.model.machine import Platform, Subject
from gpufix.model.python import Python
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CheckResult, Device, View
from gpufix.model.wheels import Framework
from gpufix.planner import make_plan
from gpufix.recipe.load import load_recipe


@pytest.mark.parametrize(
    ("built", "runs", "fails"),
    [("sm_86", [86, 89], [80, 90]), ("compute_90", [90, 120], [89]), ("sm_90a sm_100f", [90, 103], [120])],
)
def test_which_gpus_a_build_serves(built, runs, fails):
    assert [capability for capability in runs + fails if runs_on(built.split(), capability)] == runs


@pytest.mark.parametrize(
    ("module", "built", "beside", "driver", "capability", "code", "ending"),
    [
        ("torch", "13.0", "torchvision", "12.8", 120, "driver-too-old", "torchvision --index-url {}cu128"),
        ("torch", "13.0", "", "13.0", 61, "arch-unsupported", "torch --index-url {}cu126"),
        ("torch", "12.8", "", "11.4", 86, "driver-too-old", "torch --index-url {}cu118"),
        (
            "jax",
            "12",
            "nvidia-cudnn-cu12",
            "13.0",
            70,
            "arch-unsupported",
            "'jax[cuda12]' nvidia-cudnn-cu12==9.10.2.21",
        ),
        ("cupy", "13", "", "12.4", 90, "driver-too-old", "'cupy-cuda12x[ctk]'"),
        ("onnxruntime", "13.0", "", "12.9", 89, "driver-too-old", "'onnxruntime-gpu[cuda,cudnn]<1.27'"),
        ("torch", "12.9", "", "12.2", 86, None, ""),  # Minor versions are compatible.
    ],
)
def test_the_advised_build_suits_both_driver_and_gpu(module, built, beside, driver, capability, code, ending):
    framework = Framework(module, Distribution(module, "1"), "/env/site", cuda=built, cudnn=9)
    python = Python("/env/python", "--python", frameworks=(framework,), related=(Distribution(beside, "9.19.0.56"),))
    checks, devices = (CheckResult("cuda", "passed"),), (Device("GPU 0", capability),)
    view = View(cuda_version=driver, checks=checks, devices=devices, python=python)
    plan = make_plan(Snapshot("x", Platform("container"), Subject("ada", 1000), view), load_recipe("auto"))
    found = [finding for finding in plan.findings if finding.interpreter]
    assert [finding.code for finding in found] == [code] * bool(code)
    assert all(finding.command.endswith(ending.format("https://download.pytorch.org/whl/")) for finding in found)
