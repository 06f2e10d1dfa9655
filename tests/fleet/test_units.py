"""The parts of a fleet that need no machine."""

import dataclasses
import os
import select
import subprocess
import sys
from types import SimpleNamespace

import pytest

from gpufix.executor.policy import Policy
from gpufix.executor.rollout.hooks import check_names, run_hook
from gpufix.executor.rollout.versions import agree
from gpufix.executor.runs import read_history
from gpufix.model.errors import HostError, InputError
from gpufix.model.journal import Run
from gpufix.model.requests import AskStatus, Outcome
from gpufix.model.transactions import Want
from gpufix.onhost.status import host_status


@pytest.mark.parametrize(("serial", "size"), [(3, 3), ("3", 3), ("10%", 4), ("1%", 1), ("100%", 48)])
def test_batch_sizes(serial, size):
    assert Policy(serial).batch_size(48) == size


@pytest.mark.parametrize("option", ["--serial=0", "--serial=101%", "--serial=1.5", "--max-fail=-1", "--max-fail=²"])
def test_a_bad_share_is_refused_before_anything_else(option):
    argv = [sys.executable, "-m", "gpufix", "apply", option, "--list-hosts"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.startswith(f"gpufix: {option.partition('=')[0]} ")) == (2, True)


@pytest.mark.parametrize("name", ["reboot_timeout", "wait", "hook_timeout", "pause"])
@pytest.mark.parametrize("seconds", [float("nan"), -1])
def test_a_time_that_cannot_be_waited_is_refused(name, seconds):
    with pytest.raises(InputError, match=f"--{name.replace('_', '-')} takes a number of seconds"):
        Policy(**{name: seconds})


@pytest.mark.parametrize(
    "arguments", [["plan", "--list-hosts", "-i", ""], ["rollback", "", "-H", "@local", "--wait=1"]]
)
def test_an_unset_variable_does_not_mean_every_host_or_the_last_run(tmp_path, arguments):
    (tmp_path / "production.ini").write_text("gpu01\n")
    argv = [sys.executable, "-m", "gpufix", *arguments]
    done = subprocess.run(argv, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout, "is empty" in done.stderr) == (2, "", True)


def test_a_hosts_name_stays_text_in_a_hook():
    odd = "gpu $(echo 1)"
    with pytest.raises(InputError, match="GPUFIX_HOST"):
        check_names(Policy(undrain="echo '{host}'"), ["gpu01", odd])
    check_names(Policy(drain='echo "$GPUFIX_HOST"'), [odd])
    with pytest.raises(HostError) as failure:
        run_hook("--drain", 'echo "$GPUFIX_HOST $GPUFIX_RUN"; false', odd, "run", 60)
    assert str(failure.value) == f"the --drain command exited with status 1: {odd} run"


def test_hosts_agree_on_a_patch_but_keep_their_own_branch_and_packages():
    def driver(version, *more):
        return tuple(Want(name, f"{version}-1") for name in ("nvidia-open", *more))

    usual, with_switch = driver("595.91.07"), driver("595.91.07", "nvidia-fabricmanager")
    chosen = {
        "lagging": ("debian", driver("595.45.04")),
        "first": ("debian", usual),
        "second": ("debian", usual),
        "hgx": ("debian", with_switch),
        "pascal": ("debian", driver("580.178.04")),
        "other": ("rhel", driver("595.45.04")),
        "done": ("debian", ()),
    }
    assert agree(chosen) == {**{name: own for name, (_, own) in chosen.items()}, "lagging": usual}


def test_a_glance_reads_the_real_kernels_boot_id():
    with open("/proc/sys/kernel/random/boot_id") as file:
        assert host_status(AskStatus(is_thorough=True)).boot_id == file.readline().strip()


def test_a_hook_ends_with_the_controller(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    program = (
        "from gpufix.executor.rollout.hooks import run_hook; run_hook('--drain', 'sleep 60 >pipe', 'gpu01', 'run', 60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as controller, open(tmp_path / "pipe") as pipe:
        controller.kill()
        controller.wait()
        assert select.select([pipe], [], [], 30)[0], "the hook still holds the pipe"


@pytest.mark.parametrize("absurd", [{"started": 1e300}, {"started": float("nan")}, {"id": "zzz; reboot"}])
def test_an_absurd_run_counts_as_a_damaged_journal(absurd):
    sound = Run("20260131-040000-abcd", 1769832000.0)
    answer = Outcome(runs=(sound, dataclasses.replace(sound, **absurd)))
    history = read_history(SimpleNamespace(name="gpu01", user=None, has_root=True, read=lambda request: answer))
    assert ([run.parts for run in history.runs], len(history.damaged)) == ([(sound,)], 1)
