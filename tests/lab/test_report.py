"""The report to paste, and the bundle for a vendor."""

import re
from dataclasses import replace

import pytest

from gpufix.knowledge.findings import CATALOGUE
from gpufix.model.distribution import Distribution
from gpufix.model.python import Python
from gpufix.model.report import Finding
from gpufix.model.view import CheckResult
from gpufix.model.wheels import Framework
from gpufix.support import examine
from gpufix.support.summary import summary_of
from tests.faults import PRELUDE, STUB_LINK, profile
from tests.recorded import STORED, read_all, recorded


class Recorded:
    def __init__(self, snapshot):
        self.snapshot = snapshot

    def probe(self, checks, every_present):
        return self.snapshot


@pytest.mark.parametrize("name", sorted(read_all(STORED)))
def test_no_recorded_fault_puts_a_path_or_a_uuid_in_the_report(name):
    examination = examine(Recorded(recorded(name)))
    text = summary_of(examination)
    assert all(f"`{finding.code}`" in text for finding in examination.report.findings)
    for kind in CATALOGUE.values():
        text = text.replace(kind.meaning, "")
    assert not re.search("/|GPU-[0-9a-f]", text)


def test_nothing_private_gets_in_and_the_longest_report_fits():
    healthy = recorded("healthy")
    private = "private"
    torch = Framework("torch", Distribution("torch", f"2.4.0+{private}"), private, cuda="12.4")
    python = Python(private, private, version="3.12.1", frameworks=(torch,))
    snapshot = replace(
        healthy,
        name=private,
        platform=replace(healthy.platform, kernel=f"6.1.0-{private}"),
        login=replace(healthy.login, python=python),
    )
    examination = examine(Recorded(snapshot))
    findings = [Finding(code, "error", private, (private,), private, private) for code in CATALOGUE]
    checks = [CheckResult("cuda", "failed", private, private, cuda_error=number) for number in range(50)]
    report = replace(examination.report, findings=findings, checks=checks, notes=(private,), user=private)
    text = summary_of(replace(examination, report=report))
    assert len(text.splitlines()) == 40
    assert "PyTorch 2.4.0 (CUDA 12.4)" in text
    assert private not in text


def test_a_users_report_is_short_and_names_nobody(lab):
    line = "export LD_LIBRARY_PATH=/home/ada/secret-client/lib:/usr/local/cuda/lib64/stubs"
    lab.sh(PRELUDE + STUB_LINK + "hostname private-box\n" + profile(line, "/home/ada/.profile"))
    report = lab.login("gpufix report", "ada").out
    assert "`libcuda-stub` (error" in report
    assert "- Driver: 580.178.04" in report
    assert "- Failed: `cuda`, with CUDA error 34" in report
    assert not re.search(r"\bada\b|secret-client|private-box|GPU-0a0a", report)


@pytest.mark.slow
def test_a_bundle_lists_what_it_holds_and_overwrites_nothing(lab):
    script = "/usr/bin/nvidia-bug-report.sh"
    lab.sh(profile("#!/bin/sh\necho from NVIDIA | gzip >nvidia-bug-report.log.gz", script) + f"chmod +x {script}")
    listing = lab.login("sudo gpufix report --bundle /tmp/b.tar.gz", "ops").out
    members = lab.sh("tar tzf /tmp/b.tar.gz").replace("gpufix-bundle/", "").split()
    assert re.findall(r"^  (\S+): ", listing, re.MULTILINE) == members
    assert lab.sh("tar xzOf /tmp/b.tar.gz gpufix-bundle/nvidia-bug-report.log.gz | zcat") == "from NVIDIA\n"
    assert lab.sh("stat -c '%U %a' /tmp/b.tar.gz") == "ops 600\n"
    assert "needs root" in lab.login("gpufix report --bundle mine.tar.gz", "ada").out

    lab.sh("echo kept >/tmp/input; ln -s input /tmp/link; ln -s absent /tmp/dangling")
    for path in ("input", "link", "dangling", ".", "no/such"):
        assert lab.run(f"gpufix report --bundle /tmp/{path}").code == 2
    assert lab.sh("cat /tmp/input; test ! -e /tmp/absent") == "kept\n"
