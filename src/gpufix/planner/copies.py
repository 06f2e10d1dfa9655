"""Which copy of a library is the right one."""

from collections.abc import Callable, Iterable
from functools import partial

from gpufix.model import cuda_errors, names
from gpufix.model.view import Copy
from gpufix.planner.advice.windows import is_from_windows
from gpufix.planner.context import Context

Accepts = Callable[[Copy], bool]

_NOT_IN_COMPAT = (names.NVML, names.NVENC, names.NVDEC)
_SUPPLIED_BY_WINDOWS = (names.LIBCUDA, names.LIBCUDA_LINK, *_NOT_IN_COMPAT)
_NEVER_WITHOUT_RELEASE = (names.LIBCUDA, names.NVML)


def best_copy(copies: Iterable[Copy], accepts: Accepts) -> Copy | None:
    """One that the loader can already reach, or else the one that is safest to lead it to."""

    def drawbacks(copy: Copy) -> tuple[bool, ...]:
        return not copy.is_reached, not copy.trusted, copy.compat

    return min(filter(accepts, copies), key=drawbacks, default=None)


def right_copy(context: Context, name: str) -> Copy | None:
    copies = context.view.library(name).copies
    return best_copy(copies, partial(is_right, context, name))


def is_right(context: Context, name: str, copy: Copy) -> bool:
    """Whether `copy` may answer for `name`, which is one of the driver's libraries."""
    if not copy.usable:
        return False
    libcuda = context.winner(names.LIBCUDA)
    if libcuda:
        is_sound = _libcuda_is_sound(context, libcuda)
        is_same_file = copy.real == libcuda.real
        if is_same_file and not is_sound:
            return False
        goes_with_it = is_same_file or copy.version == libcuda.version
        if is_sound and goes_with_it and name not in _NOT_IN_COMPAT:
            return True  # A compat libcuda brings its own compilers.

    if context.driver_owner == "windows":
        return name not in _SUPPLIED_BY_WINDOWS or is_from_windows(context, copy)
    loaded = context.snapshot.driver_version
    if loaded is None:
        return not copy.compat
    if copy.version is None:
        return name not in _NEVER_WITHOUT_RELEASE
    return copy.version == loaded


def _libcuda_is_sound(context: Context, winner: Copy) -> bool:
    """Whether the libcuda that wins is fit for the loaded module. A computed result outweighs any version number."""
    if context.cuda_passes:
        return True
    if not winner.usable or cuda_errors.STUB_LIBRARY in context.cuda_errors:
        return False
    if context.driver_owner == "windows":
        return is_from_windows(context, winner)

    loaded = context.snapshot.driver_version
    if loaded is None or winner.version == loaded:
        return True
    if winner.version is None:
        copies = context.view.library(names.LIBCUDA).copies
        return not any(copy.usable and copy.version == loaded for copy in copies)
    is_newer = names.version_key(winner.version) > names.version_key(loaded)
    is_refused = bool(context.cuda_errors & cuda_errors.WRONG_LIBCUDA)
    return winner.compat and is_newer and not is_refused
