"""Constructed machines whose packages are named, versioned and tied together as in the real repositories."""

from dataclasses import replace

import pytest

from gpufix.model.machine import Kernel, KernelModule
from gpufix.model.packages import Offers, Package, Source, is_relevant
from gpufix.model.snapshot import Live
from gpufix.model.transactions import PackageChange, Preview
from gpufix.model.view import CheckResult
from gpufix.planner import make_plan
from gpufix.recipe.load import load_recipe
from tests.provision.catalogue import DISTRIBUTIONS, bare, installs, offers, plan_for
from tests.provision.test_rules import DEBIAN, UBUNTU, installed, outline, working

ROCKY = DISTRIBUTIONS["rocky-9.6"]


def offering(distribution, *versions):
    return replace(distribution, own=(*distribution.own, *offers("distro", versions)))


def having(snapshot, *versions):
    packages = (*snapshot.packages.installed, *(Package(*each) for each in versions))
    return replace(snapshot, packages=replace(snapshot.packages, installed=packages))


def booting(distribution, release, **boot):
    return bare(distribution, "ampere", running=Kernel(release), next=Kernel(release), has_initramfs=True, **boot)


def kernel_packages(plan):
    return {name: version for name, version in installs(plan).items() if name.startswith(("kernel", "linux-"))}


@pytest.mark.parametrize(
    ("stem", "version", "release"),
    [
        ("kernel", "5.14.0-570.12.1.el9_6", "5.14.0-570.12.1.el9_6.x86_64"),
        ("kernel-64k", "5.14.0-570.12.1.el9_6", "5.14.0-570.12.1.el9_6.aarch64+64k"),
        ("kernel-uek", "5.15.0-308.179.6.el9uek", "5.15.0-308.179.6.el9uek.x86_64"),
        ("kernel6.12", "1:6.12.40-63.114.amzn2023", "6.12.40-63.114.amzn2023.x86_64"),
    ],
)
def test_an_rpm_kernel_gets_its_own_headers_and_never_half_of_a_newer_kernel(stem, version, release):
    newer, names = version.replace("-", "-1"), (stem, f"{stem}-devel", f"{stem}-devel-matched")
    assert all(is_relevant(name, version) for name in names)
    moved_on = offering(ROCKY, *((name, newer) for name in names))
    assert kernel_packages(plan_for(booting(ROCKY, release), moved_on, "auto")) == dict.fromkeys(names, newer)
    kept = offering(moved_on, *((name, version) for name in names))
    assert kernel_packages(plan_for(booting(ROCKY, release), kept, "auto")) == dict.fromkeys(names[1:], version)


@pytest.mark.parametrize(
    ("distribution", "release"), [(DEBIAN, "6.8.12-4-pve"), (ROCKY, "6.15.1-1.el9.elrepo.x86_64")], ids=["apt", "dnf"]
)
def test_a_sites_own_kernel_is_not_joined_by_the_distributions(distribution, release):
    offered = offering(distribution, ("linux-image-amd64", "6.1.153-1"), ("kernel", "5.14.0-570.x"))
    plan = plan_for(booting(distribution, release), offered, "auto")
    assert not plan.steps
    assert f"Install the headers of kernel {release}" in plan.findings[0].action


@pytest.mark.parametrize("flavour", ["generic-hwe-24.04", "virtual-hwe-24.04"])
def test_headers_and_signed_modules_follow_the_kernel_that_boots(flavour):
    metas = [("linux-image-generic", "6.8.0-60.63"), (f"linux-image-{flavour}", "6.14.0-33.33~24.04.1")]
    stems = ("linux-headers-6.14.0-33-generic", f"linux-headers-{flavour}")
    signed = "linux-modules-nvidia-595-open-generic-hwe-24.04"
    offered = offering(UBUNTU, *metas, *((stem, "6.14.0-33.33~24.04.1") for stem in (*stems, signed)))

    def planned(**boot):
        snapshot = having(booting(UBUNTU, "6.14.0-33-generic", **boot), *metas)
        return set(kernel_packages(plan_for(snapshot, offered, "auto")))

    assert planned() == set(stems)
    assert planned(secure_boot=True) == {signed, f"linux-image-{flavour}"}


def simulated(snapshot, recipe, *changes):
    packages = replace(snapshot.packages, offers=Offers((*UBUNTU.base, *UBUNTU.own)))
    live = Live(preview=Preview(tuple(PackageChange(*change) for change in changes)))
    return make_plan(replace(snapshot, packages=packages, live=live), load_recipe(str(recipe)))


