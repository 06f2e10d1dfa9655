"""Files, tools and accounts that are out of the ordinary get an answer and no traceback. All constructed."""

import http.server
import json
import os
import threading

import pytest

from gpufix.model.errors import HostError
from gpufix.model.installs import Choice, PackageNeed
from gpufix.model.outside import ContainerHost, Runtime
from gpufix.model.steps import CreateEnvironment, Transaction
from gpufix.model.transactions import Key
from gpufix.onhost.checks import container
from gpufix.onhost.exposure import exposed_source
from gpufix.onhost.installers import conda, resolve, wheels
from gpufix.onhost.installers.tools import Unanswered
from gpufix.onhost.packages import apt, dnf_files, manager
from gpufix.onhost.packages.dnf import Dnf
from gpufix.onhost.packages.keys import verified_key
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.icd import probe_manifests
from gpufix.onhost.probes.notebooks import known_pythons
from gpufix.onhost.program.damage import damaged_among
from gpufix.onhost.runner.outside import create_environment

LATIN_1_COMMENT = "# geändert\n".encode("latin-1")
UNLISTED_UID = 54321


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_a_simulation_that_hangs_is_not_taken_for_nothing_to_do(tmp_path, monkeypatch):
    hanging = script(tmp_path / "apt-get", "exec sleep 30")
    monkeypatch.setattr(manager, "find_tool", lambda name: hanging)
    monkeypatch.setattr(manager, "_QUERY_DEADLINE", 0.1)
    with pytest.raises(HostError, match="apt-get gave no answer"):
        apt.Apt({}).simulate(Transaction(remove=("libcuda1",)))


def test_apts_preferences_need_not_be_utf_8(tmp_path, monkeypatch):
    monkeypatch.setattr(apt, "read_text", lambda path: os.fsdecode(LATIN_1_COMMENT))
    with apt.Apt({})._command(Transaction(remove=("libcuda1",)), ()) as command:
        setting = next(word for word in command if word.startswith("Dir::Etc::Preferences="))
        with open(setting.partition("=")[2], "rb") as file:
            assert file.read() == LATIN_1_COMMENT


def test_dnfs_repository_files_need_not_be_utf_8(tmp_path, monkeypatch):
    (tmp_path / "site.repo").write_bytes(LATIN_1_COMMENT)
    monkeypatch.setattr(dnf_files, "repository_directories", lambda is_dnf_5: [str(tmp_path)])
    Dnf({}).look_from(str(tmp_path / "private"), ())
    assert [file.read_bytes() for file in (tmp_path / "private/repos").iterdir()] == [LATIN_1_COMMENT]


@pytest.fixture
def garbling_server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"not HTTP at all\r\n")

        do_HEAD = do_GET

    monkeypatch.setattr(os, "environ", {})  # No proxy comes in, and a fetch's variables do not get out.
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/file"


def test_a_key_from_a_server_that_garbles_its_answer_is_refused(garbling_server):
    with pytest.raises(HostError, match="cannot be read"):
        verified_key(Key(url=garbling_server, fingerprint="0" * 40, path="/etc/key.asc"), Dnf({}))


def test_a_wheel_on_a_server_that_garbles_its_answer_has_no_size(garbling_server):
    assert wheels._size_of(garbling_server, {}) is None


def need_of(interpreter):
    return PackageNeed(interpreter, "/opt/env", "conda", "torch", (Choice(("torch",)),))


@pytest.mark.parametrize("output", ["", "Welcome to the cluster", "[]", '{"actions": {"LINK": [{"name": "a"}]}}'])
def test_a_conda_whose_answer_cannot_be_read_leaves_the_question_open(tmp_path, output):
    tool = script(tmp_path / "conda", f"echo '{output}'")
    need = need_of("python")
    with pytest.raises(Unanswered, match="cannot be read"):
        conda.solve(need, need.choices[0], (tool,), {})


