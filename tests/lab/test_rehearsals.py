"""An edit of a start-up file changes only what it was meant to. Every machine state here is constructed."""

import json
from pathlib import Path

import pytest

from tests.faults import NATIVE, PRELUDE, STUB_LINK, profile
from tests.sampling import slow_except
from tests.wsl.hosts import BOTH_NAMES_LOAD, wsl2

STUBS = "/usr/local/cuda/lib64/stubs"
V = "LD_LIBRARY_PATH"
SITE = "/etc/profile.d/site.sh"
# A shared file before and after, and the library path that a login then has.
REPAIRS = {
    "only-export": (f"export V={STUBS}\nV=$V:/opt/app", "export V\nV=${V:+$V:}/opt/app", "/opt/app"),
    "set-u": (
        f"set -u\nexport V={STUBS}\nexport V=/opt/app:$V\nset +u",
        "set -u\nexport V=/opt/app${V:+:$V}\nset +u",
        "/opt/app",
    ),
    "empty-entry": (f'export V={STUBS}\nexport V="$V:/opt/app"', 'export V="${V:+$V:}/opt/app"', "/opt/app"),
    "overrides-another": (f"export V=/opt/old\nexport V={STUBS}", "export V=/opt/old\nexport V=", ""),
    "volatile-neighbour": (f"export T=$(date +%N) V={STUBS}:/a", "export T=$(date +%N) V=/a", "/a"),
}


def prepare(lab, script):
    lab.sh(PRELUDE + NATIVE + STUB_LINK + script)


def value(lab, name, user):
    return lab.login(f"printenv {name}", user).out.strip()


