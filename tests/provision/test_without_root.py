"""--no-root, and the choice of a toolkit for the user's own directory, on constructed machines."""

from dataclasses import replace

import pytest

from gpufix.model.distribution import Distribution
from gpufix.model.errors import InputError
from gpufix.model.machine import Subject, Toolkit
from gpufix.model.outside import OpenClRoutes
from gpufix.model.python import Python
from gpufix.model.recipe import Options
from gpufix.model.user_toolkits import UserToolkits
from gpufix.model.view import FileFacts
from gpufix.model.wheels import Framework
from gpufix.planner import make_plan
from gpufix.recipe.load import load_recipe
from tests.provision.catalogue import bare, installs, plan_for
from tests.provision.test_rules import UBUNTU, outline, with_toolkits, working

OWN = UserToolkits("/home/ada/.local/share/gpufix-cuda", "/home/ada/.profile")


def of_ada(snapshot, conda="/home/ada/miniforge3/bin/conda", **own):
    files = {path: FileFacts(path, user="ada") for path in (OWN.script, OWN.login_file)}
    return replace(
        snapshot,
        subject=Subject("ada", 1000, "/bin/bash", ()),
        login=replace(snapshot.login, files=snapshot.login.files | files),
        opencl=OpenClRoutes(conda=conda),
        user_toolkits=replace(OWN, **own),
    )


def planned(snapshot, recipe, no_root=True):
    return make_plan(snapshot, load_recipe(str(recipe)), Options(no_root=no_root))


def installed_by(plan):
    assert {step.user for step in plan.steps} == {"ada"}
    (change,) = [step.change for step in plan.steps if step.kind == "user-toolkit"]
    return change.release, change.source, change.compat


@pytest.mark.parametrize(
    ("card", "branch", "toolkit", "expected"),
    [
        ("geforce", 580, "present", ("13.0", "pip", None)),
        ("geforce", 550, '"12"', ("12.4", "conda", None)),
        ("ampere", 550, "present", ("12.4", "conda", None)),
        ("pascal", 580, "present", ("12.9", "conda", None)),
        ("geforce", 595, "{source: conda}", ("13.2", "conda", None)),
        ("ampere", 535, '"13"', ("13.0", "pip", "cuda-compat>=13.0,<14")),
        ("hopper", 550, '"12.9"', ("12.9", "conda", "cuda-compat>=12.9,<13")),
    ],
)
def test_the_release_suits_the_driver_and_the_gpu(recipe, card, branch, toolkit, expected):
    snapshot = of_ada(working(UBUNTU, card, branch=branch))
    assert installed_by(planned(snapshot, recipe(f"toolkit: {toolkit}"))) == expected


@pytest.mark.parametrize(
    ("card", "branch", "toolkit", "reason"),
    [
        ("geforce", 550, '"12.9"', "cannot compile its PTX, which takes driver 575"),
        ("ampere", 575, '"13.0"', "cannot compile its PTX"),
        ("pascal", 580, '"13.0"', "a Pascal GPU needs CUDA 8.0 to 12.9"),
        ("ampere", 580, '{version: "12.4", source: pip}', "only from 13.0 on"),
        ("ampere", 580, '"11.8"', "only from 12.0 on"),
        ("ampere", 580, '"12.7"', "no such release"),
        ("ampere", 580, "{match: framework}", "no such framework"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(recipe, card, branch, toolkit, reason):
    plan = planned(of_ada(working(UBUNTU, card, branch=branch)), recipe(f"toolkit: {toolkit}"))
    assert outline(plan) == ([("recipe-unsatisfiable", "error")], [])
    assert reason in plan.findings[0].summary


@pytest.mark.parametrize(("branch", "release"), [(580, "12.8"), (550, "12.4")])
def test_a_framework_gets_its_own_release_or_the_nearest_that_the_driver_takes(branch, release):
    snapshot = of_ada(working(UBUNTU, "geforce", branch=branch))
    torch = Framework("torch", Distribution("torch", "2.8.0"), "/site", cuda="12.8")
    python = Python("/venv/bin/python", "--python", frameworks=(torch,))
    snapshot = replace(snapshot, login=replace(snapshot.login, python=python))
    assert installed_by(planned(snapshot, "framework-nvcc", no_root=False)) == (release, "conda", None)


def test_without_conda_the_advice_is_to_get_it():
    plan = planned(of_ada(working(), conda=None), "cuda-12.4")
    assert not plan.steps
    assert "Miniforge" in plan.findings[0].action


def test_the_machines_toolkit_is_put_to_use_rather_than_fetched_again():
    snapshot = of_ada(with_toolkits(working(), "13.0", "12.4"))
    assert not planned(snapshot, "cuda-13.0").steps
    plan = planned(snapshot, "cuda-12.4")
    assert outline(plan) == ([("toolkit-conflict", "error")], ["write-file", "edit-list"])
    assert "CUDA_HOME=/usr/local/cuda-12.4\n" in plan.steps[0].change.content


def test_a_toolkit_that_lacks_a_verified_library_is_replaced():
    root = f"{OWN.directory}/13.0"
    own = Toolkit(root, "13.0", f"{root}/bin/nvcc", libraries=("libcudart.so.13",))
    plan = planned(of_ada(working(), names=("13.0",), installed=(own,)), "cuda-13")
    assert [step.kind for step in plan.steps] == ["move-aside", "write-file", "user-toolkit", "edit-list"]
    assert "nvrtc,cublas]" in plan.steps[2].change.packages[0]


@pytest.mark.parametrize(("branch", "is_met"), [(580, False), (595, True)])
def test_a_toolkit_whose_compat_library_is_not_loaded_needs_a_newer_driver(branch, is_met):
    root = f"{OWN.directory}/13.2"
    own = Toolkit(root, "13.2", f"{root}/bin/nvcc", libraries=("libnvrtc.so.13", "libcublas.so.13"), on_path=True)
    snapshot = of_ada(working(UBUNTU, "ampere", branch=branch), installed=(own,), with_compat=(root,))
    snapshot = replace(snapshot, login=replace(snapshot.login, toolkit=own))
    errors = [finding.code for finding in planned(snapshot, "cuda-13.2").findings if finding.severity == "error"]
    assert errors == ([] if is_met else ["recipe-unsatisfiable"])


def test_what_needs_root_becomes_advice():
    snapshot = of_ada(bare(UBUNTU, "ampere"))
    assert planned(snapshot, "driver", no_root=False).steps
    plan = planned(snapshot, "driver")
    assert not plan.steps
    assert "needs root" in plan.findings[0].action


def test_a_release_needs_no_recipe_file(recipe):
    assert any("cuda-toolkit-12-8" in str(each) for each in installs(plan_for(working(), UBUNTU, "cuda-12.8")))
    assert load_recipe(str(recipe("extends: cuda-12.4"))).clauses[0] == load_recipe("cuda-12.4").clauses[0]
    with pytest.raises(InputError, match="recipe"):
        load_recipe("cuda-12.x")
