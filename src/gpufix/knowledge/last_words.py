"""Whom the words of a failing program speak against."""

import re
import signal

from gpufix.model.program_run import ProgramRun

# Only a program brings these about. An invalid value, a wrong ordinal or a library's own failure can also come of a
# variable, a limit or a mixture of releases.
_MISTAKE = re.compile(
    r"illegal.?(address|memory access)|misaligned.?address|launch.?out.?of.?resources|too many resources requested"
    r"|invalid.?configuration|device-side assert|error.?assert|invalid_work_group_size"
    r"|re-initialize cuda in forked|out of resource: shared memory|uses too much shared data"
    r"|(error|code|status|returned|result)\W{1,3}(700|701|710|716)\b|xid \(.*\): (13|31|43)\b",
    re.IGNORECASE,
)
_EXHAUSTION = re.compile(r"out.?of.?mem|memoryallocation|\boom\b|resource_exhausted", re.IGNORECASE)
_NO_GPU = re.compile(
    r"no cuda.capable device|no cuda gpus|no.?device|cuinit\D{1,20}100\b|is_available\(\) is false", re.IGNORECASE
)

_ACCESS = "Check the owner and mode of the path that it names, and any variable that leads there."
_ROOM = "Check the room where it writes, in /tmp, in /dev/shm and in its caches: df -h; df -i"
_FILE_SIZE = "Check the limit on the size of files: ulimit -f"
# The C library's words for what the system denies a program.
_DENIALS = {
    "Permission denied": _ACCESS,
    "Operation not permitted": _ACCESS,
    "Read-only file system": "Point it, or the variable that names its cache, at a directory that can be written.",
    "No space left on device": _ROOM,
    "Disk quota exceeded": "Check the quota where it writes: quota -s",
    "Too many open files": "Check the limit on open files: ulimit -n",
    "File too large": _FILE_SIZE,
    "File size limit exceeded": _FILE_SIZE,
    "CPU time limit exceeded": "Check the limit on processor time: ulimit -t",
    "Cannot allocate memory": "Check the limits on memory: ulimit -v -d -l",
    "failed to map segment": "Check the limits on memory (ulimit -v -d), and whether the disk is mounted noexec.",
    "Resource temporarily unavailable": "Check the limits on threads and their stacks: ulimit -u -s",
    "Input/output error": "Check the disk that it reads: sudo dmesg",
}
_DENYING_SIGNALS = {signal.SIGXFSZ: "File size limit exceeded", signal.SIGXCPU: "CPU time limit exceeded"}
# The kernel says these only when a process meets that one limit.
_LIMITS_MET = {
    "ulimit -n": re.compile(r"Too many open files(?! in system)"),
    "ulimit -f": re.compile(r"File size limit exceeded"),
    "ulimit -t": re.compile(r"CPU time limit exceeded"),
}
_LAST_LINES = 12


def names_a_mistake(text: str) -> bool:
    return _MISTAKE.search(text) is not None


def names_exhaustion(text: str) -> bool:
    return _EXHAUSTION.search(text) is not None


def may_be_exhaustion(text: str) -> bool:
    """A library's allocation also fails in a mixture of releases, so this is never enough to blame a program."""
    return names_exhaustion(text) or "ALLOC_FAILED" in text


def found_no_gpu(run: ProgramRun) -> bool:
    said = [*_last_lines(run), *(message.status for message in run.driver_log)]
    return run.has_failed and any(map(_NO_GPU.search, said))


def denial_in(run: ProgramRun) -> str | None:
    """What the system denied the program as it gave up, and what to do about it."""
    for line in reversed(_last_lines(run)):
        for words, advice in _DENIALS.items():
            if words in line:
                return f'The system answered it with "{words}". {advice}'
    return None


def sign_of_limit(name: str, run: ProgramRun) -> str | None:
    """The system's words, if they show that the program gave up at this limit."""
    if name not in _LIMITS_MET:
        return None
    found = _LIMITS_MET[name].search("\n".join(_last_lines(run)))
    return found[0] if found else None


def _last_lines(run: ProgramRun) -> list[str]:
    """Of a run that failed, with the words for a signal that ended it."""
    if not run.has_failed:
        return []
    said = run.last_words.strip().splitlines()[-_LAST_LINES:]
    return said + [words for number, words in _DENYING_SIGNALS.items() if run.status in (-number, 128 + number)]
