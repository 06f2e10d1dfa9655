"""From a fault in a Python environment to a step or a line. The snapshots and installers' answers are constructed."""

from dataclasses import replace

import pytest

from gpufix.model.distribution import Distribution
from gpufix.model.installs import PackageChange, Resolved, Solution
from gpufix.model.machine import Platform, Subject
from gpufix.model.program import DamagedFile
from gpufix.model.python import Python
from gpufix.model.recipe import Options
from gpufix.model.snapshot import Live, Snapshot
from gpufix.model.view import CheckResult, Device, View
from gpufix.model.wheels import Framework, Wheel
from gpufix.planner import make_plan
from gpufix.recipe.load import load_recipe

INDEX = "https://download.pytorch.org/whl"
OLDER_TORCH = (PackageChange("torch", "2.14.0", "2.11.0+cu130", size=900_000_000),)


def environment(module="torch", release="2.14.0", cuda=None, version="3.12.3", **facts):
    framework = Framework(module, Distribution(module, release), "/env/site", has_cuda=bool(cuda), cuda=cuda)
    facts.setdefault("related", (framework.distribution,))
    return Python("/env/python", "--python", version=version, prefix="/env", frameworks=(framework,), **facts)


def plan_for(python, *, fix=False, answers=(), driver="13.0", capability=90, cpu="x86_64", damaged=()):
    checks = (CheckResult("cuda", "passed"),)
    view = View(cuda_version=driver, checks=checks, devices=(Device("GPU 0", capability),), python=python)
    view = replace(view, damaged=damaged)
    snapshot = Snapshot("x", Platform("container", arch=cpu), Subject("ada", 1000), view, live=Live(python=answers))
    plan = make_plan(snapshot, load_recipe("auto"), Options(fix_python=fix))
    return replace(plan, findings=tuple(each for each in plan.findings if each.interpreter))


def answered(python, packages=OLDER_TORCH, damaged=(), **answer):
    """The plan once the installer has found `packages` for every need."""
    answers = []
    for step in plan_for(python, fix=True, damaged=damaged).steps:
        need = step.change.need
        solution = Solution(("/env/python", "-m", "pip"), "pip", need.choices[0], packages, "/env")
        answers.append(Resolved(need, solution if packages else None, "ada", **answer))
    return plan_for(python, fix=True, answers=tuple(answers), damaged=damaged)


def test_without_the_option_there_is_no_step_and_the_advice_names_it():
    plan = plan_for(environment())
    assert plan.steps == ()
    assert "gpufix apply --fix-python --python /env/python" in plan.findings[0].action


def test_a_step_tells_the_versions_the_size_and_a_downgrade():
    (step,) = answered(environment()).steps
    assert step.user == "ada"
    assert step.diff == ("~ torch 2.14.0 -> 2.11.0+cu130 (a downgrade)",)
    assert step.summary.endswith("900 MB to download, and a downgrade of torch")


def test_where_nothing_resolves_there_is_a_reason_and_neither_step_nor_line():
    plan = answered(environment(), packages=(), refusals=("pip cannot install torch: no wheel",))
    (finding,) = plan.findings
    assert (plan.steps, finding.command) == ((), None)
    assert "pip cannot install torch: no wheel" in finding.evidence


@pytest.mark.parametrize(
    ("facts", "answer", "line"),
    [
        (
            {"lock_file": "/my app/uv.lock"},
            {},
            f"cd '/my app' && uv add --index pytorch-cu130={INDEX}/cu130 torch==2.11",
        ),
        ({"lock_file": "/app/poetry.lock"}, {}, "poetry add --source pytorch-cu130 torch==2.11.0+cu130"),
        ({"is_managed": True}, {}, "-m venv ~/venvs/gpu && ~/venvs/gpu/bin/python -m pip install torch==2.11.0+cu130"),
        ({}, {"obstacle": "/env belongs to root"}, f"--index-url {INDEX}/cu130 torch==2.11.0+cu130"),
    ],
)
def test_an_environment_that_another_keeps_gets_the_resolved_command(facts, answer, line):
    plan = answered(environment(**facts), **answer)
    (finding,) = plan.findings
    assert plan.steps == ()
    assert line in finding.command
    assert "~ torch 2.14.0 -> 2.11.0+cu130 (a downgrade)" in finding.evidence


@pytest.mark.parametrize(
    ("module", "version", "driver", "cpu"),
    [
        ("jax", "3.11.2", "11.8", "x86_64"),
        ("tensorflow", "3.11.2", "13.0", "aarch64"),
        ("tensorflow", "3.11.2", "11.8", "x86_64"),
        ("cupy", "3.14.0", "11.8", "x86_64"),
        ("onnxruntime", "3.10.12", "13.0", "aarch64"),
        ("onnxruntime", "3.13.1", "11.8", "x86_64"),
        ("onnxruntime", "3.12.3", "12.8", "aarch64"),
    ],
)
def test_no_line_is_printed_where_no_build_is_published(module, version, driver, cpu):
    plan = plan_for(environment(module, version=version), fix=True, driver=driver, cpu=cpu)
    (finding,) = plan.findings
    assert (plan.steps, finding.command) == ((), None)
    assert f"Python {version} on {cpu}" in finding.action


@pytest.mark.parametrize(("version", "extra"), [("3.10.12", "cuda12"), ("3.11.2", "cuda13")])
def test_jax_gets_the_plug_in_that_this_python_has(version, extra):
    assert plan_for(environment("jax", version=version)).findings[0].command.endswith(f"'jax[{extra}]'")


@pytest.mark.parametrize(("release", "is_downgrade"), [("2.14.0", True), ("2.11.1", False)])
def test_a_line_from_an_index_that_has_ended_says_that_it_downgrades(release, is_downgrade):
    (finding,) = plan_for(environment(release=release, cuda="13.0"), driver="12.8", capability=120).findings
    assert finding.command.endswith("cu128")
    assert any("downgrade" in line for line in finding.evidence) == is_downgrade


def test_a_companion_is_replaced_and_pytorch_stays():
    vision = Wheel(Distribution("torchvision", "0.26.0+cpu"), "/env/site", extends_torch=True)
    (finding,) = plan_for(environment(release="2.11.0+cu126", cuda="12.6", wheels=(vision,))).findings
    install = f"/env/python -m pip install torchvision torch==2.11.0+cu126 --index-url {INDEX}/cu126"
    assert finding.command.endswith(f"uninstall -y torchvision && {install}")


def test_of_two_solutions_that_touch_one_package_only_the_first_is_a_step():
    wheel = Distribution("nvidia-cudnn-cu13", "9.19")
    torn = DamagedFile("/env/site/libcudnn.so.9", "unloadable", 1, 2, wheel, "/env/site")
    plan = answered(environment(path=("/env/site",)), damaged=(torn,))
    assert (len(plan.findings), len(plan.steps)) == (2, 1)
