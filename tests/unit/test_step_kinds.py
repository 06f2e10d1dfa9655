"""The table of step kinds, step ids, and how intents merge."""

import json
from dataclasses import dataclass, field
from typing import get_args

import pytest

from gpufix.model import steps
from gpufix.model.codec import encode
from gpufix.model.errors import HostError, InputError
from gpufix.model.journal import Entry, PathState, Replaced, Run
from gpufix.model.recipe import Options, Recipe
from gpufix.model.steps import Change, Step, StepKind, step_id
from gpufix.model.transactions import Key, Placeholder, Repository, Want
from gpufix.onhost.runner.handlers import HANDLERS, perform
from gpufix.onhost.runner.store import Store
from gpufix.planner import wanted_on
from gpufix.planner.context import Context, Fix, Intent, diagnose
from gpufix.planner.merge import merge
from gpufix.planner.steps import ROWS, row_of
from tests.recorded import recorded

KEY = Key("/etc/key", "AB12", "file:///key")


def merged(*changes):
    """The steps for changes that each come from a finding of their own."""
    snapshot = recorded("healthy")
    context = Context(snapshot, snapshot.login, wanted_on(snapshot, Recipe("auto"), Options()), Options())
    codes = ("libcuda-stub", "toolkit-missing")
    diagnoses = [diagnose(code, "", [], Fix((Intent(change),))) for code, change in zip(codes, changes, strict=True)]
    return [step.change for step in merge(context, diagnoses)]


def test_every_change_has_a_name_a_row_and_a_handler():
    changes = get_args(Change)
    assert sorted(change.KIND for change in changes) == sorted(get_args(StepKind))
    assert set(ROWS) == set(changes)
    assert set(HANDLERS) == set(changes)


def test_a_change_without_a_row_or_a_handler_raises():
    class Unlisted(steps.MoveAside):
        pass

    with pytest.raises(KeyError, match="Unlisted"):
        row_of(Unlisted("/a"))
    with pytest.raises(HostError, match="no handler for the move-aside step"):
        perform(None, Step("id", "move-aside", "", "", Unlisted("/a")))


# Recorded from the first release, which wrote every default into an id.
RELEASED_IDS = {
    "a82ddc480455": steps.EditVariables("/a", (steps.EntryEdit("A", "A=1", 0, "1"),)),
    "fcf9f447f466": steps.EditList("/a"),
    "9953635e08a6": steps.Transaction(),
    "c83fc5b19244": steps.Transaction((Want("dkms"),), placeholders=(Placeholder("empty"),)),
    "0dd5256db76c": steps.BuildModules("6.8"),
    "af9c64ded824": steps.FetchKey(KEY),
    "271ea9063ea4": steps.AddRepository(Repository("r", "/r", "")),
}


@pytest.mark.parametrize("released", RELEASED_IDS)
def test_a_change_that_holds_defaults_keeps_its_released_id(released):
    assert step_id(RELEASED_IDS[released], None) == released


def test_a_new_field_changes_an_id_only_where_it_is_set():
    @dataclass(frozen=True)
    class Write(steps.WriteFile):
        mode: int = 0o644
        labels: dict = field(default_factory=dict)

    earlier = step_id(steps.WriteFile("/a", "x"), None)
    assert step_id(Write("/a", "x"), None) == earlier
    assert step_id(Write("/a", "x", mode=0), None) != earlier


def test_a_new_field_inside_a_change_keeps_its_id():
    @dataclass(frozen=True)
    class Wanted(Want):
        architecture: str = "any"

    def id_with(want):
        return step_id(steps.Transaction((want,)), None)

    assert id_with(Wanted("dkms", "3")) == id_with(Want("dkms", "3"))
    assert id_with(Wanted("dkms", "3", "arm64")) != id_with(Want("dkms", "3"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (steps.WriteFile("/etc/key", "one"), steps.WriteFile("/etc/key", "two")),
        (steps.Symlink("/etc/key", "/one"), steps.Symlink("/etc/key", "/two")),
        (steps.WriteFile("/etc/key", "one"), steps.Symlink("/etc/key", "/two")),
        (steps.SetNodeMode("/etc/key", 0o666), steps.SetNodeMode("/etc/key", 0o660)),
        (steps.FetchKey(Key("/etc/key", "CD34", "file:///key")), steps.AddRepository(Repository("r", "/r", "", KEY))),
    ],
)
def test_two_steps_that_write_different_things_to_one_file_are_an_error(first, second):
    with pytest.raises(HostError, match=r"contradict each other: .*/etc/key.* for libcuda-stub, .* toolkit-missing"):
        merged(first, second)


def test_steps_that_agree_on_a_file_are_no_error():
    write = steps.WriteFile("/a", "one")
    assert merged(write, write) == [write]
    assert merged(write, steps.MoveAside("/a")) == [steps.MoveAside("/a"), write]
    both = steps.EditList("/a", add=("/new",), remove=("/old",))
    assert merged(steps.EditList("/a", add=("/new",)), steps.EditList("/a", remove=("/old",))) == [both]
    repository = steps.AddRepository(Repository("r", "/r", "", KEY))
    assert merged(repository, steps.FetchKey(KEY)) == [steps.FetchKey(KEY), repository]


@pytest.mark.parametrize(
    ("known", "key"),
    [("running", "state"), ("begun", "entries.0.state"), ("link", "after.type"), ("symlink", "entries.0.step_kind")],
)
def test_a_journal_with_an_unknown_word_is_refused_by_name(tmp_path, known, key):
    entry = Entry("id", "symlink", "", "", Replaced("/a", PathState(), PathState("link", "/b")))
    run = Run("20260101-000000-abcd", 1.0, entries=(entry,))
    journal = tmp_path / "runs" / run.id / "journal.json"
    journal.parent.mkdir(parents=True)
    journal.write_text(json.dumps(encode(run)).replace(f'"{known}"', '"paused"'))
    store = Store(None)
    store.root = str(tmp_path)
    with pytest.raises(InputError, match=f"journal.json cannot be read: .*{key}: .*'paused'"):
        store.find(run.id)
