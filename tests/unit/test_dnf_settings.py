"""dnf's files, and the limit and the pins that gpufix works out for it. All constructed."""

import fnmatch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpufix.edits.upgrade_limit import limit_in, patterns_for, with_limit
from gpufix.model.names import version_key
from gpufix.model.transactions import Pin, Want
from gpufix.onhost.packages import dnf_files, dnf_output, dnf_pins

RELEASES = st.builds("{}.{}.{:02}".format, st.integers(578, 601), st.integers(8, 190), st.integers(0, 21))
OFFERED = """@cuda-toolkit-12-8 0:12.8.0-1
cuda-compiler-12-8 >= 12.8.0
cuda-toolkit-config-common >= 12.8.57
@cuda-compiler-12-8 0:12.8.0-1
/bin/sh
cuda-nvcc-12-8(x86-64) >= 12.8.61

@cuda-compiler-12-8 0:12.8.1-1
cuda-nvcc-12-8(x86-64) >= 12.8.93
@cuda-nvcc-12-8 0:12.8.61-1
@cuda-nvcc-12-8 0:12.8.61-2
@cuda-nvcc-12-8 0:12.8.93-1
@cuda-toolkit-config-common 0:12.8.57-1
"""


@given(RELEASES, RELEASES, st.sampled_from([1, 3]))
@example("580.95.05", "580.95.05", 3)
@example("570.133.07", "570.86", 3)
def test_a_limit_excludes_exactly_the_later_releases(limit, release, length):
    series = ".".join(limit.split(".")[:length])
    package = f"nvidia-driver-3:{release}-1.el9.x86_64"
    is_excluded = any(fnmatch.fnmatchcase(package, pattern) for pattern in patterns_for(series))
    assert is_excluded == (version_key(release)[:length] > version_key(series))


@pytest.mark.parametrize(
    "settings",
    ["[main]\nbest=1\n", "[main]\nexclude=kernel* a\nbest=1\n", "[main]\r\nexcludepkgs=*nvidia*-3:590.*\r\n[x]\r\n"],
)
def test_a_limit_is_replaced_and_lifted_without_a_trace(settings, tmp_path, monkeypatch):
    limited = with_limit(with_limit(settings, "570.211.01"), "580")
    assert limited == with_limit(settings, "580")
    assert with_limit(limited, None) == settings
    (tmp_path / "dnf.conf").write_text(limited)
    monkeypatch.setattr(dnf_files, "DNF_SETTINGS", str(tmp_path / "dnf.conf"))
    assert limit_in(dnf_files.excludes()) == "580"


def test_a_toolkits_parts_are_taken_as_it_declares_them():
    toolkit = Want("cuda-toolkit-12-8", "12.8.0-1")
    pin = Pin("*-12-8", toolkit.version, as_declared=True)
    assert dnf_pins.pinned_dependencies([toolkit], [pin], dnf_pins.requirements_in(OFFERED)) == [
        Want("cuda-compiler-12-8", "12.8.0-1"),
        Want("cuda-nvcc-12-8", "12.8.61-2"),
    ]


def test_locks_are_read_however_they_are_written(monkeypatch):
    entries = "# Added today\nnvidia-open-3:580.95.05-1.*\n3:libnvidia-ml-580.95.05-1.*\n"
    entries += "cuda-nvcc-12-8-12.8.*\n*nvidia*580*\n!a-0:1"
    monkeypatch.setattr(dnf_files, "read_text", lambda _path: entries)
    assert dnf_files.locked_names(is_dnf_5=False) == ["nvidia-open", "libnvidia-ml", "cuda-nvcc-12-8", "*nvidia*580*"]


def test_dnf_5s_overrides_turn_repositories_on_and_off(tmp_path, monkeypatch):
    (tmp_path / "a.repo").write_text("[cuda-a]\nbaseurl=http://a\n[b]\nbaseurl=http://b\nenabled=0\n")
    (tmp_path / "overrides").mkdir()
    (tmp_path / "overrides/99-config_manager.repo").write_text("[cuda-*]\nenabled=0\n[b]\nenabled=1\n")
    monkeypatch.setattr(dnf_files, "_OVERRIDES_OF_DNF_5", [str(tmp_path / "overrides")])
    assert [source.suite for source in dnf_files.sources([str(tmp_path)], is_dnf_5=True)] == ["b"]
    assert [source.suite for source in dnf_files.sources([str(tmp_path)], is_dnf_5=False)] == ["cuda-a"]


def test_an_error_in_dnf_4s_shell_is_a_refusal_although_it_ends_with_0():
    assert dnf_output.is_refusal(0, "Error: Unable to find a match: nope\nError: Operation aborted.\n")
    assert not dnf_output.is_refusal(0, "Total size: 42 k\nError: Operation aborted.\nNothing to do.\n")
