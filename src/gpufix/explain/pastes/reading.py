"""From a pasted text to its facts. Line breaks count for nothing, since mail and web pages move them."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpufix.model.distribution import Distribution
from gpufix.model.kernel_log import xids_in
from gpufix.model.machine import PciGpu, Xid

SMI = "nvidia-smi"

_MOST_BYTES = 4 << 20
_MOST_GPUS = 32
_LONGEST_LOG_LINE = 1000
_MARKS = (b"pytorch", b"nvidia")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[a-zA-Z]")
_MARGIN = re.compile(r"^[ \t#]{1,40}", re.MULTILINE)
_DECORATION = re.compile(r"""&gt;|&nbsp;|<br ?/?>|\\{1,4}n|[>`*"'\u2018\u2019\u201c\u201d\ufeff]""")

_RELEASE = r"\d{1,3}\.\d{1,3}(?:\.\d{1,4})?"
_BUILD = rf"{_RELEASE}[a-z0-9.]{{0,24}}(?:\+[a-z0-9.]{{1,24}})?"
_COLLECT_ENV = r"CUDA used to build PyTorch ?:|PyTorch version ?:.{0,2000}Nvidia driver version ?:"
_BUG_REPORT = r"Start of NVIDIA bug report log|nvidia-bug-report\.sh Version"
_SMI_OUTPUT = r"NVIDIA-SMI \d{3}\.\d|=NVSMI LOG="
# The first that is there. In WSL, nvidia-smi's own version is not the driver's.
_DRIVER = (
    rf"NVRM version: NVIDIA UNIX [\w ]{{0,40}}? ({_RELEASE})",
    r"(?:Nvidia driver version|Driver Version|KMD Version) ?: ?(\d{3}\.\d{1,3}(?:\.\d{1,3})?)",
)
_NEXT_KEY = r"(?= GPU \d{1,2} ?:| ?\(UUID| Nvidia driver| cuDNN| MIG |$)"
_GPU_NAMES = (
    rf"\bGPU \d{{1,2}} ?: ?([a-z][\w .-]{{1,60}}?){_NEXT_KEY}",
    r"\| \d{1,2} ([a-z][\w .-]{1,40}?) (?:On|Off|WDDM|TCC) \|",
    r"Product Name : ([\w .-]{1,60}?) Product Brand",
    r"Model: ([\w .-]{1,60}?) IRQ:",
)
_CARD = r"([0-9a-f:]{5,10}\.\d) (?:VGA compatible|3D) controller \[030[02]\]: NVIDIA [^:]{0,160}?\[10de:([0-9a-f]{4})\]"


@dataclass(frozen=True)
class Paste:
    source: str  # the tool that printed it
    driver: str | None = None
    flavour: str | None = None
    gpus: tuple[str, ...] = ()  # each model once
    cards: tuple[PciGpu, ...] = ()
    xids: tuple[Xid, ...] = ()
    nvcc: str | None = None
    python: str | None = None
    arch: str | None = None
    torch: str | None = None  # left out where it is built for another vendor's GPUs
    torch_cuda: str | None = None
    is_torch_cpu_only: bool = False
    is_cuda_available: bool = False
    companions: tuple[Distribution, ...] = ()


class PasteReader:
    """Keeps the start of a stream that something else reads to its end."""

    def __init__(self) -> None:
        self._start = bytearray()

    def watch(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._start += piece[: _MOST_BYTES - len(self._start)]
            yield piece

    def paste(self) -> Paste | None:
        is_utf16 = self._start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if not is_utf16 and not any(mark in self._start.lower() for mark in _MARKS):
            return None
        return read_paste(self._start.decode("utf-16" if is_utf16 else "utf-8", "replace"))


def read_paste(original: str) -> Paste | None:
    text = _as_one_line(original)
    source = _source_of(text)
    if source is None:
        return None
    drivers = [_first(pattern, text) for pattern in _DRIVER]
    torch = _torch(text)
    built_with = _first(r"CUDA used to build PyTorch ?: ?(None|Could not collect|\d{1,2}\.\d)", text) or ""
    torch_cuda = _cuda_of(built_with, torch or "")
    says_cpu = built_with.lower() in ("none", "could not collect") or "+cpu" in (torch or "")
    return Paste(
        source,
        driver=next(filter(None, drivers), None),
        flavour=_flavour(text),
        gpus=_gpu_names(text),
        cards=_cards(text),
        xids=_xids(original),
        nvcc=_first(r"(?:CUDA runtime version ?: ?|Cuda compilation tools, release )(\d{1,2}\.\d)", text),
        python=_first(rf"Python version ?: ?({_RELEASE})", text),
        arch=_first(r"(x86_64|aarch64)", text),
        torch=torch,
        torch_cuda=torch_cuda,
        is_torch_cpu_only=bool(torch and says_cpu and not torch_cuda),
        is_cuda_available=bool(_first(r"Is CUDA available ?: ?(True|Yes)", text)),
        companions=_companions(text),
    )


def _as_one_line(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)  # full-width colons, and spaces that do not break
    text = _COLOUR.sub("", text)
    text = _DECORATION.sub(" ", text)
    text = _MARGIN.sub("", text)
    return " ".join(text.split())


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.IGNORECASE)
    return found[1] if found else None


def _source_of(text: str) -> str | None:
    for source, pattern in (("nvidia-bug-report", _BUG_REPORT), ("collect_env", _COLLECT_ENV), (SMI, _SMI_OUTPUT)):
        if re.search(pattern, text, re.IGNORECASE):
            return source
    return None


def _torch(text: str) -> str | None:
    if _first(r"(ROCM used to build PyTorch ?: ?\d|\d\+(?:rocm|xpu)|\bOS ?: ?mac)", text):
        return None
    stated = _first(rf"PyTorch version ?: ?({_BUILD})", text)
    return stated or _first(rf"\btorch(?:==|-| )({_RELEASE}\+(?:cu\d{{3}}|cpu))", text)


def _cuda_of(built_with: str, torch: str) -> str | None:
    if built_with[:1].isdigit():
        return built_with
    tag = re.search(r"\+cu(\d\d)(\d)", torch)
    return f"{tag[1]}.{tag[2]}" if tag else None


def _xids(text: str) -> tuple[Xid, ...]:
    lines = [line[:_LONGEST_LOG_LINE] for line in text.splitlines()]
    return xids_in("\n".join(lines))


def _flavour(text: str) -> str | None:
    words = _first(r"NVRM version: NVIDIA UNIX (\w{1,12}) Kernel Module", text)
    if words is None:
        return None
    return "open" if words == "Open" else "proprietary"


def _gpu_names(text: str) -> tuple[str, ...]:
    for pattern in _GPU_NAMES:
        names = tuple(dict.fromkeys(re.findall(pattern, text, re.IGNORECASE)))
        if names:
            return names[:_MOST_GPUS]
    return ()


def _cards(text: str) -> tuple[PciGpu, ...]:
    found = dict(re.findall(_CARD, text))
    return tuple(PciGpu(address, device_id) for address, device_id in found.items())[:_MOST_GPUS]


def _companions(text: str) -> tuple[Distribution, ...]:
    found = dict(re.findall(rf"\[pip3?\] (torchvision|torchaudio)==({_BUILD})", text))
    return tuple(Distribution(name, version) for name, version in found.items())
