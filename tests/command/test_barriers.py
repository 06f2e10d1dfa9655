"""A program that a real file system refuses. The programs are constructed."""

import pytest

from tests.command.test_apply_command import apply, job
from tests.faults import profile

pytestmark = pytest.mark.slow

HOME = "/home/ada"
MAKES_A_CACHE = "python3 -c 'import os; os.makedirs(os.path.expanduser(\"~/.cache/hub/models/a\"))'"
TOOL = "install -D -o ada -m 644 /bin/true ~ada/bin/ptxas"
RUNS_THE_TOOL = f"python3 -c 'import subprocess; subprocess.run([\"{HOME}/bin/ptxas\"])'"
CHECKS_A_CHILD = "python3 -c 'import subprocess; subprocess.run(\"/opt/start\", shell=True, check=True)'"


def disk(options, place="/mnt/scratch"):
    return f"mkdir -p {place}; mount -t tmpfs -o {options} tmpfs {place}\n"


@pytest.mark.parametrize(
    ("program", "plant", "line"),
    [
        (MAKES_A_CACHE, "mkdir -p ~ada/.cache/hub/models; chown ada ~ada/.cache", f"chown -R ada: {HOME}/.cache/hub"),
        ("mkdir -p ${TRITON_CACHE_DIR:-~/.triton}/a", "mkdir ~ada/.triton", f"chown -R ada: {HOME}/.triton"),
        ("cp /etc/passwd 'best run.pt'", f"touch '{HOME}/best run.pt'", f"chown -R ada: '{HOME}/best run.pt'"),
        ("cat data/train", "install -D -o ada -m 200 /etc/passwd ~ada/data/train", f"chmod u+r {HOME}/data/train"),
        (RUNS_THE_TOOL, TOOL, f"chmod u+x {HOME}/bin/ptxas"),
        ("/opt/start", "echo true >/opt/start", "chmod a+x /opt/start"),
        (CHECKS_A_CHILD, "echo true >/opt/start", "chmod a+x /opt/start"),
    ],
    ids=["left-by-sudo", "a-cache-on-trial", "relative", "unreadable", "tool", "script", "passed-on"],
)
def test_the_advised_line_makes_the_program_work(lab, program, plant, line):
    lab.sh(job(program) + plant)
    result = apply(lab)
    assert (result.code, result.host["changed"]) == (4, False), result
    (finding,) = result.host["findings"]
    assert finding["command"].removeprefix("sudo ") == line
    lab.sh(line)
    assert lab.login("sh /opt/job.sh", "ada").code == 0


@pytest.mark.parametrize(
    ("program", "plant", "summary"),
    [
        ("mkdir -p /data/a", "", "ada may not write to /, where the command wants /data"),
        ("cat /root/data", "", "ada may not enter /root"),
        ("touch shared/a/b", disk("mode=755", "~ada/shared") + "mkdir ~ada/shared/a", "ada may not write to"),
        ("echo a >/mnt/scratch/a", disk("ro"), "The disk at /mnt/scratch is mounted read-only"),
        ("cp /bin/bash /mnt/scratch/a", disk("size=64k"), "The disk at /mnt/scratch is full"),
        ("touch /mnt/scratch/a", disk("nr_inodes=1"), "The disk at /mnt/scratch cannot hold any more files"),
        ("/mnt/scratch/true", disk("noexec") + "cp /bin/true /mnt/scratch", "/mnt/scratch/true is on a disk that is"),
    ],
    ids=["absent", "another-home", "mounted-in-the-home", "read-only", "full", "no-inodes", "noexec"],
)
def test_what_is_not_the_users_to_take_is_only_named(lab, program, plant, summary):
    lab.sh(job(program) + plant)
    result = apply(lab)
    (finding,) = result.host["findings"]
    assert (result.code, finding["command"]) == (4, None)
    assert finding["summary"].startswith(summary)


@pytest.mark.parametrize(
    "program",
    [
        "echo 'git@example.org: Permission denied (publickey).'",
        "echo '/opt/job.sh: bind: Permission denied'",
        "echo \"Permission denied: '/tmp/open-to-all'\"",
        "echo \"No space left on device: '/tmp/a'\"",
        "ls /root; echo the loss is not a number",
    ],
    ids=["ssh", "socket", "open", "roomy", "got-over-it"],
)
def test_words_that_the_machine_does_not_bear_out_blame_nothing(lab, program):
    lab.sh(job(f"{program}; exit 1"))
    result = apply(lab, before="cd /opt; ")
    assert (result.code, result.codes) == (1, []), result


def test_a_variable_that_leads_to_the_closed_place_is_the_one_cause(lab):
    lab.sh(job("mkdir -p ${HF_HOME:-~/hub}/a") + profile("export HF_HOME=/root/hub", f"{HOME}/.profile"))
    result = apply(lab)
    assert (result.code, result.codes) == (0, ["bad-variable"]), result
