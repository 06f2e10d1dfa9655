"""Like hosts share a survey, and a host that differs never gets another's answer."""

import threading
from types import SimpleNamespace

import pytest

from gpufix.executor.surveys import SharedSurveys
from gpufix.hosts.fleet import connect, fan_out
from gpufix.inventory import load_targets
from gpufix.model.errors import HostError
from gpufix.model.packages import Offers
from gpufix.model.snapshot import Live
from gpufix.model.steps import Transaction
from gpufix.model.survey import Survey, Surveyed
from gpufix.model.transactions import Preview, Want
from gpufix.onhost.process import in_background
from tests.beds.bare import BARE
from tests.beds.fleet import hosts_of
from tests.packages.conftest import SETUP


class Host:
    """Its answer bears its name."""

    def __init__(self, name, digest="alike", **answer):
        self.name = name
        self.snapshot = SimpleNamespace(live=Live(package_digest=digest))
        self.answer = {"offers": Offers(previewed=(name,)), "package_digest": digest, **answer}

    def survey(self, request):
        return Surveyed(**self.answer)


def who_answered(surveys, host, request=None):
    return surveys.ask(host, host.snapshot, request or Survey()).offers.previewed[0]


def installing(name):
    return Survey(transaction=Transaction(install=(Want(name),)))


def test_hosts_that_ask_at_once_wait_for_one_answer():
    surveys = SharedSurveys()
    hosts = [Host(f"gpu{number}") for number in range(8)]
    everyone = threading.Barrier(len(hosts))

    def ask(host):
        everyone.wait()
        return who_answered(surveys, host)

    assert len(set(fan_out(ask, hosts, len(hosts)))) == 1


@pytest.mark.parametrize(
    ("first", "second", "requests"),
    [
        pytest.param({}, {"digest": "other"}, [Survey()] * 2, id="another digest"),
        pytest.param({"digest": None}, {"digest": None}, [Survey()] * 2, id="no digest"),
        pytest.param({}, {}, [installing("a"), installing("b")], id="another transaction"),
        pytest.param({}, {}, [Survey(refresh=True)] * 2, id="fresh lists"),
        pytest.param({"package_digest": "later"}, {}, [Survey()] * 2, id="changed since its probe"),
        pytest.param({"preview": Preview(error="No space left")}, {}, [installing("a")] * 2, id="failed"),
    ],
)
def test_an_answer_that_may_not_hold_is_not_shared(first, second, requests):
    surveys = SharedSurveys()
    hosts = [Host("first", **first), Host("second", **second)]
    answers = [who_answered(surveys, host, request) for host, request in zip(hosts, requests, strict=True)]
    assert answers == ["first", "second"]


def test_a_host_that_is_lost_during_the_survey_costs_only_itself():
    class Lost(Host):
        def survey(self, request):
            raise HostError("the connection was lost")

    surveys = SharedSurveys()
    with pytest.raises(HostError):
        who_answered(surveys, Lost("first"))
    assert who_answered(surveys, Host("second")) == "second"


def test_a_host_that_hangs_in_the_survey_holds_the_others_only_for_a_while():
    has_begun, may_end = threading.Event(), threading.Event()

    class Hanging(Host):
        def survey(self, request):
            has_begun.set()
            may_end.wait(30)
            return super().survey(request)

    surveys = SharedSurveys(patience=0)
    await_first = in_background(lambda: who_answered(surveys, Hanging("first")))
    has_begun.wait()
    assert who_answered(surveys, Host("second")) == "second"
    may_end.set()
    assert await_first() == "first"


DIGEST = "PYTHONPATH=/opt/gpufix python3 -c 'from gpufix.onhost.packages.apt_digest import digest; print(digest())'"
LISTS = "/var/lib/apt/lists"
LARGE = f"{LISTS}/site_dists_stable_main_binary-all_Packages"
WITH_A_LARGE_LIST = f"""
echo checksums >{LISTS}/site_dists_stable_InRelease; yes | head -c 2M >{LARGE}; mkdir -p {LISTS}/partial
touch -d '2 days ago' {LARGE}; touch -d yesterday {LISTS}/partial
"""
DIFFERENCES = {
    "a new Release file": f"echo others >{LISTS}/site_dists_stable_InRelease",
    "a list edited to the same size": f"sed -i 1s/y/n/ {LARGE}",
    "the same once more": f"sed -i 2s/y/n/ {LARGE}",
    "a list without a Release file": f"echo a >/srv/Packages; ln -s /srv/Packages {LISTS}/_srv_Packages",
    "a local repository's change": "echo b >/srv/Packages",
    "a source": "echo 'deb file:/srv ./' >/etc/apt/sources.list.d/site.list",
    "a pin": "printf 'Package: *\\nPin: release a=x\\nPin-Priority: 9\\n' >/etc/apt/preferences.d/site",
    "a setting": "echo 'APT::Default-Release \"x\";' >/etc/apt/apt.conf.d/50site",
    "a hold": "echo sudo hold | dpkg --set-selections",
    "whose hold it is": "mkdir -p /var/lib/gpufix; echo sudo >/var/lib/gpufix/holds",
    "an architecture": "dpkg --add-architecture i386",
    "an installed package": "dpkg -r tcsh",
    "an automatic package": "printf 'Package: zsh\\nAuto-Installed: 1\\n\\n' >>/var/lib/apt/extended_states",
    "a download": "touch /var/cache/apt/archives/dkms_3_all.deb",
    "a kernel": "mkdir -p /lib/modules/9.9.9",
    "a release": "echo VARIANT=x >>/usr/lib/os-release",
}


