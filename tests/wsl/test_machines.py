"""Telling the kinds of WSL apart, what Windows must do, and each route by which a Linux driver wins."""

import pytest

from gpufix.onhost.probes.wsl import driver_in_inf, is_switched_on
from tests.packages.conftest import SETUP
from tests.wsl.hosts import BOTH_NAMES_LOAD, LIB, PACKAGES, START, SYSTEM, finding, library, loaded, recipe, wsl2

HEALTHY = wsl2("552.44", "12.4") + BOTH_NAMES_LOAD
CUSTOM = "echo 6.6.1-mine >/run/fake/osrelease\n"
STORE = "/usr/lib/wsl/drivers/nv_dispi.inf_amd64_1"
INTRUDER = f"dpkg -i /srv/nvidia/debian12/*/libcuda1_570*.deb\n{START}"
CONF = "/etc/ld.so.conf.d"


@pytest.mark.parametrize(
    ("state", "kind", "wsl", "words"),
    [
        ("", "wsl2", 2, None),
        (CUSTOM + "rmdir /run/WSL", "wsl2", 2, None),
        ("touch /.dockerenv; mkdir /run/systemd; echo wsl >/run/systemd/container", "wsl2", 2, None),
        ("rmdir /run/WSL; touch /.dockerenv", "container", 2, None),
        ("rmdir /run/WSL; touch /.dockerenv; rm /dev/dxg", "container", 2, "--gpus all"),
        (CUSTOM + "rm /dev/dxg", "wsl2", 2, ".wslconfig"),
        ("rm /dev/dxg; printf '[gpu]\\r\\nenabled = false\\r\\n' >/etc/wsl.conf", "wsl2", 2, "enabled=true"),
        (f"rm {LIB}/libcuda*", "wsl2", 2, "Do not install a Linux driver"),
        ("echo 4.4.0-19041-Microsoft >/run/fake/osrelease; rm /dev/dxg", "linux", 1, "wsl --set-version"),
    ],
    ids=["stock", "custom", "imported", "container", "no-gpu-given", "no-dxg", "gpu-off", "no-driver", "wsl1"],
)
def test_each_kind_is_told_apart_under_sudo_and_gets_no_step(lab, state, kind, wsl, words):
    lab.sh(HEALTHY + state)
    result = lab.login("sudo gpufix plan --format json", "ops")
    platform = result.host["platform"]
    assert (platform["kind"], platform["wsl"], result.host["steps"]) == (kind, wsl, []), result.out
    assert (result.code, len(result.codes)) == ((4, 1) if words else (0, 0)), result.out
    assert words is None or words in result.host["findings"][0]["action"]


@pytest.mark.parametrize(
    "route",
    [
        "",
        f"echo {SYSTEM} >{CONF}/00-cuda.conf; ldconfig",
        f"mv {CONF}/ld.wsl.conf /tmp; ldconfig; mv /tmp/ld.wsl.conf {CONF}",
        f"rm {CONF}/ld.wsl.conf; ldconfig; printf '[automount]\\nldconfig=false\\n' >/etc/wsl.conf",
    ],
    ids=["only-libcuda.so", "earlier-conf", "stale-cache", "no-ld.wsl.conf"],
)
@pytest.mark.slow
def test_a_packaged_libcuda_is_removed_by_whichever_route_it_wins(lab, route):
    lab.sh(wsl2() + SETUP["apt"] + INTRUDER + route)
    assert not lab.works("link")
    applied = lab.gpufix("apply --yes")
    assert (applied.code, applied.codes) == (0, ["wsl-linux-driver"]), applied.out
    lab.sh("ldconfig")
    assert loaded(lab, "libcuda.so") == loaded(lab, "libcuda.so.1") == {f"{LIB}/libcuda.so.1"}
    assert lab.works("link")


@pytest.mark.slow
def test_dnf_removes_the_driver_excludes_it_and_can_put_it_back(lab):
    repository = "printf '[cuda]\\nname=cuda\\nbaseurl=file:///srv/nvidia/rhel9/$basearch\\ngpgcheck=0\\n'"
    install = "dnf -qy install nvidia-driver-cuda"
    lab.sh(f"{wsl2()}{SETUP['dnf']}{repository} >/etc/yum.repos.d/cuda.repo; {install} nvidia-container-toolkit")
    before = lab.sh("rpm -qa | sort; cat /etc/dnf/dnf.conf")
    applied = lab.gpufix("apply --yes")
    assert (applied.code, applied.codes) == (0, ["wsl-linux-driver"]), applied.out
    assert lab.sh("rpm -qa --qf '%{NAME} ' 'nvidia-driver*' 'nvidia-container*'") == "nvidia-container-toolkit "
    assert lab.run(install).code != 0
    undone = lab.gpufix("rollback --yes")
    assert undone.code == 0, undone.out
    assert lab.sh("rpm -qa | sort; cat /etc/dnf/dnf.conf") == before