@pytest.mark.parametrize("body", ["true", "echo Goodbye"])
def test_an_interpreter_that_does_not_answer_leaves_the_question_open(tmp_path, body):
    with pytest.raises(Unanswered, match="does not say where"):
        resolve._layout_of(need_of(script(tmp_path / "python", body)), {})


def test_a_user_whom_passwd_does_not_list_hears_why_conda_failed_but_no_password(tmp_path, monkeypatch):
    tool = script(tmp_path / "conda", "echo cannot reach https://ann:hunter2@mirror.invalid/; exit 1")
    monkeypatch.setattr(os, "geteuid", lambda: UNLISTED_UID)
    change = CreateEnvironment(tool, str(tmp_path / "env"), ("pocl",), "12.4")
    with pytest.raises(HostError, match=r"conda failed: cannot reach https://mirror\.invalid/"):
        create_environment(change, {}, str(tmp_path / "log"))


def check_docker(tmp_path, monkeypatch, uid):
    docker = script(tmp_path / "bin/docker", f"touch {tmp_path}/ran; exit 1")
    (tmp_path / "bin").chmod(0o777)
    monkeypatch.setattr(container, "container_tool", lambda name: docker)
    monkeypatch.setattr(container, "_make_root", lambda root: None)
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    (result,) = container.check_containers(ContainerHost(runtimes=(Runtime("docker"),)), 5, asked=True)
    assert result.result == "skipped"
    return result.detail


def test_the_container_check_serves_a_user_whom_passwd_does_not_list(tmp_path, monkeypatch):
    assert "does not answer this user" in check_docker(tmp_path, monkeypatch, UNLISTED_UID)
    assert (tmp_path / "ran").exists()


def test_root_does_not_run_a_docker_that_others_can_replace(tmp_path, monkeypatch):
    assert "root does not run" in check_docker(tmp_path, monkeypatch, 0)
    assert not (tmp_path / "ran").exists()


def test_dots_in_a_path_do_not_hide_a_directory_that_others_can_write(tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "could-be-a-link").mkdir()
    up = "../" * len(tmp_path.parts)
    assert exposed_source(["/bin/sh"], {}, str(tmp_path)) is None
    assert exposed_source([f"could-be-a-link/{up}bin/sh"], {}, str(tmp_path))


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "PYTHONPATH"])
def test_a_relative_search_path_leads_into_the_commands_directory(tmp_path, variable):
    tmp_path.chmod(0o777)
    assert exposed_source(["/bin/sh"], {variable: "/usr/lib:."}, str(tmp_path))
    assert exposed_source(["/bin/sh"], {variable: "/usr/lib:."}, "/usr") is None


@pytest.mark.parametrize("name", ["/a b\0/c", "/a b\ud800/c"])
def test_names_that_no_file_can_have(tmp_path, name):
    assert read_elf(name).state == "dangling"

    manifest = tmp_path / "icd.json"
    manifest.write_text(json.dumps({"ICD": {"library_path": name}}))
    search = probe_manifests("vulkan", {"VK_DRIVER_FILES": str(manifest)}, "/", lambda library: True)
    assert [icd.library for icd in search.icds] == [None]

    kernel = tmp_path / ".local/share/jupyter/kernels/odd"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": [f"{name}/python"]}))
    assert "odd" not in [python.name for python in known_pythons(str(tmp_path), {}, None)]


def test_a_garbled_record_does_not_hide_a_damaged_library(tmp_path):
    site = tmp_path / "site-packages"
    record = site / "a-1.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.with_name("INSTALLER").write_text("pip\n")
    record.write_text(f"libb.so{'x' * 200_000}\nlibc.so,,²\nliba.so,sha256=,100\n")
    (site / "liba.so").write_bytes(b"")
    (damaged,) = damaged_among([str(site / "liba.so")])
    assert (damaged.damage, damaged.recorded_size) == ("unloadable", 100)
