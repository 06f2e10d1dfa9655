"""Does the toolkit's name lead to a toolkit, and can its libraries be loaded?"""

import posixpath
from collections.abc import Iterator

from gpufix.model import names
from gpufix.model.machine import Toolkit
from gpufix.model.report import Severity
from gpufix.model.view import Resolution
from gpufix.planner.advice.evidence import describe, set_by, why_it_is_missed, why_it_wins
from gpufix.planner.context import NO_FIX, Context, Diagnosis, Fix, Rules, by_hand, diagnose, together
from gpufix.planner.copies import best_copy
from gpufix.planner.fixes.remedies import promote, refresh_cache, unless_unreadable
from gpufix.planner.fixes.variables import change_entry
from gpufix.planner.toolkits import move_link, toolkit_to_switch_to


def _best_toolkit(context: Context) -> Toolkit | None:
    """The newest that the driver fully supports, then the newest of its major, then the oldest beyond that."""
    limit = names.version_key(context.view.cuda_version or "")

    def rank(toolkit: Toolkit) -> tuple[object, ...]:
        version = names.version_key(toolkit.version or "")
        runs = not limit or version[:1] <= limit[:1]
        is_fully_supported = not limit or version <= limit
        has_nvcc = toolkit.nvcc is not None
        order = version
        if not runs:
            order = tuple(-number for number in version)
        return runs, has_nvcc, is_fully_supported, order

    trusted = [toolkit for toolkit in context.snapshot.toolkits if toolkit.trusted]
    return max(trusted, key=rank, default=None)


def _whereabouts(toolkit: Toolkit) -> str:
    return f"CUDA {toolkit.version or 'of an unknown release'} is installed in {toolkit.root}"


def _leads_through_link(path: str) -> bool:
    return (path + "/").startswith(names.TOOLKIT_LINK + "/")


def broken_link(context: Context) -> Iterator[Diagnosis]:
    snapshot = context.snapshot
    if any(toolkit.root == snapshot.toolkit_target for toolkit in snapshot.toolkits):
        return
    users = []
    for entry in snapshot.loader_conf:
        if _leads_through_link(entry.folder):
            users.append(f"{entry.file}:{entry.line} uses it")
    if snapshot.toolkit_links:
        # Where the recipe's toolkit is to be switched to, the link must not be pointed at another as well.
        target = toolkit_to_switch_to(context) or _best_toolkit(context)
        yield _leads_nowhere(context, target, [_chain_of_links(context)], users)
        return

    # Without the link, only a setting that relies on it shows that there should be one.
    best = _best_toolkit(context)
    is_relied_on = users or any(map(_leads_through_link, context.view.absent_toolkits))
    if best is None or not is_relied_on:
        return
    if snapshot.toolkit_target:
        yield _folder_in_the_way(context, best, users)
    else:
        evidence = [f"There is no {names.TOOLKIT_LINK}", *users[:1]]
        yield _leads_nowhere(context, best, evidence, users)


def _chain_of_links(context: Context) -> str:
    links = context.snapshot.toolkit_links
    paths = [links[0].path]
    paths += [link.target for link in links]
    chain = " -> ".join(paths)
    if context.snapshot.toolkit_target:
        return f"{chain}, which holds no toolkit"
    return f"{chain}, which does not exist"


def _leads_nowhere(context: Context, target: Toolkit | None, evidence: list[str], users: list[str]) -> Diagnosis:
    summary = f"{names.TOOLKIT_LINK} leads to no toolkit"
    if target is None:
        advice = by_hand("No other toolkit is installed. Install one, or remove the link if nothing needs it.")
        return diagnose("toolkit-link-broken", summary, evidence, advice, severity="warning")
    fix = move_link(context, target.root)
    if users:
        fix += refresh_cache(context)
    return diagnose("toolkit-link-broken", summary, [*evidence, _whereabouts(target)], fix)


def _folder_in_the_way(context: Context, best: Toolkit, users: list[str]) -> Diagnosis:
    """An uninstall leaves it, and so does cuDNN copied in by hand, which may still be in use."""
    link = names.TOOLKIT_LINK
    evidence = [*users[:1], _whereabouts(best)]
    advice = by_hand(f"Move what is still needed out of {link} and remove it. gpufix apply then makes the link.")
    severity: Severity = "warning" if context.view.toolkit else "error"
    return diagnose(
        "toolkit-link-broken", f"{link} is a directory with no toolkit", evidence, advice, severity=severity
    )


