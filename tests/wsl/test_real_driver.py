"""The machine's own driver, laid out as WSL2 lays it out, behind a package that holds an older libcuda.

On the GPU bed both are NVIDIA's real files. They reach the GPU through the Linux module, since there is no Windows.
"""

import pytest

from tests.faults import NATIVE
from tests.wsl.hosts import LIB, START, SYSTEM, deb, loaded, recipe

LAYOUT = f"""{NATIVE}
mkdir -p {LIB} /run/WSL; rm -f /etc/ld.so.conf.d/nvidia-driver.conf /etc/OpenCL/vendors/nvidia.icd
for name in libcuda.so libcuda.so.1 libcuda.so.1.1; do cp -L $DRIVER/libcuda.so.1 {LIB}/$name; done
for file in $DRIVER/libnvidia-{{ml.so.1,ptxjitcompiler.so.1,nvvm*.so.4,gpucomp.so.*}} $DRIVER/../bin/nvidia-smi; do
    [ ! -e $file ] || cp -L $file {LIB}
done
cp -a /dev/null /dev/dxg; rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
{START}"""
OLD_FILES = f"mkdir -p .{SYSTEM}/old; cp -a $OLD_DRIVER/lib{{cuda,nvidia-ptxjitcompiler}}.so* .{SYSTEM}/old"
INTRUDER = f"""release=$(basename $(readlink -f $OLD_DRIVER/libcuda.so.1) | cut -d. -f3-)
{deb("libcuda1", "$release-1", OLD_FILES)}
dpkg -i /tmp/libcuda1.deb; echo {SYSTEM}/old >/etc/ld.so.conf.d/00-old.conf; ldconfig 2>/dev/null
"""


@pytest.mark.parametrize("bed", ["lab", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_an_old_libcuda_before_the_drivers_own_is_removed(start, bed):
    host = start(bed)
    host.sh(LAYOUT)
    if not host.works():  # A real libcuda may take the node for a sign that it should look for Windows.
        host.sh("rm /dev/dxg")
    assert host.works() and host.works("cudnn"), host.run(f"ls -l {LIB}; ldconfig -p | grep -E 'cuda|nvidia'")
    host.sh(INTRUDER)
    assert not host.works(), loaded(host, "libcuda.so.1")

    plan = host.gpufix("plan")
    assert (plan.code, plan.host["platform"]["kind"], plan.codes[:1]) == (3, "wsl2", ["wsl-linux-driver"]), plan

    applied = host.gpufix(f"apply --yes {recipe(host, 'verify: [cuda, cudnn]')}")
    checks = {(check["name"], check["result"]) for check in applied.host["checks"]}
    assert (applied.code, checks) == (0, {("cuda", "passed"), ("cudnn", "passed")}), applied.out
    host.sh(START)
    assert [host.works(workload) for workload in ("cuda", "link", "cudnn")] == [True] * 3, applied
    assert loaded(host, "libcuda.so") == {f"{LIB}/libcuda.so.1"}
    assert host.run("dpkg -s libcuda1").code != 0
