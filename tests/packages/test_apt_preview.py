"""The preview read from apt-get's lists, held against apt-get's own simulation. The packages are constructed."""

import re

import pytest

from tests.packages.debs import BUILD

REPOSITORY = r"""
mkdir /srv/own; cd /srv/own; dpkg --add-architecture i386
for name in up down away rival; do build . $name 1:1.0-1; build . $name 1:2.0~rc1+b-1; done
build . foreign 1 '' i386
build . part 3
build . new 1 'Depends: part\nConflicts: rival\nSuggests: foreign\n'
apt-ftparchive packages . >Packages
dpkg -i up_1.0* down_2.0* away_1.0* rival_1.0* >/dev/null; apt-mark hold up >/dev/null
rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv/own /' >/etc/apt/sources.list; apt-get -qq update
"""
PREVIEW = """
PYTHONPATH=/opt/gpufix python3 - <<'END'
from gpufix.model.transactions import Want
from gpufix.model.steps import Transaction
from gpufix.onhost.packages.apt import Apt

wants = (Want("up"), Want("down", "1:1.0-1"), Want("new"), Want("foreign:i386"))
preview = Apt({}).simulate(Transaction(wants, remove=("away",)))
assert not preview.error, preview.error
for change in preview.changes:
    print(change.name, change.old or "", change.new or "", sep="|")
END
"""
SIMULATION = "apt-get -s --ignore-hold -o APT::Solver=internal install up down=1:1.0-1 new foreign:i386 away-"
SIMULATED = re.compile(r"^(?:Inst|Remv) (\S+)(?: \[(\S+)\])?(?: \((\S+) )?", re.MULTILINE)
SITE_SETTINGS = 'quiet "2"; APT::Get::Show-Upgraded "false"; APT::Get::Purge "true"; APT::Output-Version "30";'


@pytest.mark.parametrize("suite", ["bookworm", pytest.param("forky", marks=pytest.mark.slow)])
def test_every_kind_of_change_is_read_as_apt_simulates_it_whatever_the_site_has_set(start, suite):
    lab = start("lab", suite=suite)
    lab.sh(BUILD + REPOSITORY)
    simulated = sorted("|".join(change) for change in SIMULATED.findall(lab.sh(SIMULATION)))
    assert len(simulated) == 7
    assert sorted(lab.sh(PREVIEW).split()) == simulated
    lab.sh(f"echo '{SITE_SETTINGS}' >/etc/apt/apt.conf.d/99site")
    assert sorted(lab.sh(PREVIEW).split()) == simulated