def test_windows_libraries_are_listed_whole_where_wsl_does_not_list_them(lab):
    lab.sh(wsl2() + f"rm {CONF}/ld.wsl.conf; ldconfig")
    applied = lab.gpufix("apply --yes")
    assert (applied.code, applied.codes[0]) == (0, "libcuda-not-found"), applied.out
    assert lab.works() and lab.works("link")


@pytest.mark.parametrize(
    ("text", "lowest"),
    [
        ('toolkit: "13.0"', "580.88"),
        ('driver: ">=572.5"', "572.5"),
        ('driver: ">=555.42.02"', "555.85"),
        ('driver: "550"', None),
    ],
)
def test_the_lowest_windows_driver_for_a_recipe_is_named(lab, text, lowest):
    # Without nvidia-smi, the version comes from the driver store.
    inf = f"mkdir -p {STORE}; touch {STORE}/libcuda.so.1.1; echo 'DriverVer = 04/11/2024, 31.0.15.5244' >{STORE}/nv.inf"
    lab.sh(HEALTHY + f"rm {LIB}/nvidia-smi; {inf}")
    result = lab.gpufix(f"plan {recipe(lab, text)}")
    assert (result.codes, result.host["steps"]) == (["wsl-host-action"] * bool(lowest), []), result.out
    assert not lowest or f"{lowest} or later, and this is 552.44" in result.host["findings"][0]["summary"]


@pytest.mark.slow
def test_a_toolkit_comes_without_a_driver(lab):
    before = lab.sh(HEALTHY + SETUP["apt"] + PACKAGES)
    mirror = "{nvidia: {mirror: 'file:///srv/nvidia', fingerprint: $(cat /srv/fingerprint)}}"
    wish = recipe(lab, f"driver: present\ntoolkit: present\nverify: [cuda]\nrepositories: {mirror}")
    applied = lab.gpufix(f"apply --yes {wish}")
    assert applied.code == 0, applied.out
    added = set(lab.sh(PACKAGES).splitlines()) - set(before.splitlines())
    assert {line.split()[0] for line in added} - {"g++"} == {"cuda-nvcc-12-9", "cuda-toolkit-12-9"}


def test_the_loader_is_not_led_to_a_linux_drivers_video_libraries(lab):
    lab.sh(HEALTHY + "mkdir /opt/linux-driver")
    for name in ("libnvcuvid.so.1", "libnvidia-encode.so.1"):
        lab.sh(library(f"/opt/linux-driver/{name}", options=f"-Wl,-soname,{name}"))
    planned = lab.gpufix(f"plan {recipe(lab, 'verify: [video]')}")
    result = lab.gpufix("verify --check video")
    assert planned.host["steps"] == result.host["steps"] == [], result.out
    assert "Do not install a Linux driver" in finding(result, "driver-incomplete")["action"]


def test_optix_that_does_not_work_is_a_fault_only_for_one_who_asks(lab):
    lab.sh(HEALTHY + f"cp {LIB}/libdxcore.so {LIB}/libnvoptix.so.1; ldconfig")
    result = lab.gpufix("verify")
    assert result.code == 0, result.out
    assert "optixQueryFunctionTable" in finding(result, "wsl-unsupported-feature")["evidence"][0]
    assert "Unified memory is partial" in result.host["findings"][1]["summary"]
    asked = lab.gpufix("verify --check optix")
    assert (asked.code, asked.codes) == (4, ["wsl-unsupported-feature"])


@pytest.mark.parametrize(
    ("windows", "nvidia"), [("31.0.15.5244", "552.44"), ("32.0.16.1062", "610.62"), ("32.0.15.603", "506.03")]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_windows_numbers_become_nvidias(windows, nvidia, encoding):
    assert driver_in_inf(f"[Version]\r\nDriverVer   = 04/11/2024, {windows}\r\n".encode(encoding)) == nvidia


def test_a_switch_counts_only_in_its_own_section():
    settings = "\ufeff[Automount]\r\nenabled = false\r\n# ldconfig=false\r\n[gpu]\r\n\tEnabled=False # off"
    assert is_switched_on(settings, "automount", "ldconfig")
    assert not is_switched_on(settings, "gpu", "enabled")
