"""Lines for a terminal: wrapped to its width, coloured where that is wanted, and never able to control it."""

import os
import textwrap
from typing import TextIO

from rich.console import Console
from rich.text import Text

from gpufix.report.plain import printable

_WIDEST = 110
_PIPED_WIDTH = 10_000  # One fact to a line, for grep.

Span = str | tuple[str, str]


class Screen:
    def __init__(self, file: TextIO) -> None:
        is_plain = not file.isatty() or bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
        self.console = Console(file=file, force_terminal=not is_plain, color_system=None if is_plain else "standard")
        self.is_plain = is_plain
        self.width = min(self.console.width, _WIDEST) if file.isatty() else _PIPED_WIDTH

    def line(self, *spans: Span) -> None:
        """Never wrapped by us, so that commands and diffs can be copied whole."""
        parts = [(span, "") if isinstance(span, str) else span for span in spans]
        text = Text.assemble(*((printable(words), style) for words, style in parts))
        text.rstrip()
        self.console.print(text, soft_wrap=True)

    def paragraph(self, *lead: Span, text: str, style: str = "", indent: int | None = None) -> None:
        """`text` after `lead`, with later lines indented to its start. Paths are not broken."""
        start = sum(len(span if isinstance(span, str) else span[0]) for span in lead)
        hanging = " " * (start if indent is None else indent)
        lines = textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=" " * start,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.line(*lead, (lines[0][start:] if lines else "", style))
        for line in lines[1:]:
            self.line((line, style))
