"""About one program, by the libraries that it really loaded and by what it asked of the driver."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from gpufix.knowledge.builds import runs_on
from gpufix.knowledge.gpu_code import cuda_of_isa
from gpufix.knowledge.last_words import denial_in
from gpufix.model import cuda_errors, names
from gpufix.model.experiment import COMMAND
from gpufix.model.program import ProgramFacts
from gpufix.model.program_run import DriverMessage, ProgramRun
from gpufix.model.report import Finding
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CheckResult, Copy, Device, View
from gpufix.model.wheels import Gap
from gpufix.planner.advice.evidence import traits
from gpufix.planner.context import Context, Diagnosis

CORRECT_THE_FILE = "Correct that file, or install it again. If another program of that name was meant, remove this one."

_LIMITS = {
    "max_threads_per_block": "{} threads per block",
    "max_registers_per_block": "{} registers per block",
    "max_shared_memory_per_block": "{} bytes of shared memory per block",
    "max_shared_memory_per_block_optin": "{} by opting in",
    "multiprocessor_count": "{} multiprocessors",
}
_GIB = 1 << 30
_MOST_QUOTED = 3
_PYTHON_MISTAKE = re.compile(r"((?:Syntax|Indentation|Tab|Name|UnboundLocal|ZeroDivision)Error)\b")
_PYTHON_FRAME = re.compile(r'File "([^"\n]{1,300})", line (\d+)')
_RAISED_BY_CUDA = re.compile(r"cuda\w*.?error|error.{0,2}cuda|kernel image|unsupported toolchain", re.IGNORECASE)


def own_choices(snapshot: Snapshot, view: View, routes: Mapping[str, str]) -> Iterator[Finding]:
    """Copies that fail our checks, and that the program reached by a way of its own, such as its RPATH."""
    failed = {check.name: check for check in view.program_checks if check.result == "failed"}
    if "cuda" in failed:
        yield from _own_libcuda(snapshot, view, routes, failed["cuda"])
    elif "cudnn" in failed and not view.rivals:
        yield from _two_cudnns(view, routes, failed["cudnn"])


def _own_libcuda(snapshot: Snapshot, view: View, routes: Mapping[str, str], check: CheckResult) -> Iterator[Finding]:
    copies = _named(view, "libcuda.so")
    if not copies or copies[0].real in _usual_files(view):
        return
    libcuda = copies[0]
    if libcuda.stub or check.cuda_error == cuda_errors.STUB_LIBRARY:
        summary = f"The program loads a stub as {names.LIBCUDA}"
        yield _finding("libcuda-stub", summary, [libcuda], routes, check)
    elif view.outcome("cuda") == "passed" or libcuda.version != snapshot.driver_version:
        summary = f"The program loads another {names.LIBCUDA} than the driver's"
        yield _finding("libcuda-shadowed", summary, [libcuda], routes, check)


def _two_cudnns(view: View, routes: Mapping[str, str], check: CheckResult) -> Iterator[Finding]:
    by_directory = {posixpath.dirname(copy.real): copy for copy in _named(view, "libcudnn")}
    if len(by_directory) < 2:
        return
    usual = _usual_files(view)
    unusual_first = sorted(by_directory.values(), key=lambda copy: copy.real in usual)
    yield _finding("cudnn-mixed", "The program loads parts of two cuDNNs", unusual_first, routes, check)


def _usual_files(view: View) -> set[str]:
    """Those that any other program of this user would load."""
    return {library.winner.real for library in view.libraries.values() if library.winner}


def _finding(code: str, summary: str, copies: list[Copy], routes: Mapping[str, str], check: CheckResult) -> Finding:
    evidence = []
    for copy in copies:
        remarks = ", ".join(traits(copy))
        evidence.append(f"It loaded {copy.path} ({remarks}), through {routes[copy.path]}")
    evidence.append(f"With that, the {check.name} check failed: {check.detail}")
    action = f"Keep {copies[0].folder} off the program's RPATH, and out of the variables that its launcher sets."
    return Finding(code, "error", summary, tuple(evidence), action)


def _named(view: View, start: str) -> list[Copy]:
    return [copy for copy in view.program_copies if posixpath.basename(copy.path).startswith(start)]


def not_started(run: ProgramRun) -> list[Finding]:
    if not run.why_not_started:
        return []
    summary = f"{run.command[0]} cannot be started"
    return [Finding("cannot-start", "error", summary, (run.why_not_started,), CORRECT_THE_FILE, explains=(COMMAND,))]


def crowded(view: View) -> list[Finding]:
    """For a program that ran out of memory. Our own kernel needs so little that its passing says nothing."""
    evidence = []
    for check in view.program_checks:
        free = check.measured.get("free_bytes", 0) / _GIB
        total = check.measured.get("total_bytes", 0) / _GIB
        if free < total / 2:
            evidence.append(f"With the program gone, {check.device} has only {free:.1f} of {total:.1f} GiB free")
    if not evidence:
        return []
    summary = "Other programs hold most of the GPU's memory"
    action = "This is no fault of the stack. Wait for those jobs, or choose another GPU; nvidia-smi lists them."
    return [Finding("gpu-busy", "error", summary, tuple(evidence), action)]


def blamed_for_the_run(diagnosis: Diagnosis) -> Diagnosis:
    explains = tuple(dict.fromkeys((*diagnosis.finding.explains, COMMAND)))
    return diagnosis.amended(severity="error", explains=explains)


def is_cured_by_a_setting(view: View) -> bool:
    """Then the variable or the limit is the cause, and what the command complained of only follows from it."""
    return any(each.subject == COMMAND and (each.variables or each.limits) for each in view.experiments)


def gaps_met(view: View) -> dict[str, Gap]:
    """By name, the libraries that a wheel has lost, and over which the program's own wheels gave up."""
    if not (view.python and view.program and view.program.run.has_failed):
        return {}
    wanted = {each.name for each in view.program.run.unfound if each.is_fatal and "-packages/" in each.wanted_by}
    gaps = {posixpath.basename(gap.path): gap for gap in view.python.gaps}
    return {name: gap for name, gap in gaps.items() if name in wanted}


