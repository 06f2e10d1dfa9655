"""Runs as text: one host's with their steps, or each run once with the hosts that have it."""

import time
from collections.abc import Sequence

from gpufix.model.journal import History, RunSummary
from gpufix.model.report import HostReport, count
from gpufix.report.hostlist import hostlist
from gpufix.report.screen import Screen
from gpufix.report.terminal import STYLES, show_step


def show_histories(screen: Screen, hosts: Sequence[History | HostReport]) -> None:
    if len(hosts) == 1 and isinstance(hosts[0], History):
        show_history(screen, hosts[0])
        return
    runs: dict[str, dict[str, list[str]]] = {}
    remarks: dict[str, list[str]] = {}
    for host in hosts:
        if isinstance(host, HostReport):
            remarks.setdefault(f"{host.status}: {host.error}", []).append(host.name)
            continue
        for run in host.runs:
            state = _state_of(run)
            runs.setdefault(run.id, {}).setdefault(f"{state}, {count(len(run.steps), 'step')}", []).append(host.name)
        for note in (*host.notes, *["No runs are recorded."] * (not host.runs)):
            remarks.setdefault(note, []).append(host.name)
    for run_id in sorted(runs, reverse=True):
        screen.line((run_id, "bold"))
        for outcome, names in runs[run_id].items():
            screen.paragraph(f"  {outcome}: ", text=hostlist(names))
    for remark, names in remarks.items():
        screen.paragraph((f"{hostlist(names)}: ", "bold"), text=remark, indent=2)


def show_history(screen: Screen, history: History) -> None:
    for run in reversed(history.runs):
        started = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(run.started))
        state = _state_of(run)
        screen.line((run.id, "bold"), f"  {started}  ", (state, STYLES.get(state, "yellow")))
        for number, step in enumerate(run.steps, 1):
            show_step(screen, number, step, is_brief=True)
    for note in history.notes:
        screen.paragraph(text=note)
    if not history.runs:
        screen.line("No runs are recorded on this machine.")


def _state_of(run: RunSummary) -> str:
    return "unfinished" if run.state == "running" else run.state
