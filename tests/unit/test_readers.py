"""The readers of ELF files, the loader's cache and the kernel log."""

import ctypes.util
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufix.model.kernel_log import xids_in
from gpufix.model.machine import Xid
from gpufix.model.names import is_python
from gpufix.onhost.probes.elf import exported_number, parse_elf
from gpufix.onhost.probes.ldconfig import parse_cache, probe_loader_settings, read_conf
from gpufix.onhost.reading import read_text

CACHE = probe_loader_settings().cache
LIBRARY = Path(CACHE[ctypes.util.find_library("dl")][0]).read_bytes()
DAMAGE = st.lists(st.tuples(st.integers(0, 1023), st.integers(0, 255)), max_size=8)


def damaged(data, changes):
    data = bytearray(data)
    for position, byte in changes:
        data[position] = byte
    return bytes(data)


def test_the_cache_reads_as_ldconfig_prints_it():
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin")
    listing = subprocess.run([ldconfig, "-p"], capture_output=True, text=True, check=True).stdout
    printed = re.findall(r"\t(\S+) \(libc6,(?:x86-64|AArch64).*\) => (.+)", listing)
    assert printed
    assert [(name, path) for name, paths in CACHE.items() for path in paths] == printed


def test_a_library_is_told_from_its_broken_copies():
    assert parse_elf(LIBRARY) == ("ok", "libdl.so.2", False, False)
    assert parse_elf(b"").state == "empty"
    assert parse_elf(b"INPUT(libcuda.so.1) /* a linker script */").state == "corrupt"
    assert parse_elf(LIBRARY[:2000]).state == "corrupt"
    assert parse_elf(damaged(LIBRARY, [(4, 1)])).state == "wrong-architecture"
    assert parse_elf(damaged(LIBRARY, [(18, 243)])).state == "wrong-architecture"


@given(DAMAGE)
def test_damaged_binary_files_still_get_an_answer(changes):
    assert parse_elf(damaged(LIBRARY, changes)).state in ("ok", "corrupt", "wrong-architecture")
    assert exported_number(damaged(LIBRARY, changes), "cudnn_graph_version") is None
    assert len(parse_cache(damaged(Path("/etc/ld.so.cache").read_bytes(), changes))) <= len(CACHE) * 100


def test_conf_files_are_read_in_order_and_a_loop_ends(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "main").write_text("/first # why\ninclude d/*.conf\n/last\n")
    (tmp_path / "d/b.conf").write_text(f"include {tmp_path}/main\n/b c\r\n")
    (tmp_path / "d/a.conf").write_text("/a")
    os.mkfifo(tmp_path / "d/c.conf")
    entries = read_conf(str(tmp_path / "main"), set())
    assert [(entry.folder, entry.line) for entry in entries] == [("/first", 1), ("/a", 1), ("/b c", 2), ("/last", 3)]


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("NVRM: Xid (PCI:0000:3b:00): 48, pid=1, An uncorrectable error", [Xid("0000:3b:00", 48)]),
        ("NVRM: Xid (0000:01:00): 13, Graphics Exception", [Xid("0000:01:00", 13)]),
        ("NVRM: GPU 0000:01:00.0: GPU has fallen off the bus.", [Xid("0000:01:00.0", 79)]),
        ("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04", []),
    ],
)
def test_xids_in_constructed_log_lines(line, found):
    assert list(xids_in(line)) == found


def test_a_kernel_setting_can_be_read():
    assert read_text("/proc/sys/kernel/osrelease") == f"{os.uname().release}\n"


def test_an_interpreter_is_known_by_its_whole_name():
    interpreters = ["python", "/usr/bin/python3.12", "/opt/env/bin/python3.13t", "/usr/libexec/platform-python"]
    others = ["/opt/python3/bin/cmake", "/usr/bin/python3-config", "build_python_docs"]
    assert list(filter(is_python, interpreters + others)) == interpreters