def package_line(context: Context, verb: str, packages: Sequence[str]) -> str | None:
    manager = context.snapshot.packages.manager
    if manager is None or not packages:
        return None
    return shlex.join(["sudo", manager, verb, *packages])


def application_fault(view: View, evidence: list[str]) -> Finding:
    """For a call that the driver refused, or a kernel that went wrong."""
    action = "The stack works, so look at the program: its launch sizes, its memory use and its loops."
    lines = (*evidence, *map(_limits, view.devices))
    return Finding("application-fault", "error", "The machine is sound; the fault is the program's", lines, action)


def is_machine_in_doubt(view: View) -> bool:
    """A program that was denied something, or ran damaged GPU code, goes wrong in ways that look like its own."""
    if view.program is None:
        return False
    run = view.program.run
    gpu_libraries = {posixpath.basename(library.path).partition(".so")[0] for library in run.libraries}
    damaged = {posixpath.basename(file.path).partition(".so")[0] for file in view.damaged if file.was_opened}
    return bool(denial_in(run) or gpu_libraries & damaged)


def own_fault(view: View) -> Finding | None:
    """Only on evidence from the program. That our checks pass is none."""
    if view.program is None or is_machine_in_doubt(view):
        return None
    run = view.program.run
    if _got_over_the_drivers_refusals(run):
        return _python_mistake(run)
    mistakes = [message for message in run.driver_log if message.is_mistake]
    if mistakes:
        return application_fault(view, [run.summary, *map(quoted, mistakes[:_MOST_QUOTED])])
    return _unfit_code(view, view.program) or _python_mistake(run)


def _got_over_the_drivers_refusals(run: ProgramRun) -> bool:
    """A framework tries kernels that may not fit, and raises any error that matters."""
    if not run.framework_files or run.ending == "hang":
        return False
    return not (run.has_failed and _RAISED_BY_CUDA.search(run.last_words))


