"""Rules about the code itself."""

import ast
import dataclasses
import graphlib
import json
import re
import shutil
import subprocess
import sys
import typing
import zipfile
from pathlib import Path

import pytest
from cuda.bindings import driver as bindings

from gpufix.hosts.bundle import program
from gpufix.hosts.replies import read_reply
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model import cuda_errors
from gpufix.model.codec import encode
from gpufix.model.names import CHECKS
from gpufix.model.probe import Probe
from gpufix.model.snapshot import Snapshot
from gpufix.onhost.boot import PYTHON_OPTIONS
from gpufix.onhost.checks import driver

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/gpufix"
# Each may import only from the rows above its own, so nothing in one row knows of its neighbours.
LAYERS = (
    "model __version__",
    "storage",
    "edits knowledge report",
    "onhost saved_plans distros",
    "components",
    "recipe planner",
    "hosts inventory",
    "executor openssh",
    "planners",
    "review",
    "inspection health",
    "api",
    "explain status deploy",
    "support",
    "cli",
)
PACKAGES = sorted(path.stem for path in SOURCE.iterdir() if path.stem[0] != "_" and path.suffix in ("", ".py"))


def imports_of(package):
    files = [*(SOURCE / package).rglob("*.py"), *SOURCE.glob(f"{package}.py")]
    assert files
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_toward_the_model(package):
    depth = {name: index for index, row in enumerate(LAYERS) for name in row.split()}
    imported = {name[1] for name in imports_of(package) if name[0] == "gpufix" and name[1:]} - {package}
    assert [name for name in imported if depth[name] >= depth[package]] == []


def test_no_module_imports_itself_by_way_of_others():
    files = {}
    for file in SOURCE.rglob("*.py"):
        parts = file.relative_to(SOURCE.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = file
    graph = {}
    for module, file in files.items():
        imported = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                full_names = (f"{node.module}.{alias.name}" for alias in node.names)
                imported.update(name if name in files else node.module for name in full_names)
        graph[module] = (imported & files.keys()) - {module}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(files)  # It raises, and names the cycle.


@pytest.mark.parametrize("package", ["model", "edits", "onhost"])
def test_what_travels_needs_nothing_installed(package):
    assert {name[0] for name in imports_of(package)} <= {*sys.stdlib_module_names, "gpufix", "distro"}


def test_the_classes_that_a_snapshot_gives_by_name_are_there():
    waiting, seen = [Snapshot, Probe], set()
    while waiting:
        kind = waiting.pop()
        if dataclasses.is_dataclass(kind) and kind not in seen:
            seen.add(kind)
            waiting += typing.get_type_hints(kind).values()
        waiting += typing.get_args(kind)
    assert {"Wheel", "ProgramRun", "Preview"} <= {kind.__name__ for kind in seen}


def test_the_planner_does_no_io():
    assert not {name[0] for name in imports_of("planner")} & {"os", "subprocess", "pathlib", "socket", "time"}


def test_every_code_that_a_rule_uses_is_in_the_catalogue_and_the_reverse():
    rules = "".join(file.read_text() for file in (SOURCE / "planner").rglob("*.py"))
    assert set(re.findall(r'diagnose\(\s*"([a-z-]+)"', rules)) <= set(CATALOGUE)
    assert [code for code in CATALOGUE if f'"{code}"' not in rules] == []


def test_the_findings_page_is_current():
    page = subprocess.run(
        [sys.executable, ROOT / "scripts/findings_page.py"], capture_output=True, text=True, check=True
    )
    assert page.stdout == (ROOT / "docs/findings.md").read_text()


def test_cuda_constants_agree_with_nvidias_bindings():
    assert {
        code: bindings.CUresult(code).name.removeprefix("CUDA_ERROR_") for code in driver.ERROR_NAMES
    } == driver.ERROR_NAMES
    numbers = {name: value for name, value in vars(cuda_errors).items() if isinstance(value, int)}
    assert {name: getattr(bindings.CUresult, f"CUDA_ERROR_{name}") for name in numbers} == numbers
    for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR"):
        assert getattr(driver, name) == getattr(bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")


def test_the_target_side_runs_under_python_3_8():
    places = [*Path.home().glob(".pyenv/versions/3.8*/bin/python"), *filter(None, [shutil.which("python3.8")])]
    if not places:
        pytest.skip("Python 3.8 is not installed")

    def run(source):
        return subprocess.run([places[0], *PYTHON_OPTIONS], input=source, capture_output=True, text=True, check=False)

    done = run(program(encode(Probe(checks=CHECKS))))
    assert {check.name for check in read_reply(Snapshot, done.stdout, done.stderr).login.checks} == set(CHECKS)
    import_all = "for name in sys.meta_path[0].sources: __import__(name)\nprint('imported')"
    everything = run(program({}).replace("    sys.modules[entry].main(argument)\n", "", 1) + import_all)
    assert (everything.stdout, everything.stderr) == ("imported\n", "")


def test_the_wheel_works_away_from_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site/gpufix/py.typed").exists()
    done = subprocess.run(
        [sys.executable, "-m", "gpufix", "plan", "--format", "json"],
        cwd=tmp_path / "site",
        capture_output=True,
        check=False,
    )
    assert json.loads(done.stdout)["hosts"][0]["recipe"] == "auto"
