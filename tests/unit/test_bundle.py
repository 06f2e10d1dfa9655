"""A target runs the very source that mypy and the tests saw."""

import ast
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpufix.hosts import bundle
from gpufix.onhost.boot import PYTHON_OPTIONS

# Stands in for the entry point, and says what the program around it has set up.
WITNESS = """
import dataclasses, json, sys, types

def main(argument):
    from gpufix.model.probe import Probe
    from gpufix.onhost import process

    print(json.dumps({
        "argument": argument,
        "sources": sys.meta_path[0].sources,
        "has_real_dataclasses": dataclasses.is_dataclass(Probe),
        "docstring": process.__doc__,
    }))

sys.modules["gpufix.onhost.main"] = types.SimpleNamespace(main=main)
"""


@pytest.mark.parametrize("pack", [bundle.program, bundle.packed_program])
def test_a_target_runs_the_installed_source_unchanged(pack):
    argument = {"text": "'\"\\\n é"}
    driver = f"{WITNESS}\nexec({pack(argument)!r}, {{}})"
    done = subprocess.run([sys.executable, *PYTHON_OPTIONS], input=driver, capture_output=True, text=True, check=True)
    seen = json.loads(done.stdout)

    assert seen["argument"] == argument
    assert seen["has_real_dataclasses"]
    assert seen["docstring"].startswith("Starting processes")  # An optimising compile drops it, and asserts too.
    assert {"distro", "gpufix.onhost.runner.session", "gpufix.edits.startup"} <= set(seen["sources"])
    for module, source in seen["sources"].items():
        installed = find_spec("distro.distro" if module == "distro" else module)
        assert source == Path(installed.origin).read_text(encoding="utf-8"), module


def sent_for(kind):
    driver = f"{WITNESS}\nexec({bundle.packed_program({'kind': kind})!r}, {{}})"
    done = subprocess.run([sys.executable, *PYTHON_OPTIONS], input=driver, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["sources"]


def imports_in(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("kind", ["probe", "survey"])
def test_a_reading_request_gets_all_that_it_can_import_and_not_the_runner(kind):
    everything, sent = sent_for("perform"), sent_for(kind)
    assert "gpufix.onhost.runner.handlers" in everything.keys() - sent.keys()
    for module, source in sent.items():
        tree = ast.parse(source)
        nodes = tree.body if module == "gpufix.onhost.main" else ast.walk(tree)
        assert everything.keys() & set(imports_in(nodes)) <= sent.keys(), module


def test_a_probe_of_a_healthy_host_loads_nothing_that_is_for_changes_or_for_failures(lab):
    script = """
import sys
from gpufix.model.probe import Probe
from gpufix.onhost.probes.collect import collect
print(collect(Probe()).login.outcome("cuda"), *sys.modules)
"""
    outcome, *loaded = lab.sh(f"PYTHONPATH=/opt/gpufix python3 - <<'END'{script}END").split()
    assert outcome == "passed"
    unwanted = (
        "model.steps model.installs model.transactions model.program model.program_run model.experiment model.wheels "
        "edits.startup onhost.packages.manager onhost.program onhost.runner"
    )
    assert [name for name in unwanted.split() if f"gpufix.{name}" in loaded] == []
