"""No plan for WSL or a container installs a kernel driver, or anything that pulls one in."""

import re
from dataclasses import replace
from functools import partial

from hypothesis import event, given, settings
from hypothesis import strategies as st

from gpufix.executor.bound_planner import Planner
from gpufix.executor.dialogue import Dialogue
from gpufix.executor.planning import plan_live
from gpufix.model.machine import DeviceNode
from gpufix.model.packages import Offer, Package
from gpufix.model.recipe import Clause, Component, Containers, Options, Recipe, Wanted, When
from gpufix.model.transactions import PackageChange, Preview
from gpufix.model.view import CheckResult
from gpufix.planner import make_plan, wanted_on
from gpufix.recipe.load import builtin_recipes, load_recipe
from tests.provision.catalogue import CARDS, DISTRIBUTIONS, Repositories, bare

# Written out here, so that the planner cannot agree with itself: a driver's parts, and what depends on them.
BRINGS_A_DRIVER = re.compile(
    r"cuda(-runtime)?(-\d+-\d+)?|cuda-drivers.*|(lib|kmod-|linux-modules-)?nvidia-(?!container-toolkit).*|libcuda1"
    r"|.*dkms.*|linux-(headers|image).*|kernel-devel.*"
)
KERNEL_STEPS = {"build-modules", "initramfs", "load-module", "make-node", "start-service"}
TEMPTATIONS = (
    Offer("nvidia-cuda-toolkit", "12.4.131-2", "distro"),
    Offer("nvidia-cudnn", "9.0.0.312~cuda12", "distro"),
    Offer("nvidia-opencl-icd", "580.178.04-1", "distro"),
    *(Offer(name, "12.9.1-1", "nvidia") for name in ("cuda", "cuda-12-9", "cuda-runtime-12-9")),
    *(Offer(name, "1.20", "distro") for name in ("nvidia-container-toolkit", "ocl-icd-libopencl1", "ocl-icd")),
)
LEFTOVERS = (
    Package("libcuda1", "535.309.01-1"),
    Package("nvidia-kernel-dkms", "550.163.01-2", broken=True),
    Package("nvidia-driver-570", "570.211.01-0ubuntu1"),
)
PLATFORMS = [("wsl2", 2), ("container", 2), ("container", 0), ("linux", 1)]


def maybe(*values):
    return st.sampled_from([None, *values])


def component(*versions, **more):
    source, hold = maybe("nvidia", "distro", "existing"), maybe(True, False)
    present = st.builds(Component, st.just("present"), maybe(*versions), source, hold, **more)
    return st.one_of(present, present, st.builds(Component, maybe("absent", "unmanaged")))


wishes = st.builds(
    Wanted,
    component(">=535", "==580.*", ">=595", modules=maybe("open", "proprietary")),
    component("==12.*", "==12.4.*", "==13.*"),
    component("==9.*"),
    st.builds(Component, maybe("present"), device=maybe("gpu", "cpu"), provider=maybe("nvidia", "pocl-cuda")),
    containers=st.builds(Containers, maybe("present")),
)
recipes = st.sampled_from([load_recipe(name) for name in builtin_recipes()]) | wishes.map(
    lambda wanted: Recipe("generated", clauses=(Clause(When(), wanted),))
)


@st.composite
def machines(draw):
    distribution = DISTRIBUTIONS[draw(st.sampled_from(sorted(DISTRIBUTIONS)))]
    machine = bare(distribution, draw(st.sampled_from(sorted(CARDS))), secure_boot=draw(st.booleans()))
    kind, wsl = draw(st.sampled_from(PLATFORMS))
    nodes = [DeviceNode(path, 60, 0o666, "root", True) for path in ("/dev/dxg", "/dev/nvidiactl", "/dev/nvidia0")]
    check = CheckResult("cuda", "passed") if draw(st.booleans()) else CheckResult("cuda", "failed", cuda_error=999)
    return distribution, replace(
        machine,
        platform=replace(machine.platform, kind=kind, wsl=wsl),
        driver_version=draw(maybe("470.63.01", "552.44", "580.178.04")),
        nodes=tuple(nodes) * draw(st.booleans()),
        login=replace(machine.login, checks=(check,)),
        packages=replace(machine.packages, installed=tuple(draw(st.sets(st.sampled_from(LEFTOVERS))))),
    )


class Tempting(Repositories):
    """With `hidden`, a simulation shows that whatever is installed depends on that package."""

    def __init__(self, distribution, hidden):
        super().__init__(distribution)
        self.hidden = hidden

    def survey(self, request):
        found = super().survey(request)
        if request.transaction and request.transaction.install and self.hidden:
            return replace(found, preview=Preview((PackageChange(self.hidden, None, "580.178.04-1"),)))
        return replace(found, offers=replace(found.offers, offers=found.offers.offers + TEMPTATIONS))


@settings(max_examples=250)
@given(machines(), recipes, maybe(None, None, "nvidia-kernel-dkms", "libcuda1", "nvidia-driver-580"), st.booleans())
def test_no_plan_brings_a_driver(machine, recipe, hidden, image):
    distribution, snapshot = machine
    bound = {"recipe": recipe, "options": Options(image=image)}
    planner = Planner(recipe.name, partial(make_plan, **bound), partial(wanted_on, **bound), picks_checks=False)
    plan = plan_live(Tempting(distribution, hidden), snapshot, planner, Dialogue(), refresh=True)
    installed = [want.name for step in plan.steps if step.kind == "packages" for want in step.change.install]
    event(f"installs something: {bool(installed)}")
    assert [name for name in installed if BRINGS_A_DRIVER.fullmatch(name)] == []
    assert not (hidden and installed)
    assert not KERNEL_STEPS & {step.kind for step in plan.steps}