@pytest.mark.parametrize("wish", ["driver: '595'", "driver: absent"])
def test_ubuntus_prebuilt_modules_go_with_their_driver(wish, recipe):
    modules = ("linux-modules-nvidia-580-generic", f"linux-modules-nvidia-580-{UBUNTU.kernel}")
    changes = [(name, "6.8.0-60.63", None) for name in modules]
    findings, steps = outline(simulated(working(), recipe(wish), *changes))
    assert (findings, steps[-1]) == ([("version-drift", "error")], "packages")
    assert "would also remove" in simulated(working(), recipe("driver: {hold: true}"), *changes).findings[0].summary


def test_no_change_leaves_a_wanted_driver_without_its_module():
    """Ubuntu's fabric manager needs the -server driver, so apt makes room by removing the other."""
    snapshot, version = working(card="hopper"), "580.178.04-1"
    snapshot = replace(snapshot, login=replace(snapshot.login, checks=(CheckResult("cuda", "failed", cuda_error=802),)))
    gone = [(name, version, None) for name in ("nvidia-driver-580", "nvidia-dkms-580")]
    plan = simulated(snapshot, "auto", ("nvidia-fabricmanager-580", None, version), *gone)
    assert (plan.findings[0].summary, plan.steps) == ("The change would leave the driver without nvidia-dkms-580", ())
    assert simulated(snapshot, "auto", ("nvidia-dkms-580-server", None, version), *gone).steps


def test_rpm_fusions_modules_for_older_kernels_are_no_half_done_upgrade(recipe):
    def with_rpm_fusion(snapshot):
        return having(
            replace(snapshot, packages=replace(snapshot.packages, installed=())),
            ("kmod-nvidia-5.14.0-503.el9.x86_64", "3:570.211.01-1"),
            *((name, "3:580.178.04-1") for name in (f"kmod-nvidia-{ROCKY.kernel}", "xorg-x11-drv-nvidia-cuda-libs")),
        )

    upgraded = with_rpm_fusion(installed(ROCKY, "blackwell", changed_since_boot=True))
    assert outline(plan_for(upgraded, ROCKY, "auto")) == ([("module-not-loaded", "error")], [])
    loaded = replace(with_rpm_fusion(working(ROCKY)), module=KernelModule("580.178.04", "open", uvm_major=511))
    assert outline(plan_for(loaded, ROCKY, recipe("driver: {modules: open}"))) == ([], [])


def test_the_distributions_cudnn_is_left_to_whoever_may_accept_its_licence(recipe):
    installer = ("nvidia-cudnn", "8.5.0.96~cuda11.7")
    for snapshot in (working(), having(working(), installer)):
        plan = plan_for(snapshot, offering(UBUNTU, installer), recipe("cudnn: '8'"))
        assert outline(plan) == ([("cudnn-missing", "error")], [])
        assert "licence" in plan.findings[0].action


@pytest.mark.parametrize("pin", [("580", "580-1ubuntu1"), ("580.178.04", "580.178.04-1")])
def test_nvidias_pinning_package_is_a_hold_of_the_sites(pin, recipe):
    package = (f"nvidia-driver-pinning-{pin[0]}", pin[1])
    assert is_relevant(*package)
    assert "nvidia-driver-580-open" in installs(plan_for(having(bare(UBUNTU, "ampere"), package), UBUNTU, "auto"))
    refused = plan_for(having(working(), package), UBUNTU, recipe("driver: '595'"))
    assert outline(refused) == ([("recipe-unsatisfiable", "error")], [])
    assert f"this site's {package[0]} holds" in refused.findings[0].summary


@pytest.mark.parametrize("wish", ["driver: '580'", "driver: '>=570'"])
def test_a_gap_in_the_offers_shows_in_the_clash(wish, recipe):
    trixie = DISTRIBUTIONS["debian-13"]
    plan = plan_for(bare(trixie, "pascal"), trixie, recipe(wish))
    assert plan.findings[0].summary.endswith("there is only driver 550.163.01, 595.91.07 and 620.18.03")


def test_non_free_is_asked_only_of_debians_own_archive():
    vendor = Source("/etc/apt/sources.list.d/vpn.list", "https://example.com/debian", "stable", ("main",), "/vpn.gpg")
    snapshot = bare(DEBIAN, "ampere")
    snapshot = replace(snapshot, packages=replace(snapshot.packages, sources=(*snapshot.packages.sources, vendor)))
    content = plan_for(snapshot, DEBIAN, "auto").steps[0].change.repository.content
    assert ("example.org" in content, "example.com" in content) == (True, False)


def test_a_library_that_hwloc_needs_is_no_driver_to_remove(recipe):
    snapshot = having(bare(DEBIAN, "ampere"), ("libxnvctrl0", "525.85.05-3~deb12u1"))
    assert outline(plan_for(snapshot, DEBIAN, recipe("driver: absent"))) == ([], [])
