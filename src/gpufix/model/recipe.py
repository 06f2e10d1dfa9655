"""A recipe after loading, and what it asks of one machine."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Dict, Optional, Sequence, Tuple, TypeVar

if TYPE_CHECKING:
    from gpufix.model.machine import Platform

T = TypeVar("T", "Component", "Mirror", "Containers")


@dataclass(frozen=True)
class Options:
    """What the command line adds to a recipe."""

    edit_shared: bool = False
    image: bool = False  # no GPU is here, and nothing may start
    gpu: Optional[str] = None  # the architecture that an image is for
    fix_python: bool = False  # steps may change a Python environment
    no_root: bool = False  # plan only what the user can do alone


@dataclass(frozen=True)
class ModuleOption:
    name: str
    value: str


@dataclass(frozen=True)
class Component:
    """None means "not said", and what is not said is kept as it is."""

    state: Optional[str] = None  # present, absent or unmanaged
    version: Optional[str] = None
    source: Optional[str] = None  # nvidia, distro or existing; for the toolkit also pip or conda
    hold: Optional[bool] = None
    modules: Optional[str] = None  # of the driver: auto, open or proprietary
    device: Optional[str] = None  # of OpenCL: gpu or cpu
    provider: Optional[str] = None  # of OpenCL on the GPU: nvidia or pocl-cuda
    match: Optional[str] = None  # of the toolkit: framework, for the release that the Python framework was built with
    # Of the driver:
    headless: Optional[bool] = None
    persistence: Optional[bool] = None
    options: Optional[Tuple[ModuleOption, ...]] = None  # of the module nvidia
    load: Optional[Tuple[str, ...]] = None  # modules, now and at every boot

    @property
    def is_wanted(self) -> bool:
        return self.state == "present"

    @property
    def may_change(self) -> bool:
        return self.state != "unmanaged" and self.source != "existing"


@dataclass(frozen=True)
class Mirror:
    url: Optional[str] = None
    key: Optional[str] = None  # the key file's packets, in base64
    fingerprint: Optional[str] = None


@dataclass(frozen=True)
class Containers:
    """The NVIDIA Container Toolkit, on a host."""

    state: Optional[str] = None  # present or unmanaged
    runtimes: Optional[Tuple[str, ...]] = None  # None: those that are installed


@dataclass(frozen=True)
class Wanted:
    """Each field that is a Component has a row of that name in the table of components. New ones go last."""

    driver: Component = field(default_factory=Component)
    toolkit: Component = field(default_factory=Component)
    cudnn: Component = field(default_factory=Component)
    opencl: Component = field(default_factory=Component)
    nvidia: Mirror = field(default_factory=Mirror)
    verify: Optional[Tuple[str, ...]] = None  # None: every component that is present
    containers: Containers = field(default_factory=Containers)
    container_toolkit: Mirror = field(default_factory=Mirror)
    gpu_count: Optional[int] = None
    nccl: Component = field(default_factory=Component)
    dcgm: Component = field(default_factory=Component)

    def component(self, name: str) -> Component:
        component: Component = getattr(self, name)
        return component

    def with_component(self, name: str, component: Component) -> "Wanted":
        changes: Dict[str, Any] = {name: component}
        return replace(self, **changes)

    def overridden_by(self, later: "Wanted") -> "Wanted":
        components: Dict[str, Any] = {}
        for name in COMPONENT_NAMES:
            components[name] = _component(self.component(name), later.component(name))
        return Wanted(
            nvidia=_merged(self.nvidia, later.nvidia),
            verify=self.verify if later.verify is None else later.verify,
            containers=_merged(self.containers, later.containers),
            container_toolkit=_merged(self.container_toolkit, later.container_toolkit),
            gpu_count=later.gpu_count or self.gpu_count,
            **components,
        )

    @property
    def needs_gpu(self) -> bool:
        """Only a recipe that asks for OpenCL on the CPU and for nothing more, or for no driver, does without."""
        if self.driver.state == "absent":
            return False
        if self.opencl.device != "cpu" or self.containers.state == "present" or self.gpu_count:
            return True
        asked_for = {name for name in COMPONENT_NAMES if self.component(name).is_wanted}
        asked_for.update(self.verify or ())
        return not asked_for <= {"opencl"}


COMPONENT_NAMES = tuple(each.name for each in fields(Wanted) if each.type is Component)


@dataclass(frozen=True)
class When:
    """Each condition lists its alternatives; an empty one always holds."""

    kind: Tuple[str, ...] = ()
    distro: Tuple[str, ...] = ()
    release: Tuple[str, ...] = ()
    arch: Tuple[str, ...] = ()
    gpu: Tuple[str, ...] = ()

    def holds(self, platform: "Platform", gpus: Sequence[str]) -> bool:
        facts: Dict[str, Sequence[str]] = {
            "kind": [platform.kind],
            "distro": [platform.distro],
            "release": [platform.release, platform.release.partition(".")[0]],
            "arch": [platform.arch],
            "gpu": gpus,
        }
        for condition, found in facts.items():
            alternatives = getattr(self, condition)
            if alternatives and set(alternatives).isdisjoint(found):
                return False
        return True


@dataclass(frozen=True)
class Clause:
    when: When
    wanted: Wanted


@dataclass(frozen=True)
class Recipe:
    name: str
    description: Optional[str] = None
    clauses: Tuple[Clause, ...] = ()  # what it extends comes first, and later ones win

    def select(self, platform: "Platform", gpus: Sequence[str] = ()) -> Wanted:
        wanted = Wanted()
        for clause in self.clauses:
            if clause.when.holds(platform, gpus):
                wanted = wanted.overridden_by(clause.wanted)
        return wanted


def _component(base: Component, later: Component) -> Component:
    if later.state in ("absent", "unmanaged"):
        return later
    merged = _merged(base, later)
    if base.options and later.options:
        by_name = {option.name: option for option in (*base.options, *later.options)}
        return replace(merged, options=tuple(by_name.values()))
    return merged


def _merged(base: T, later: T) -> T:
    said = {}
    for each in fields(later):
        value = getattr(later, each.name)
        if value is not None:
            said[each.name] = value
    return replace(base, **said)


def as_written(specifier: str) -> str:
    """==12.9.* is the series 12.9, and a lower bound reads best first."""
    plain = re.sub(r"^==([\d.]+)\.\*$", r"\1", specifier)
    bounds = sorted(plain.split(","), reverse=True)
    return ",".join(bounds)
