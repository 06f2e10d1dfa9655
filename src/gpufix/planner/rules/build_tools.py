"""Can a run-time compiler, such as Triton, build its C module?"""

from collections.abc import Iterator

from gpufix.distros import find_family
from gpufix.model.names import is_python
from gpufix.model.python import BuildTools
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.program import blamed_for_the_run, package_line

_HEADER_SUFFIXES = {"apt": "dev", "dnf": "devel"}


def missing_build_tools(context: Context) -> Iterator[Diagnosis]:
    """Most programs compile nothing, so it takes a failure to make this a fault."""
    tools = context.view.build_tools
    program = context.view.program
    broke_the_run = program is not None and program.run.failed_to_compile
    if tools is None or not (broke_the_run or context.failures("compile")):
        return
    manager = context.snapshot.packages.manager or ""
    lacking = []
    evidence = []
    packages = []
    wants_cxx = program is not None and program.run.wants_cxx
    if tools.compiler is None:
        lacking.append("a C compiler")
        evidence.append("Neither CC nor PATH leads to gcc or clang")
        packages.append("gcc")
    if wants_cxx and tools.cxx_compiler is None:
        lacking.append("a C++ compiler")
        evidence.append("Neither CXX nor PATH leads to g++ or clang++")
        family = find_family(context.snapshot)
        packages.append(family.compiler if family else "g++")
    advice = "Install what is missing."
    if not tools.has_header and _builds_for_python(context):
        lacking.append("Python.h")
        evidence.append(f"There is no {tools.header}")
        package = _header_package(tools, manager)
        if package:
            packages.append(package)
            advice += f" If {package} is installed already, reinstall it."
        else:
            advice += " The headers come with this Python, so reinstall it the way that it was installed."
    if not lacking:
        return

    summary = f"Code is compiled at run time, which needs {' and '.join(lacking)}"
    found = diagnose("build-tools-missing", summary, evidence + context.symptoms("compile"), by_hand(advice))
    command = package_line(context, "install", packages)
    found = found.amended(command=command, explains=("compile",))
    yield blamed_for_the_run(found) if broke_the_run else found


def _builds_for_python(context: Context) -> bool:
    """CMake speaks of a C compiler too, and has no use for Python's headers."""
    program = context.view.program
    if program is None or context.failures("compile"):
        return True
    run = program.run
    return "Python.h" in run.last_words or any(map(is_python, run.executables))


def _header_package(tools: BuildTools, manager: str) -> str | None:
    """Only the distribution's own Python has one."""
    prefix, _, rest = (tools.header or "").partition("/include/")
    if prefix != "/usr" or manager not in _HEADER_SUFFIXES:
        return None
    python = rest.partition("/")[0]
    return f"{python}-{_HEADER_SUFFIXES[manager]}"


RULES: Rules = {"always": (missing_build_tools,)}
