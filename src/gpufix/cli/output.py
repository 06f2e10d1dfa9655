"""Results on stdout; progress and questions on stderr."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import typer

from gpufix.cli.options import Format
from gpufix.cli.progress import Progress
from gpufix.executor.dialogue import Dialogue
from gpufix.onhost.process import in_background
from gpufix.report.command_line import CommandLine

if TYPE_CHECKING:
    from gpufix.model.report import HostReport, Report
    from gpufix.model.stop import Stop

_SLOW = 1.0
_INTERRUPTED = "Interrupted. Steps that are under way finish by themselves. The same command carries on from there."


def _agrees(question: str) -> bool:
    print(question, "[y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


class Output:
    def __init__(
        self,
        command: str,
        format: Format,
        *,
        yes: bool = False,
        typed: CommandLine | None = None,
        verbose: bool = False,
    ) -> None:
        self._typed = typed or CommandLine()
        self._is_verbose = verbose
        self._command = command
        self._format = format
        self._yes = yes
        self._progress = Progress()
        self._is_over = threading.Event()
        self._announced: Callable[[], None] = lambda: None
        self._has_shown_plan = False
        self._has_consent = False
        self.dialogue = Dialogue(self._approve, self.progress, self._review, self._progress.activity)

    def __enter__(self) -> Output:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._end_progress()
        if kind is KeyboardInterrupt and self._has_consent:
            print(_INTERRUPTED, file=sys.stderr)

    def _end_progress(self) -> None:
        self._is_over.set()
        self._announced()
        self._progress.stop()

    def progress(self, message: str) -> None:
        self._is_over.set()
        self._announced()
        self._progress.announce(message)

    def progress_if_slow(self, message: str) -> None:
        """Quick work stays silent. Either way, the code that prints the result loads meanwhile."""

        def announce() -> None:
            importlib.import_module("gpufix.report.fleet")
            if not self._is_over.wait(_SLOW):
                self._progress.announce(message)

        self._announced = in_background(announce)

    def confirm(self, warning: str, question: str) -> bool:
        """With --yes, the warning is still given."""
        from gpufix.report.screen import Screen

        Screen(sys.stderr).paragraph(text=warning)
        if self._yes:
            return True
        return bool(sys.stdin) and sys.stdin.isatty() and _agrees(question)

    def _approve(self, proposal: HostReport) -> bool:
        from gpufix.model.report import Report

        is_rolling_out = self._progress.keeps_a_log
        if is_rolling_out and self._yes:
            return True
        is_approved = self._consent(Report(self._command, (proposal,)))
        if is_rolling_out:
            self._progress.announce("Rolling out")
        return is_approved

    def _review(self, proposal: Report) -> bool:
        self._progress.keeps_a_log = self._consent(proposal)
        return self._progress.keeps_a_log

    def _consent(self, proposal: Report) -> bool:
        self._progress.stop()
        can_ask = sys.stdin and sys.stdin.isatty()
        if not self._yes and not can_ask:
            return False
        if self._format is Format.TEXT or not self._yes:
            self._propose(proposal)
        if not self._yes:
            question = "Undo these steps?" if self._command == "rollback" else "Run these steps?"
            if not _agrees(question):
                return False
        self._has_consent = True
        return True

    def _propose(self, proposal: Report) -> None:
        from gpufix.model.report import Report
        from gpufix.report.fleet import show_report
        from gpufix.report.screen import Screen

        # Whoever is asked must see the plan, even with the result going to a file.
        on_stdout = self._format is Format.TEXT and (self._yes or sys.stdout.isatty())
        screen = Screen(sys.stdout if on_stdout else sys.stderr, is_verbose=self._is_verbose)
        command = "rollback" if self._command == "rollback" else "plan"
        show_report(screen, Report(command, proposal.hosts))
        screen.line()
        self._has_shown_plan = on_stdout

    def finish(self, report: Report, exit_code: int | None = None, *, roll_back: str | None = None) -> NoReturn:
        self._end_progress()
        if report.saved_plan:
            print(f"Saved the plan. Its digest is {report.saved_plan}.", file=sys.stderr)
        if self._format is Format.JSON:
            from gpufix.report.as_json import report_json

            print(report_json(report))
        elif self._format is Format.MARKDOWN:
            from gpufix.report.markdown import report_markdown

            sys.stdout.write(report_markdown(report))
        else:
            self._show(report)
        if report.stop:
            self._show_stop(report.stop, roll_back)
        raise typer.Exit(report.exit_code if exit_code is None else exit_code)

    def _show_stop(self, stop: Stop, roll_back: str | None) -> None:
        from gpufix.report.screen import Screen
        from gpufix.report.stop import show_stop

        sys.stdout.flush()  # So that these are the last lines of a log that has both streams.
        screen = Screen(sys.stdout if self._format is Format.TEXT else sys.stderr)
        show_stop(screen, stop, self._typed.again(), roll_back)

    def _show(self, report: Report) -> None:
        from gpufix.report.advice import show_next
        from gpufix.report.fleet import show_report, show_undo
        from gpufix.report.next_step import next_step
        from gpufix.report.screen import Screen
        from gpufix.report.terminal import show_notes

        screen = Screen(sys.stdout, is_verbose=self._is_verbose)
        host, *others = report.hosts
        is_as_shown = not host.changed and host.status == "changes-pending"
        if self._has_shown_plan and is_as_shown and not others:
            show_notes(screen, host)
        else:
            show_report(screen, report, seen=self._has_shown_plan)
        show_undo(screen, report, self._typed)
        show_next(screen, next_step(report, self._typed, was_approved=self._has_consent))
