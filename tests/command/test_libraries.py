"""A program that does not get the library that it needs from the real loader. The libraries are constructed."""

import pytest

from tests.command.test_apply_command import apply, job
from tests.faults import profile
from tests.wsl.hosts import deb

pytestmark = pytest.mark.slow

# The program is linked against release 2, which is installed among the system's libraries.
BUILD = """
mkdir -p /opt/old /opt/src; cd /opt/src
echo 'int draw(void) { return 0; }' >1.c
echo 'int shade(void) { return 0; }' | cat 1.c - >2.c
echo 'SCENE_1 { draw; };' >1.map
echo 'SCENE_2 { shade; };' | cat 1.map - >2.map
for n in 1 2; do
    gcc -shared -fPIC $n.c -Wl,-soname,libscene.so.1 ${VERSIONED:+-Wl,--version-script=$n.map} -o $n.so
done
cp 1.so /opt/old/libscene.so.1
cp 2.so $SYSTEM/libscene.so.1
echo 'int shade(void); int main(void) { return shade(); }' >main.c
gcc main.c -l:libscene.so.1 -o /opt/render
ldconfig
"""
IN_FRONT = "echo /opt/old >/etc/ld.so.conf.d/00-old.conf; ldconfig\n"
PLUG_IN = "gcc -shared -fPIC main.c -l:libscene.so.1 -Wl,--disable-new-dtags,-rpath,/opt/old -o /opt/plugin.so\n"
LOADS_IT = "python3 -c 'import ctypes; ctypes.CDLL(\"/opt/plugin.so\")'"


@pytest.mark.parametrize(
    ("program", "plant", "lacks"),
    [
        ("/opt/render", BUILD + IN_FRONT, "shade"),
        ("/opt/render", "VERSIONED=1" + BUILD + IN_FRONT, "SCENE_2"),
        (LOADS_IT, BUILD + PLUG_IN, "shade"),
    ],
    ids=["symbol", "version", "rpath"],
)
def test_the_old_copy_is_named_and_the_advised_line_makes_the_program_work(lab, program, plant, lacks):
    lab.sh(job(program) + plant)
    result = apply(lab)
    assert (result.code, result.codes, result.host["changed"]) == (4, ["library-too-old"], False), result
    (finding,) = result.host["findings"]
    assert finding["summary"].startswith(f"/opt/old/libscene.so.1 lacks {lacks},")
    assert lab.login(f"{finding['command']}; sh /opt/job.sh", "ada").code == 0


def test_no_other_c_library_is_ever_put_in_front(lab):
    lab.sh(job("/opt/render") + BUILD + r"sed -i 's/GLIBC_2\.34/GLIBC_2.99/' /opt/render")
    (finding,) = apply(lab).host["findings"]
    assert (finding["code"], finding["command"]) == ("library-too-old", None)
    assert "built for a newer distribution" in finding["action"]


def test_a_variable_that_leads_to_the_old_copy_is_the_one_cause(lab):
    lab.sh(job("/opt/render") + BUILD + profile("export LD_LIBRARY_PATH=/opt/old", "/home/ada/.profile"))
    result = apply(lab)
    assert (result.code, result.codes) == (0, ["bad-variable"]), result


def test_another_major_release_is_named_and_not_linked_in(lab):
    newer = "rm $SYSTEM/libscene* /opt/old/*; gcc -shared 2.c -Wl,-soname,libscene.so.2 -o $SYSTEM/libscene.so.2"
    lab.sh(job("/opt/render") + BUILD + f"{newer}; ldconfig")
    (finding,) = apply(lab).host["findings"]
    assert (finding["code"], finding["command"]) == ("library-missing", None)
    assert finding["evidence"][-1].endswith("/libscene.so.2 is another release, which it cannot use")


def test_a_library_that_lacks_only_its_link_gets_the_line_that_makes_it(lab):
    lab.sh(job("/opt/render") + BUILD + "rm /opt/old/*; mv $SYSTEM/libscene.so.1 $SYSTEM/libscene.so.1.4")
    (finding,) = apply(lab).host["findings"]
    lab.sh(finding["command"])
    assert lab.login("sh /opt/job.sh", "ada").code == 0


def test_a_library_that_its_package_has_lost_is_to_be_reinstalled(lab):
    files = "mkdir -p opt/scene; mv $SYSTEM/libscene.so.1 opt/scene"
    install = "dpkg -i /tmp/scene.deb; echo /opt/scene >/etc/ld.so.conf.d/scene.conf"
    lab.sh(job("/opt/render") + BUILD + deb("scene", "2", files) + install)
    lab.sh("rm -r /tmp/scene /opt/old/* /opt/scene/*; ldconfig")
    (finding,) = apply(lab).host["findings"]
    assert (finding["code"], finding["command"]) == ("library-missing", "sudo apt reinstall scene")


def test_a_library_behind_a_closed_directory_is_not_called_absent(lab):
    lab.sh(job(LOADS_IT) + BUILD + PLUG_IN + "rm $SYSTEM/libscene*; ldconfig; chmod 700 /opt/old")
    (finding,) = apply(lab).host["findings"]
    assert finding["action"].startswith("Ask for access to /opt/old.")


def test_without_root_a_library_off_the_path_gets_a_line_for_the_shell(lab):
    lab.sh(job("/opt/render") + BUILD + "mv $SYSTEM/libscene.so.1 /opt/old; ldconfig")
    (finding,) = apply(lab, "--yes --no-root").host["findings"]
    assert lab.login(f"{finding['command']}; sh /opt/job.sh", "ada").code == 0


def test_a_name_that_no_copy_defines_is_not_blamed_on_the_library(lab):
    lab.sh(job("python3 -c 'import ctypes; ctypes.CDLL(\"libscene.so.1\").shaed()'") + BUILD + IN_FRONT)
    result = apply(lab)
    assert (result.code, result.codes) == (1, []), result