def quoted(message: DriverMessage) -> str:
    text = f"The driver's log says that {message.call} returned {message.status}"
    if message.times > 1:
        text += f" {message.times} times"
    if message.reasons:
        text += f": {'; '.join(message.reasons)}"
    return text


def _unfit_code(view: View, program: ProgramFacts) -> Finding | None:
    """A variable can also make the driver refuse code, so the files must bear the message out."""
    run = program.run
    log = [quoted(message) for message in run.driver_log if message.lacks_code][:1]
    for device in view.devices:
        for code in program.code:
            if runs_on(code.sass, device.capability):
                continue
            holds = f"{code.path} holds code for {', '.join(code.sass + code.ptx)} only"
            target = f"sm_{device.capability}"
            evidence = (f"{holds}, and {device.label} is {target}", *log)
            action = f"Build it with -arch={target}, or install a build that has {target}."
            if not runs_on(code.ptx, device.capability) and run.lacks_code:
                summary = f"The fault is the program's: it was built for another GPU. {holds}"
                kind = "application-fault" if code.path in run.executables else "arch-unsupported"
                return Finding(kind, "error", summary, evidence, action)
            needed = cuda_of_isa(code.isa) if code.isa else ""
            is_too_new = view.cuda_version and names.version_key(needed) > names.version_key(view.cuda_version)
            if run.has_new_ptx and is_too_new:
                summary = f"The program's PTX is of CUDA {needed}, and the driver compiles up to {view.cuda_version}"
                return Finding("ptx-too-new", "error", summary, evidence, action)
    return None


def _python_mistake(run: ProgramRun) -> Finding | None:
    """Errors that no setting of a machine brings about, raised in a file of the program's own."""
    last_line = run.last_words.strip().rpartition("\n")[2]
    error = _PYTHON_MISTAKE.match(last_line)
    frames = _PYTHON_FRAME.findall(run.last_words)
    if not (error and frames and run.has_failed):
        return None
    file, line = frames[-1]
    if not _is_the_programs_own(file, run):
        return None
    summary = f"The fault is the program's: Python raised {error[1]} in its own code"
    return Finding("application-fault", "error", summary, (f"It was raised at {file}:{line}",), "Correct that line.")


def _is_the_programs_own(file: str, run: ProgramRun) -> bool:
    """The script, or a module beside it. Any other may be a cache's, or have been put in its way by PYTHONPATH."""
    if "-packages/" in file or "/lib/python" in file:
        return False
    first_file: str = _PYTHON_FRAME.findall(run.last_words)[0][0]
    return posixpath.dirname(file) == posixpath.dirname(first_file)


def gpu_unused(run: ProgramRun) -> Finding | None:
    """Every way to the GPU leads through the driver's libraries. A framework loads those even to work on the CPU."""
    loaded = [posixpath.basename(path) for path in run.files]
    if run.ending != "ok" or run.opened_gpu:
        return None
    if not any(map(names.DRIVER_FILE.match, loaded)):
        evidence = ("None of its processes loaded a library of the NVIDIA driver",)
    elif run.framework_files and run.opened_gpu is False:
        evidence = ("It loaded the driver's library, but none of its processes was seen to open the GPU",)
    else:
        return None
    action = (
        "If it should have, look at how it chooses its device. "
        "Work that it hands to a container, a scheduler or another machine is not seen from here."
    )
    return Finding("gpu-unused", "info", "The program ended well and never used the GPU", evidence, action)


def _limits(device: Device) -> str:
    known = device.limits
    limits = []
    for name, words in _LIMITS.items():
        if name in known:
            limits.append(words.format(known[name]))
    if "memory" in known:
        limits.append(f"{known['memory'] / _GIB:.1f} GiB of memory")
    if known.get("kernel_exec_timeout"):
        limits.append("a watchdog that ends long kernels")
    return f"{device.label} (sm_{device.capability}) has {', '.join(limits)}"
