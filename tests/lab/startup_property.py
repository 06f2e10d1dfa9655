"""Runs inside a lab host: makes start-up files from a seed, has gpufix edit them, and compares real logins.

The judge shares no code with gpufix: it logs in through `su` before and after the files are really written.
"""

import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, "/opt/gpufix")

from gpufix.edits.lists import edit_list
from gpufix.edits.startup import apply_edits
from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.planning import with_rehearsals
from gpufix.hosts.local import LocalHost
from gpufix.model.recipe import Options, Recipe
from gpufix.model.report import Plan
from gpufix.model.steps import EditList
from gpufix.planner.context import Context, diagnose, wanted_on
from gpufix.planner.fixes.variables import change_entry
from gpufix.planner.merge import merge

SHARED = Path("/etc/site.sh")
OWN = {"bash": ".bash_profile", "zsh": ".zprofile"}
VARIABLES = ("LD_LIBRARY_PATH", "PYTHONPATH", "OCL_ICD_FILENAMES")
# As written, and what it is for ada.
BAD = (("/bad", "/bad"), ("'/bad one'", "/bad one"), ("$ROOT/bad", "/opt/bad"), ("$HOME/bad", "/home/ada/bad"))
BEFORE = ("", "", "export V=/early", "set -u", "export STAMP=$(date +%N)", "no-such-command")
FAULTS = (
    "export V=@",
    "export V=@",
    "export V=/a:@",
    "V=@; export V",
    "[ -d /etc ] && export V=@",
    "if true; then\n  export A=1 V=@\nfi",
    "export V=@${V:+:$V}",
)
AFTER = (
    "",
    "V=$V:/b",
    "export V=/c:$V",
    'export V="$V:/d e"',
    "V+=:/f",
    "export V=/g:$V:/h",
    "export V=/i${V:+:$V}",
    "export COPY=$V",
    '[ -n "$V" ] || echo V is empty >&2',
)


def log_in(user):
    done = subprocess.run(["su", "-l", user, "-c", "/usr/bin/env -0"], capture_output=True, text=True, check=True)
    environment = dict(pair.split("=", 1) for pair in done.stdout.split("\0") if pair)
    environment.pop("STAMP", None)
    return environment, len(done.stderr.splitlines())


def plant(chance, shell, variable, written):
    def spelled(lines):
        return "\n".join([*lines, "set +u\n"]).replace("V", variable).replace("@", written)

    lines = ["ROOT=/opt", chance.choice(BEFORE), chance.choice(FAULTS), *chance.sample(AFTER, 2)]
    cut = chance.choice((0, 3, len(lines)))  # The shared file has none of it, the fault, or all of it.
    SHARED.write_text(spelled(lines[:cut]))
    for user in ("ada", "ops"):
        subprocess.run(["usermod", "-s", f"/bin/{shell}", user], check=True, capture_output=True)
        for name in (".bashrc", ".zshrc", *OWN.values()):
            file = Path("/home", user, name)
            file.write_text("")
            shutil.chown(file, user, user)
    Path("/home/ops", OWN[shell]).write_text(f". {SHARED}\n")
    Path("/home/ada", OWN[shell]).write_text(f". {SHARED}\n{spelled(lines[cut:])}")
    return lines, cut


def steps_to_remove(variable, entry):
    def plan(snapshot):
        context = Context(snapshot, snapshot.login, wanted_on(snapshot, Recipe("auto"), Options()), Options())
        diagnosis = diagnose("libcuda-stub", "", [], change_entry(context, variable, entry))
        return Plan(steps=merge(context, [diagnosis]))

    host, planner = LocalHost("ada"), Planner("auto", plan, None, picks_checks=False)
    return plan(with_rehearsals(host, replace(host.probe(), live=None), planner, Dialogue())).steps


def write(change):
    file = Path(change.path)
    if isinstance(change, EditList):
        file.write_text(edit_list(file.read_text(), change.add, (), change.path))
    else:
        file.write_text(apply_edits(file.read_text(), change.edits, change.path))


def entries(value):
    return value.split(":") if value else []


def try_case(seed):
    chance = random.Random(seed)
    shell, variable, (written, entry) = list(OWN)[seed % 2], chance.choice(VARIABLES), chance.choice(BAD)
    lines, cut = plant(chance, shell, variable, written)
    (before, errors_before), others_before = log_in("ada"), log_in("ops")
    steps = steps_to_remove(variable, entry)
    for step in steps:
        write(step.change)
    after, errors_after = log_in("ada")
    old, new = entries(before.pop(variable)), entries(after.pop(variable, ""))
    checks = {
        "planted": entry in old,
        "only the entry went": not steps or new == [other for other in old if other != entry],
        "other variables stayed": after == before,
        "no new error": errors_after <= errors_before,
        "other users are as they were": (cut and "$HOME" not in written) or log_in("ops") == others_before,
    }
    broken = [name for name, holds in checks.items() if not holds]
    diff = [line for step in steps for line in step.diff]
    return {"seed": seed, "shell": shell, "lines": lines, "cut": cut, "bad": written, "diff": diff, "broken": broken}


if __name__ == "__main__":
    print(json.dumps([try_case(seed) for seed in range(int(sys.argv[1]), int(sys.argv[2]))]))
