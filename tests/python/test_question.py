"""What a real interpreter says of its path."""

import os
import shlex
import sys

from gpufix.model.python import Python
from gpufix.model.view import LOGIN
from gpufix.onhost.accounts import account_of
from gpufix.onhost.probes.interpreter import ask
from gpufix.onhost.probes.ldconfig import probe_loader_settings
from gpufix.onhost.probes.shell import Shell


def asked(interpreter, **variables):
    subject = account_of(os.geteuid())._replace(uid=1000)  # Root would not run what lies in a temporary directory.
    return ask(Python(str(interpreter), "--python"), Shell(LOGIN, variables, subject, probe_loader_settings()))


def test_a_module_called_json_and_an_odd_name_on_the_path_do_not_spoil_the_answer(tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9 '\n\xc3\xa9")
    directory.mkdir()
    (directory / "json.py").write_text("raise SystemExit('mine')")
    python = asked(sys.executable, PYTHONPATH=str(directory))
    assert (python.trouble, python.path[0], python.prefix) == (None, str(directory), sys.prefix)


def test_a_wrapper_may_print_around_the_answer_and_even_quote_the_question(tmp_path):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nprintf "starting %s" "$*"; {shlex.quote(sys.executable)} "$@"; echo done\n')
    wrapper.chmod(0o755)
    python, plain = asked(wrapper), asked(sys.executable)
    assert (python.executable, python.path) == (sys.executable, plain.path)
    assert python.version == ".".join(map(str, sys.version_info[:3]))
