"""Steps: typed data that says what to change. Only the runner turns them into changes."""

import json
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from typing import Any, ClassVar, Dict, Literal, Optional, Tuple, Union

from gpufix.model.codec import encode
from gpufix.model.installs import ChangePython, InstallToolkit
from gpufix.model.transactions import Key, Pin, Placeholder, Preview, Repository, Want

StepKind = Literal[
    "edit-variable",
    "edit-list",
    "write-file",
    "symlink",
    "move-aside",
    "ldconfig",
    "load-module",
    "make-node",
    "node-mode",
    "join-group",
    "add-repository",
    "fetch-key",
    "refresh-index",
    "packages",
    "build-modules",
    "initramfs",
    "start-service",
    "exclude-packages",
    "limit-upgrades",
    "conda-environment",
    "python-packages",
    "user-toolkit",
    "add-runtime",
    "generate-cdi",
    "restart-service",
]
# A step that is read back from a journal has the state of its last entry, which may be begun, undone or kept.
StepState = Literal["pending", "begun", "done", "failed", "undone", "kept"]


@dataclass(frozen=True)
class EntryEdit:
    variable: str
    assignment: str
    occurrence: int
    written: str
    replacement: Optional[str] = None  # None removes the entry


@dataclass(frozen=True)
class EditVariables:
    KIND: ClassVar[StepKind] = "edit-variable"
    path: str
    edits: Tuple[EntryEdit, ...]


@dataclass(frozen=True)
class EditList:
    """Add or remove entries of a file that lists paths: a loader conf file, or ld.so.preload."""

    KIND: ClassVar[StepKind] = "edit-list"
    path: str
    add: Tuple[str, ...] = ()
    remove: Tuple[str, ...] = ()
    lead: Tuple[str, ...] = ()  # added at the top


@dataclass(frozen=True)
class WriteFile:
    KIND: ClassVar[StepKind] = "write-file"
    path: str
    content: str


@dataclass(frozen=True)
class Symlink:
    KIND: ClassVar[StepKind] = "symlink"
    path: str
    target: str


@dataclass(frozen=True)
class MoveAside:
    KIND: ClassVar[StepKind] = "move-aside"
    path: str


@dataclass(frozen=True)
class RefreshCache:
    KIND: ClassVar[StepKind] = "ldconfig"


@dataclass(frozen=True)
class LoadModule:
    KIND: ClassVar[StepKind] = "load-module"
    module: str


@dataclass(frozen=True)
class MakeNode:
    KIND: ClassVar[StepKind] = "make-node"
    path: str
    driver: str  # its name in /proc/devices, which gives the major number once the module is loaded
    minor: int
    mode: int


@dataclass(frozen=True)
class SetNodeMode:
    KIND: ClassVar[StepKind] = "node-mode"
    path: str
    mode: int


@dataclass(frozen=True)
class JoinGroup:
    KIND: ClassVar[StepKind] = "join-group"
    member: str
    group: str


@dataclass(frozen=True)
class AddRepository:
    KIND: ClassVar[StepKind] = "add-repository"
    repository: Repository


@dataclass(frozen=True)
class FetchKey:
    KIND: ClassVar[StepKind] = "fetch-key"
    key: Key


@dataclass(frozen=True)
class RefreshIndex:
    """Fetch the system's package lists. Until they are there, no transaction can be planned."""

    KIND: ClassVar[StepKind] = "refresh-index"


@dataclass(frozen=True)
class Transaction:
    """The intent. The runner simulates it again, and refuses any removal that is neither here nor in the preview."""

    KIND: ClassVar[StepKind] = "packages"
    install: Tuple[Want, ...] = ()
    remove: Tuple[str, ...] = ()
    pins: Tuple[Pin, ...] = ()
    replaces: Tuple[str, ...] = ()  # the components whose packages may be removed to make room
    hold: Tuple[str, ...] = ()  # the components that are held afterwards
    starts_nothing: bool = False  # for building an image
    placeholders: Tuple[Placeholder, ...] = ()


@dataclass(frozen=True)
class BuildModules:
    KIND: ClassVar[StepKind] = "build-modules"
    kernel: str
    again: Tuple[str, ...] = ()  # DKMS modules that were built against another driver


@dataclass(frozen=True)
class RebuildInitramfs:
    KIND: ClassVar[StepKind] = "initramfs"
    kernel: str


