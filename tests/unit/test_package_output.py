"""The readers of the package managers' files and output, and of OpenPGP keys, on damaged input. All constructed."""

import base64
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufix.model import openpgp
from gpufix.model.errors import HostError
from gpufix.model.steps import Transaction
from gpufix.model.transactions import PackageChange, Want
from gpufix.onhost.packages import apt_files, dnf
from gpufix.onhost.packages.apt import Apt
from gpufix.onhost.packages.apt_output import preview_in
from gpufix.onhost.packages.manager import check_names, complaint
from gpufix.onhost.process import Finished

APT = """The following additional packages will be installed:
   dkms (3.0.10-8)
Suggested packages:
   menu (2.1.49)
The following packages will be REMOVED:
   nvidia-open (595.91.07-1)
The following NEW packages will be installed:
   dkms (3.0.10-8)
The following packages will be upgraded:
   libcuda1 (580.95.05-1 => 595.91.07-1)
1 upgraded, 1 newly installed, 1 to remove and 4 not upgraded.
Need to get 1,204 kB of archives.
After this operation, 3,145 kB of additional disk space will be used.
'http://example.org/a.deb' a.deb 1204000 SHA256:00
"""
DNF_4 = """Upgrading:
 nvidia-driver-cuda-libs  x86_64  3:595.91.07-1  cuda  50 M
     replacing  nvidia-old.x86_64 3:580.95.05-1
Removing dependent packages:
 site-app  noarch  1-1  @base  0

Total download size: 1.5 G
Operation aborted.
"""
DNF_5 = """Package Arch Version Repository Size
Upgrading:
 nvidia-driver-cuda-libs  x86_64  3:595.91.07-1  cuda  150.0 MiB
   replacing nvidia-driver-cuda-libs x86_64 3:580.95.05-1 cuda 149.0 MiB
   replacing nvidia-old x86_64 3:580.95.05-1 cuda 1.0 MiB
Removing dependent packages:
 site-app  noarch  0:1-1  base  0.0 B

Total size of inbound packages is 2 GiB. Need to download 1.5 GiB.
Operation aborted by the user.
"""
STATUS = """Package: dpkg\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1.21

Package: libcuda1\nStatus: hold ok half-configured\nArchitecture: i386\nVersion: 580.95.05-1
"""
INSTALL = Transaction((Want("libcuda1"),))


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        junk = draw(st.text(" \n\r.,:[]()'0kMé\0", max_size=4))
        text = text[:start] + junk + text[start + draw(st.integers(0, 12)) :]
    return text


def answering(kind, output, code):
    class Answering(kind):
        def query(self, tool, *arguments, cwd="/"):
            return Finished(code, output, "")

    return Answering({})


def test_apts_lists_are_read():
    preview = preview_in(APT, {"libcuda1": "580.95.05-1", "nvidia-open": "580.95.05-1"})
    assert preview.changes == (
        PackageChange("dkms", None, "3.0.10-8"),
        PackageChange("libcuda1", "580.95.05-1", "595.91.07-1"),
        PackageChange("nvidia-open", "580.95.05-1", None),
    )
    assert (preview.download_bytes, preview.disk_bytes) == (1_204_000, 3_145_000)


@pytest.mark.parametrize("words", ["will be REMOVED", "1 upgraded"])
def test_a_reworded_list_is_an_error_and_not_a_smaller_transaction(words):
    assert "do not add up" in preview_in(APT.replace(words, "other words"), {}).error


@pytest.mark.parametrize("output", [DNF_4, DNF_5], ids=["dnf 4", "dnf 5"])
def test_dnfs_table_is_read(output, monkeypatch):
    monkeypatch.setattr(dnf.os, "geteuid", lambda: 0)
    preview = answering(dnf.Dnf, output, 1).simulate(INSTALL)
    assert preview.removals == ("nvidia-old", "site-app")
    assert (preview.changes[0].new, preview.download_bytes) == ("3:595.91.07-1", 3 << 29)


@given(damaged(APT), damaged(DNF_4 + DNF_5))
def test_damaged_output_still_gives_a_preview(apt_output, dnf_output):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dnf.os, "geteuid", lambda: 0)
        for kind, output in ((Apt, apt_output), (dnf.Dnf, dnf_output)):
            preview = answering(kind, output, 0).simulate(INSTALL)
            assert all(change.name in output for change in preview.changes)
            assert min(preview.download_bytes, preview.disk_bytes) >= 0


@given(damaged(STATUS))
def test_a_damaged_status_file_still_gives_packages(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "status"
    file.write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apt_files, "_STATUS", str(file))
        assert all(package.version in text for package in apt_files.installed())


def test_a_complaint_holds_no_password():
    said = complaint(Finished(100, "", "E: Failed to fetch https://ada:hunter2@example.org/x?token=hunter2  401"))
    assert said == "E: Failed to fetch https://example.org/x 401"


@pytest.mark.parametrize("want", [Want("-oAPT::x=y"), Want("libc6-"), Want("a b"), Want("a", "1;x"), Want("a\n")])
def test_a_name_is_never_an_option_or_a_removal(want):
    with pytest.raises(HostError, match="is not a package"):
        check_names(Transaction((want,)))


@given(st.binary(max_size=60), st.sampled_from([b"", b"\x99\x00\x20\x04", b"\xc6\xff", b"\xc6\x05\x04"]))
def test_a_damaged_key_is_refused_or_has_whole_fingerprints(junk, start):
    packets = start + junk
    armoured = b"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n%s\n-----END PGP PUBLIC KEY BLOCK-----" % base64.b64encode(
        packets
    )
    for data in (packets, armoured):
        with contextlib.suppress(ValueError):
            assert {len(each) for each in openpgp.fingerprints(openpgp.dearmour(data))} <= {40, 64}
