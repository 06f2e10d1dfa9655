"""Reads the conditions of --fail-on."""

from gpufix.cli.options import items_of
from gpufix.model.errors import InputError
from gpufix.model.report import EXIT_CODES
from gpufix.report.effects import CONDITIONS


def conditions_in(lists: list[str]) -> list[str]:
    names = [name.lower() for name in items_of(lists)]
    for name in names:
        if name not in CONDITIONS and name not in EXIT_CODES:
            _require_a_finding(name)
    if "never" in names and len(set(names)) > 1:
        raise InputError("--fail-on: never goes with no other condition")
    return names


def _require_a_finding(name: str) -> None:
    from gpufix.knowledge.findings import CATALOGUE
    from gpufix.recipe.hints import unknown

    if name not in CATALOGUE:
        known = [*CONDITIONS, *EXIT_CODES, *CATALOGUE]
        raise InputError(f"--fail-on: {unknown('condition', name, known)}")