@dataclass(frozen=True)
class StartService:
    KIND: ClassVar[StepKind] = "start-service"
    service: str


@dataclass(frozen=True)
class ExcludePackages:
    """Add to excludepkgs in dnf's settings."""

    KIND: ClassVar[StepKind] = "exclude-packages"
    path: str
    patterns: Tuple[str, ...]


@dataclass(frozen=True)
class LimitUpgrades:
    """Exclude later drivers in the settings of dnf, in place of an earlier limit."""

    KIND: ClassVar[StepKind] = "limit-upgrades"
    path: str
    series: Optional[str]  # a branch or a release; None lifts the limit


@dataclass(frozen=True)
class CreateEnvironment:
    """A new conda environment, from conda-forge."""

    KIND: ClassVar[StepKind] = "conda-environment"
    tool: str
    prefix: str
    packages: Tuple[str, ...]
    cuda: str  # the newest that the driver supports


@dataclass(frozen=True)
class AddRuntime:
    """Merge NVIDIA's runtime into the settings of Docker or containerd."""

    KIND: ClassVar[StepKind] = "add-runtime"
    path: str
    runtime: str


@dataclass(frozen=True)
class GenerateCdi:
    KIND: ClassVar[StepKind] = "generate-cdi"
    path: str


@dataclass(frozen=True)
class RestartService:
    KIND: ClassVar[StepKind] = "restart-service"
    service: str


# In the order in which they run: files are moved before links take their place, and ldconfig reads the result.
Change = Union[
    MoveAside,
    WriteFile,
    FetchKey,
    AddRepository,
    RefreshIndex,
    Transaction,
    ExcludePackages,
    LimitUpgrades,
    CreateEnvironment,
    InstallToolkit,
    ChangePython,
    BuildModules,
    RebuildInitramfs,
    LoadModule,
    MakeNode,
    SetNodeMode,
    JoinGroup,
    Symlink,
    EditList,
    RefreshCache,
    EditVariables,
    StartService,
    AddRuntime,
    GenerateCdi,
    RestartService,
]


# What must be started anew for a step to take effect: nothing, one service, or the machine.
Impact = Literal["none", "restart", "reboot"]


@dataclass(frozen=True)
class Step:
    id: str
    kind: StepKind
    summary: str
    finding: str
    change: Optional[Change]  # None for a step read back from a journal, which keeps effects instead
    user: Optional[str] = None  # None: as root
    diff: Tuple[str, ...] = ()
    disruptive: bool = False  # it could harm a running job
    reversible: bool = True
    state: StepState = "pending"
    preview: Optional[Preview] = None
    impact: Impact = "none"
    deferred: bool = False  # expected to follow the install; it runs only if the machine then needs it
    precaution: bool = False  # it fixes nothing today, so a saved plan that lacks it runs without it


# The first release put these in an id even at their defaults. The set is closed: a new field needs no entry.
_ALWAYS_IN_ID: Dict[object, Tuple[str, ...]] = {
    EntryEdit: ("replacement",),
    EditList: ("add", "remove"),
    Transaction: ("install", "remove", "pins", "replaces", "hold", "starts_nothing", "placeholders"),
    BuildModules: ("again",),
    Key: ("text",),
    Repository: ("key",),
    Want: ("version",),
    Placeholder: ("provides", "keeps"),
}


def step_id(change: Change, user: Optional[str]) -> str:
    """The same change has the same id on every machine, in every plan and in every release."""
    import hashlib  # Slow to load, and a healthy machine has no steps.

    text = json.dumps([_identity(change), user], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _identity(value: Any) -> Any:
    """Its JSON, less the fields that hold their defaults, so that a class at any depth can gain one."""
    if isinstance(value, (tuple, list)):
        return [_identity(item) for item in value]
    data = encode(value)
    if not is_dataclass(value):
        return data

    always = _ALWAYS_IN_ID.get(value.__class__, ())
    for field in fields(value):
        content = getattr(value, field.name)
        if content == _default_of(field) and field.name not in always:
            del data[field.name]
        else:
            data[field.name] = _identity(content)
    return data


def _default_of(field: "Field[Any]") -> object:
    if field.default_factory is not MISSING:
        return field.default_factory()
    return field.default