@pytest.mark.parametrize("name", slow_except(REPAIRS, "only-export"))
def test_what_a_dropped_assignment_did_besides_is_kept(lab, name):
    before, after, path = (text.replace("V", V) for text in REPAIRS[name])
    prepare(lab, profile(before))
    assert lab.gpufix("apply --yes --user ada").code == 0
    assert lab.sh(f"cat {SITE}") == f"{after}\n"
    assert lab.run(f'su -l ada -c "printenv {V}"') == (0, f"{path}\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
def test_a_copy_keeps_its_value_through_a_line_in_the_users_own_file(lab, shell):
    lines = f"export {V}=/opt/app:{STUBS}\nexport LIBRARY_PATH=${V}"
    prepare(lab, f"chsh -s /bin/{shell} ada\n" + profile(lines) + profile(f". {SITE}", "/etc/zsh/zprofile"))
    lab.sh("install -o ada -g ada /dev/null /home/ada/.zshrc")
    planted = lab.fingerprint()
    result = lab.gpufix("apply --yes --user ada")
    assert (result.code, lab.sh(f"cat {SITE}")) == (0, f"{lines}\n")
    assert (value(lab, V, "ada"), value(lab, "LIBRARY_PATH", "ada")) == ("/opt/app", f"/opt/app:{STUBS}")
    assert lab.gpufix("rollback --yes --user ada").code == 0
    assert lab.fingerprint() == planted


@pytest.mark.slow
def test_a_shared_fault_is_not_hidden_by_a_line_in_roots_own_file(lab):
    prepare(lab, profile(f"export LD_PRELOAD={STUBS}/libcuda.so\nexport SAVED=$LD_PRELOAD"))
    result = lab.gpufix("plan --user root")
    assert (result.code, result.host["steps"]) == (4, [])
    assert "the edit also changed SAVED" in result.host["findings"][0]["action"]


NEW_VARIABLE = """
import sys
sys.path.insert(0, "/opt/gpufix")
from gpufix.hosts.local import LocalHost
from gpufix.model.requests import Rehearse
from gpufix.model.rehearsal import Goal
(outcome,) = LocalHost("ada").rehearse(Rehearse((Goal("ANY_NAME", None, "a b", sys.argv[1]),), ())).rehearsals
print(len(outcome.rewrites), outcome.objection)
"""


@pytest.mark.parametrize(
    ("file", "outcome"),
    [
        ("/etc/profile.d/new.sh", "1 None"),
        pytest.param("/home/ada/.profile", "1 None", marks=pytest.mark.slow),
        pytest.param("/home/ada/.never-read", "0 not-rehearsed", marks=pytest.mark.slow),
    ],
)
def test_a_line_for_any_variable_is_tried_without_being_written(lab, file, outcome):
    lab.sh(profile(NEW_VARIABLE, "/tmp/new.py"))
    assert lab.sh(f"python3 /tmp/new.py {file}").strip() == outcome
    assert "ANY_NAME" not in lab.run(f"cat {file} /etc/profile").out


def test_with_no_harmless_edit_there_is_advice_that_gives_no_value_away(lab):
    prepare(lab, profile("export CUDA_VISIBLE_DEVICES=3\nexport TOKEN=hunter2$CUDA_VISIBLE_DEVICES"))
    live = lab.gpufix("plan --user ada")
    assert (live.code, live.host["steps"]) == (4, [])
    assert "the edit also changed TOKEN" in live.host["findings"][0]["action"]
    assert "hunter2" not in lab.sh("gpufix snapshot --user ada -o /tmp/s.json; cat /tmp/s.json") + live.out
    assert lab.gpufix("plan --snapshot /tmp/s.json").host["findings"] == live.host["findings"]


@pytest.mark.slow
def test_a_snapshot_plans_the_same_repair_as_the_machine(lab):
    prepare(lab, profile(REPAIRS["only-export"][0].replace("V", V)))
    lab.sh("gpufix snapshot --user ada -o /tmp/s.json")
    assert lab.gpufix("plan --snapshot /tmp/s.json").host["steps"] == lab.gpufix("plan --user ada").host["steps"]


@pytest.mark.parametrize("written", slow_except(["$HOME/lib", "~/lib", "/home/$(id -un)/lib"], "$HOME/lib"))
def test_one_users_stray_library_does_not_change_a_shared_line(lab, written):
    stray = "mkdir /home/ada/lib; cp -L $OLD_DRIVER/libcuda.so.1 /home/ada/lib; chown -R ada: /home/ada\n"
    prepare(lab, stray + profile(f"export {V}={written}:/opt/site/lib"))
    result = lab.gpufix("apply --yes --user ada")
    assert (result.code, [step["kind"] for step in result.host["steps"]]) == (0, ["move-aside"])
    assert value(lab, V, "ops") == "/home/ops/lib:/opt/site/lib"


@pytest.mark.slow
def test_a_mask_that_is_chosen_per_user_is_left_to_the_site(lab):
    prepare(lab, profile("case $USER in ada) GPU=3;; *) GPU=0;; esac\nexport CUDA_VISIBLE_DEVICES=$GPU"))
    result = lab.gpufix("apply --yes --user ada")
    assert (result.code, result.host["changed"]) == (4, False)
    assert "other users" in result.host["findings"][0]["action"]


OWN_LINES = {
    "fish": (".config/fish/config.fish", f"set -gx {V} /opt/old"),
    "tcsh": (".cshrc", f"setenv {V} /opt/old"),
    "bash": (".profile", f"eval export {V}'=/opt/old'"),
}


@pytest.mark.parametrize("shell", slow_except(OWN_LINES, "fish"))
def test_a_users_own_line_moves_no_shared_library(lab, shell):
    file, line = OWN_LINES[shell]
    script = "mkdir -p /opt/old /home/ada/.config/fish; cp -L $OLD_DRIVER/libcuda.so.1 /opt/old\n"
    script += profile(line, f"/home/ada/{file}") + f"chown -R ada: /home/ada; chsh -s /usr/bin/{shell} ada"
    prepare(lab, script)
    result = lab.gpufix("plan --user ada")
    assert (result.code, result.codes, result.host["steps"]) == (4, ["libcuda-shadowed"], [])


@pytest.mark.parametrize(("first", "last"), [(0, 6), pytest.param(6, 100, marks=pytest.mark.slow)])
def test_seeded_start_up_files_differ_only_as_intended_in_bash_and_zsh(lab, first, last):
    program = Path(__file__).with_name("startup_property.py").read_text()
    cases = json.loads(lab.sh(profile(program, "/tmp/property.py") + f"python3 /tmp/property.py {first} {last}"))
    assert [case for case in cases if case["broken"]] == []
    # Advice does no harm either, but each of these has a harmless edit.
    assert [case for case in cases if not case["diff"]] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("user", "last_line", "is_offered"), [("root", "", True), ("ada", "", True), ("ada", "return", False)]
)
def test_pocls_lines_are_offered_only_where_a_login_would_come_to_them(lab, user, last_line, is_offered):
    lab.sh(wsl2() + BOTH_NAMES_LOAD + f"cp /bin/true /usr/local/bin/micromamba; echo {last_line} >>/home/ada/.profile")
    result = lab.gpufix("plan -r opencl", user)
    added = [line for step in result.host["steps"] for line in step["diff"] if line.startswith("+ export ")]
    assert (result.code, len(added)) == ((3, 2) if is_offered else (4, 0)), result.out