def absent_toolkit_named(context: Context) -> Iterator[Diagnosis]:
    best = _best_toolkit(context)
    stale = list(_stale_entries(context))
    if not stale or best is None:
        return
    evidence = []
    for variable, path in stale:
        place = set_by(context, variable, path)
        evidence.append(f"{variable} has {path}, set by {place}; it does not exist")
    evidence.append(_whereabouts(best))

    root = best.root
    if context.snapshot.toolkit_target == root:
        root = names.TOOLKIT_LINK
    spelt_out = [entry for entry in stale if not _follows_cuda_home(context, *entry)]
    fix = NO_FIX
    for variable, path in spelt_out or stale:
        fix += _repoint(context, variable, path, root)
    last_variable, _ = stale[-1]
    yield diagnose("toolkit-link-broken", f"{last_variable} names a toolkit that was removed", evidence, fix)


def _stale_entries(context: Context) -> Iterator[tuple[str, str]]:
    """Each variable that names a toolkit which is gone, and the path by which it does."""
    view = context.view
    absent = [path for path in view.absent_toolkits if not _leads_through_link(path)]
    nvcc_is_on_path = view.toolkit is not None and view.toolkit.on_path
    path_entries = names.entries_of("PATH", view.variables.get("PATH", ""))
    for path in absent:
        if path in path_entries and not nvcc_is_on_path:
            yield "PATH", path
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        for path in absent:
            if view.variables.get(variable) == path:
                yield variable, path


def _follows_cuda_home(context: Context, variable: str, path: str) -> bool:
    """An entry such as $CUDA_HOME/bin follows once CUDA_HOME is right."""
    origins = context.view.origins_of(variable, path)
    return any("$CUDA_" in origin.written.replace("{", "") for origin in origins)


def _repoint(context: Context, variable: str, path: str, root: str) -> Fix:
    replacement = posixpath.join(root, "bin") if variable == "PATH" else root
    if not all(character.isalnum() or character in "/._-+" for character in replacement):
        return by_hand(f"Replace {path} by {replacement} in {variable}.")
    return change_entry(context, variable, path, replacement)


def missing_libraries(context: Context) -> Iterator[Diagnosis]:
    everything = [library for _, library in sorted(context.view.libraries.items())]
    of_toolkit = [library for library in everything if names.TOOLKIT_LIBRARY.match(library.name)]
    of_cudnn = [library for library in everything if library.name.startswith("libcudnn")]
    broken = [library for library in of_toolkit if _is_broken(context, library)]
    if broken:
        yield _cannot_be_loaded(context, broken)
    else:
        yield from _unmet_dependencies(context, of_toolkit + of_cudnn)


def _is_broken(context: Context, library: Resolution) -> bool:
    if library.winner:
        return not library.winner.usable
    # Conda and module toolkits are off the loader's path by design; only the machine's default must be on it.
    toolkit = context.view.toolkit
    if toolkit is None or toolkit.root != context.snapshot.toolkit_target:
        return False
    return library.name in toolkit.libraries


def _cannot_be_loaded(context: Context, broken: list[Resolution]) -> Diagnosis:
    listed = ", ".join(library.name for library in broken)
    evidence = []
    for library in broken[:2]:
        evidence += _why_not(context, library)
    fix = together(_restore(context, library) for library in broken)
    return diagnose("library-missing", f"{listed} cannot be loaded", evidence, fix)


def _unmet_dependencies(context: Context, libraries: list[Resolution]) -> Iterator[Diagnosis]:
    program = context.view.program
    followed_up = [sought.library.name for sought in program.sought if sought.library.is_fatal] if program else []
    needed_by = {}
    for library in libraries:
        for need in library.lacks:
            has_its_own_rule = need.startswith(("libcudnn", "libcuda.so")) or need in followed_up
            if not has_its_own_rule:
                needed_by[need] = library.name
    if not needed_by:
        return
    listed = ", ".join(needed_by)
    evidence = [f"{name} needs {need}" for need, name in needed_by.items()]
    advice = by_hand(f"Install the package that holds {listed}.")
    yield diagnose("library-missing", f"{listed} cannot be found", evidence, advice)


def _why_not(context: Context, library: Resolution) -> list[str]:
    if library.winner is None:
        return [why_it_is_missed(context, copy) for copy in library.copies[:2]]
    return [
        f"{library.name} resolves to {describe(context, library.winner)}",
        why_it_wins(context, library.winner),
    ]


def _restore(context: Context, library: Resolution) -> Fix:
    good = best_copy(library.copies, lambda copy: copy.usable)
    if good is None:
        return unless_unreadable(context, library.name, f"Reinstall the toolkit's {library.name}.")
    return promote(context, library.name, good, lambda copy: copy.usable)


RULES: Rules = {
    "installation": (broken_link, absent_toolkit_named, missing_libraries),
    "after-toolkit": (absent_toolkit_named,),
}