def test_the_digest_changes_with_all_that_apt_reads(lab):
    lab.sh(WITH_A_LARGE_LIST)
    seen = [lab.sh(DIGEST)]
    lab.sh(f"hostname other; touch /etc/apt/sources.list /var/lib/dpkg/status; touch -d '3 days ago' {LARGE}")
    assert lab.sh(DIGEST) == seen[0] != "None\n"
    for difference, script in DIFFERENCES.items():
        lab.sh(script)
        seen.append(lab.sh(DIGEST))
        assert seen[-1] not in [*seen[:-1], "None\n"], difference


def test_a_host_whose_settings_cannot_all_be_seen_has_no_digest(lab):
    site = "/etc/apt/apt.conf.d/50site"
    as_a_user = f"runuser -u ada -- env {DIGEST}"
    for text in ('#include "/srv/apt.conf";', 'Dir::State::Lists "/srv";', 'dir { etc "/srv"; };', 'RootDir "/srv";'):
        assert lab.sh(f"echo '{text}' >{site}; {as_a_user}") == "None\n", text
    assert lab.sh(f"echo 'Dir::Cache::pkgcache \"\";' >{site}; {as_a_user}") != "None\n"
    assert lab.sh(f"chmod 600 {site}; {as_a_user}") == "None\n"


WITHOUT_A_DRIVER = f"""{BARE}{SETUP["apt"]}
echo "deb [signed-by=/srv/key.asc] file:$(echo /srv/nvidia/debian12/*) /" >/etc/apt/sources.list.d/cuda-lab.list
apt-get -q update
"""


def transaction_of(host):
    (step,) = (step for step in host["steps"] if step["kind"] == "packages")
    return {change["name"]: change["new"] for change in step["preview"]["changes"]}


@pytest.mark.slow
def test_a_fleets_plan_asks_one_of_the_like_hosts_and_each_that_differs(fleet):
    is_pinned = "printf 'Package: *nvidia* *cuda*\\nPin: version 580.95.*\\nPin-Priority: 900\\n' >/etc/apt/preferences"
    fleet.add(*(WITHOUT_A_DRIVER + script for script in ("", "", is_pinned)))
    result = fleet.gpufix("plan -r driver --debug")
    alone = hosts_of(fleet.gpufix("plan -r driver -H gpu03"))["gpu03"]
    hosts = hosts_of(result)
    asked = {name: result.err.count(f"{name}: request: survey") for name in hosts}
    assert (asked["gpu01"] + asked["gpu02"], asked["gpu03"]) == (2, 2), result.err
    assert hosts["gpu01"]["steps"] == hosts["gpu02"]["steps"]
    assert hosts["gpu03"] == alone
    assert transaction_of(alone)["libcuda1"] == "580.95.05-1" != transaction_of(hosts["gpu01"])["libcuda1"]


def test_only_hosts_that_may_need_packages_pay_for_a_digest(fleet, monkeypatch):
    fleet.add("", BARE)
    monkeypatch.setenv("PATH", fleet.env["PATH"])
    targets = load_targets(None, ["gpu01,gpu02"])

    def have_digests(recipe):
        return [member.host.probe().live.package_digest is not None for member in connect(targets, recipe).members]

    assert have_digests("auto") == [False, True]
    assert have_digests("driver") == [True, True]


@pytest.mark.parametrize("suite", ["bookworm", pytest.param("forky", marks=pytest.mark.slow)])
def test_a_survey_leaves_apts_cache_as_it_is(start, suite):
    lab = start("lab", suite=suite)
    lab.sh(WITHOUT_A_DRIVER)
    caches = "ls -li --full-time /var/cache/apt /tmp/gpufix-*; md5sum /var/cache/apt/*.bin"
    for staleness in ("", "touch -d yesterday /var/lib/dpkg/status", "rm /var/cache/apt/*.bin"):
        lab.sh(staleness)
        before = lab.run(caches).out
        assert "libcuda1" in transaction_of(lab.gpufix("plan -r driver").host)
        assert lab.run(caches).out == before, staleness
