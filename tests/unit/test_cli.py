"""The command line as a user meets it, on recorded snapshots."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from gpufix.cli.app import app
from gpufix.report.effects import CONDITIONS
from tests.recorded import recorded_directory, recorded_file

RECORDED = recorded_directory()
STUB = recorded_file("stub-in-profile")
GPUFIX = [sys.executable, "-m", "gpufix"]


def gpufix(*arguments):
    return subprocess.run([*GPUFIX, *arguments], capture_output=True, text=True, check=False)


def in_a_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    env = {"TERM": "xterm", "LANG": "C.UTF-8", **variables}
    with subprocess.Popen([*GPUFIX, *arguments], stdin=theirs, stdout=theirs, env=env), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += terminal.read(4096)
    return shown.decode()


def test_json_has_the_promised_keys():
    done = gpufix("plan", "--snapshot", STUB, "--format", "json")
    report = json.loads(done.stdout)
    (host,) = report["hosts"]
    assert (done.returncode, report["format"], report["run"], host["status"]) == (3, 1, None, "changes-pending")
    assert host["platform"]["kind"] == "container"
    assert {"name", "changed"} <= set(host)
    assert {"code", "severity", "summary", "evidence", "action"} <= set(host["findings"][0])
    assert {"id", "kind", "summary", "finding", "disruptive", "reversible"} <= set(host["steps"][0])
    assert {"name", "result", "device", "detail"} <= set(host["checks"][0])


@pytest.mark.parametrize("options", [[], ["--verbose"]], ids=str)
def test_piped_text_is_plain_and_leads_with_the_answer(options):
    text = gpufix("plan", "--snapshot", STUB, *options).stdout
    assert text.startswith("A stub is loaded in place of the driver's libcuda.so.1 (libcuda-stub).\n")
    assert "\x1b" not in text
    assert "set by /etc/profile.d/site.sh:1" in text
    assert "+ LD_LIBRARY_PATH=/opt/app/lib:$LD_LIBRARY_PATH\n" in text
    assert text.endswith(" gpufix apply\n")
    for detail in ("wanted", "Checks", "changes-pending: 1 error, 1 step to run.\n"):
        assert (detail in text) == bool(options)


def test_a_terminal_gets_colour_and_80_columns_unless_told_otherwise():
    coloured = in_a_terminal("plan", "--snapshot", RECORDED)
    plain = in_a_terminal("plan", "--snapshot", RECORDED, NO_COLOR="1")
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    # Diffs, lines to paste and single paths are never broken, so that they can be copied.
    too_long = [
        line
        for line in plain.splitlines()
        if len(line) > 80 and not re.match(r" {6}([-+]|RUN|ENV|docker|\S+ -m gpufix) | *(\S+|`[^`]+`\S*)$", line)
    ]
    assert too_long == []


def test_a_hosts_text_cannot_drive_the_terminal(tmp_path):
    hostile = STUB.read_text().replace("site.sh", r"\u001b]0;x\u0007[red]\udcff\u202e\nok: fine")
    (tmp_path / "h.json").write_text(hostile)
    text = gpufix("plan", "--snapshot", tmp_path / "h.json").stdout
    assert r"\x1b]0;x\x07[red]\udcff\u202e\nok: fine" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda text: text[:200], r"bad.json:\d+: this is not valid JSON"),
        (lambda text: "[]", "bad.json:1: this is not a snapshot"),
        (lambda text: "[" * 100_000, "bad.json:1: "),
        (lambda text: text.replace('"format": 1', '"format": 9'), "format 9 is not known"),
        (lambda text: text.replace('"uid": 0', '"uid": "0"'), r"bad.json:\d+: subject.uid: expected a whole number"),
        (lambda text: text.replace('"route"', '"x"'), r"bad.json:\d+: login.libraries.*the key 'route' is missing"),
    ],
)
def test_a_bad_snapshot_is_named_with_its_cause(tmp_path, alter, message):
    (tmp_path / "bad.json").write_text(alter(STUB.read_text()))
    done = gpufix("plan", "--snapshot", tmp_path / "bad.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(f"gpufix: .*{message}.*\n", done.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "-r", "atuo"], "did you mean 'auto'"),
        (["plan", "--snapshot", "/no/such.json"], "No such file"),
        (["plan", "--user", "no such user"], "there is no user named"),
        (["plan", "--kind", "docker"], "the kinds are linux, wsl2, container"),
        (["plan", "--kind", "linux", "--snapshot", STUB], "--kind needs the machine"),
        (["verify", "--check", "cudn"], "did you mean 'cudnn'"),
        (["snapshot", "-o", "/no/such/folder/x.json"], "No such file"),
    ],
)
def test_bad_usage_exits_2_with_one_line(arguments, message):
    done = gpufix(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("name", "other"), [("plan", "doctor"), ("apply", "fix")])
def test_a_guessed_name_is_the_same_command(name, other):
    commands = get_command(app).commands
    assert commands[other].callback.__wrapped__ is commands[name].callback.__wrapped__
    assert type(commands[other]) is type(commands[name])


@pytest.mark.parametrize("words", ["", "fix", "explain", "recipe", "recipe show"])
def test_help_shows_no_value_after_a_switch(words):
    shown = CliRunner().invoke(app, [*words.split(), "--help"]).output
    assert "--help" in re.sub(r"\x1b\[[\d;]*m", "", shown)
    assert "bool" not in shown.lower()


def test_alone_in_a_script_it_only_prints_help():
    done = gpufix()
    assert (done.returncode, "Usage" in done.stdout) == (2, True)


def test_the_shell_completes_commands_and_options():
    def complete(words):
        env = {"_GPUFIX_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return subprocess.run(GPUFIX, env=env, capture_output=True, text=True, check=False).stdout.split()

    assert complete("gpufix rol") == ["rollback"]
    assert complete("gpufix plan --refr") == ["--refresh"]
    assert complete("gpufix apply -r cuda-") == ["cuda-12", "cuda-13"]


@pytest.mark.parametrize("words", [["--debug", "plan"], ["plan", "--debug"]], ids=" ".join)
def test_debug_adds_the_traceback_before_or_after_the_command(words):
    done = gpufix(*words, "--snapshot", "/no/such.json")
    *logged, message = done.stderr.splitlines()
    assert (done.returncode, done.stdout, message) == (2, "", "gpufix: /no/such.json: No such file or directory")
    assert logged[0] == "debug: gpufix: Traceback (most recent call last):"


def test_debug_logs_an_explained_command_without_its_secret():
    done = gpufix("explain", "--debug", "--no-probe", "--", "false", "--token=hunter2")
    started, ended = done.stderr.splitlines()
    assert started == "debug: local: starting false '--token=***'"
    assert re.fullmatch(r"debug: local: false: exit 1 after [\d.]+ s", ended)


@pytest.mark.parametrize("option", [["--snapshot", STUB], ["--base", "auto"]], ids=lambda option: option[0])
@pytest.mark.parametrize("more", [[], ["--list-hosts"]], ids=["plan", "list"])
def test_a_review_never_runs_a_pyinfra_inventory(tmp_path, option, more):
    inventory = tmp_path / "inventory.py"
    inventory.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nhosts = []\n")
    done = gpufix("plan", "-i", inventory, *option, *more)
    assert done.returncode == 2
    assert done.stderr.startswith(f"gpufix: {inventory}: a pyinfra inventory is Python code.")
    assert not (tmp_path / "ran").exists()


def test_help_lists_every_condition_of_fail_on():
    (option,) = (each for each in get_command(app).commands["plan"].params if each.name == "fail_on")
    assert f": {', '.join(CONDITIONS)}, a status" in option.help


def test_plan_starts_its_probe_before_the_models_of_the_answer_load():
    script = "import sys, gpufix.cli.plan; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "gpufix.hosts.local" in loaded
    assert not {f"gpufix.model.{name}" for name in ("machine", "view", "steps", "packages", "journal")} & set(loaded)
