"""The summary and the diff of a change to a Python environment."""

from gpufix.model.installs import ChangePython, PackageChange, Solution
from gpufix.model.names import version_key
from gpufix.model.transactions import Preview


def summary(change: ChangePython) -> str:
    need = change.need
    solution = change.solution
    if solution is None:
        return f"Choose a build of {need.subject} for {need.interpreter}, and install it"
    verb = "Reinstall" if need.is_restore else "Install"
    return f"{verb} {need.subject} in {need.interpreter} with {solution.installer}: {outline(solution)}"


def outline(solution: Solution) -> str:
    sizes = [package.size for package in solution.packages if package.new]
    known = sum(size for size in sizes if size)
    if None not in sizes:
        text = f"{_size(known)} to download"
    elif known:
        text = f"more than {_size(known)} to download"
    else:
        text = "a download whose size the index does not tell"
    older = [package.name for package in solution.packages if _is_downgrade(package)]
    if older:
        text += f", and a downgrade of {', '.join(older)}"
    return text


def diff(change: ChangePython, preview: Preview | None) -> list[str]:
    if change.solution is None:
        return []
    return [line(package) for package in change.solution.packages]


def line(package: PackageChange) -> str:
    if package.new is None:
        return f"- {package.name} {package.old}"
    new = f"{package.new} {package.build}".strip()
    if package.old is None:
        return f"+ {package.name} {new}"
    text = f"~ {package.name} {package.old} -> {new}"
    if _is_downgrade(package):
        text += " (a downgrade)"
    return text


def _is_downgrade(package: PackageChange) -> bool:
    if not package.old or not package.new:
        return False
    return _release(package.new) < _release(package.old)


def _release(version: str) -> tuple[int, ...]:
    """Less a local part, such as +cu126."""
    return version_key(version.partition("+")[0])


def _size(size: int) -> str:
    if size >= 10**9:
        return f"{size / 10**9:.1f} GB"
    if size >= 10**6:
        return f"{size / 10**6:.0f} MB"
    return f"{size / 10**3:.0f} kB"
