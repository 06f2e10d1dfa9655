"""The offers read from apt's policy, held against its own table of versions. The packages are constructed."""

import pytest

from tests.packages.debs import BUILD

REPOSITORIES = r"""
build /srv/one nvidia-smi 550.1-1; build /srv/one nvidia-smi 1:580.2~b-1; build /srv/one libcuda1 550.1-1
build /srv/two libcuda1 580.2-1 'Phased-Update-Percentage: 10\n'
build /srv/gone nvidia-smi 535.1-1
dpkg -i /srv/gone/*.deb /srv/one/libcuda1*.deb >/dev/null
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
for name in one two; do
    (cd /srv/$name; apt-ftparchive packages . >Packages)
    echo "deb [trusted=yes] file:/srv/$name /" >>/etc/apt/sources.list
done
apt-get -qq update
"""
OFFERS = """
PYTHONPATH=/opt/gpufix python3 - <<'END'
from gpufix.model.errors import HostError
from gpufix.onhost.packages.apt import Apt

try:
    for offer in Apt({}).offers(["file:/srv/two"]):
        print(offer.name, offer.version, offer.source)
except HostError as error:
    print(error)
END
"""
TABLE = 'apt-cache madison nvidia-smi libcuda1 | awk \'{print $1, $3, $5 ~ /two/ ? "nvidia" : "distro"}\''


@pytest.mark.parametrize("suite", ["bookworm", pytest.param("forky", marks=pytest.mark.slow)])
def test_every_version_in_a_list_is_on_offer_whatever_is_installed_or_pinned(start, suite):
    lab = start("lab", suite=suite)
    lab.sh(BUILD + REPOSITORIES)
    table = sorted(lab.sh(TABLE).splitlines())
    assert len(table) == 4
    assert "libcuda1 580.2-1 nvidia" in table
    assert sorted(lab.sh(OFFERS).splitlines()) == table

    lab.sh(r"printf 'Package: *\nPin: origin \"\"\nPin-Priority: -1000\n\nPin: of nothing\n' >/etc/apt/preferences")
    assert sorted(lab.sh(OFFERS).splitlines()) == table


def test_a_setting_that_stops_apt_is_named_and_does_not_pass_for_empty_lists(lab):
    lab.sh(BUILD + REPOSITORIES)
    lab.sh("""echo 'APT::Default-Release "nowhere";' >/etc/apt/apt.conf.d/99site""")
    assert "'nowhere' is invalid for APT::Default-Release" in lab.sh(OFFERS)
