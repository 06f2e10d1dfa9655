"""An nvcc whose own tools are damaged. It is constructed, and like the real one starts each tool through sh."""

import pytest

from tests.command.test_apply_command import apply, job

pytestmark = pytest.mark.slow

ROOT = "/usr/local/cuda-13.0"
TOOLKIT = f"""
ln -s gcc /usr/bin/g++
cd {ROOT}; mkdir -p bin nvvm/bin; rm -f bin/nvcc
gcc -x c - -o bin/nvcc <<'END'
#include <stdlib.h>
int main(int count, char **words) {{
    if (words[1][0] == '-' && words[1][1] == '-') return system("echo compute_75 release 13.0");
    return system("cd {ROOT}; nvvm/bin/cicc >/dev/null && bin/ptxas made | grep -q made "
                  "|| {{ echo 'fatbinary fatal : Could not open input file' >&2; false; }}") != 0;
}}
END
cp /bin/echo nvvm/bin/cicc; cp /bin/echo bin/ptxas
"""
BUILDS = f"{ROOT}/bin/nvcc k.cu || {{ echo the build failed; exit 1; }}"


@pytest.mark.parametrize(
    ("damage", "summary"),
    [
        (": >bin/ptxas", "bin/ptxas is cut short or corrupt"),
        ("truncate -s 5000 nvvm/bin/cicc", "nvvm/bin/cicc is cut short or corrupt"),
        ("chmod a-x nvvm/bin/cicc", "nvvm/bin/cicc is not executable"),
    ],
    ids=["empty", "cut-short", "mode"],
)
def test_the_tool_is_named_for_a_command_and_for_the_check(lab, damage, summary):
    lab.sh(job(BUILDS) + TOOLKIT)
    assert lab.login("sh /opt/job.sh", "ada").code == 0
    lab.sh(f"cd {ROOT}; {damage}")
    for result in (apply(lab), lab.gpufix("verify --check nvcc", "ada")):
        assert (result.code, result.codes) == (4, ["file-damaged"]), result.out
        assert result.host["findings"][0]["summary"] == f"{ROOT}/{summary}"


def test_the_advised_line_makes_the_build_work(lab):
    lab.sh(job(BUILDS) + TOOLKIT + "chmod a-x nvvm/bin/cicc bin/ptxas")
    for finding in apply(lab).host["findings"]:
        lab.sh(finding["command"])
    assert lab.login("sh /opt/job.sh", "ada").code == 0


@pytest.mark.parametrize(("place", "owner", "sudo"), [("/srv/cuda", "root", "sudo "), ("/opt/mine", "ada", "")])
def test_the_advised_line_has_sudo_for_another_users_tools(lab, place, owner, sudo):
    moved = f"cd /; mv {ROOT} {place}; ln -s {place} {ROOT}; chown {owner} {place}/bin/ptxas"
    lab.sh(job(BUILDS) + TOOLKIT + f"chmod a-x bin/ptxas; {moved}")
    commands = [finding["command"] for finding in apply(lab).host["findings"] if finding["code"] == "file-damaged"]
    assert commands == [f"{sudo}chmod a+x {place}/bin/ptxas"]


def test_a_command_that_only_asks_for_the_release_does_not_meet_the_damage(lab):
    lab.sh(job(f"{ROOT}/bin/nvcc --version; echo the loss is not a number; exit 1") + TOOLKIT + ": >bin/ptxas")
    result = apply(lab)
    assert (result.code, result.codes) == (1, []), result.out
