"""Edits to start-up files, held against what bash itself makes of the result."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufix.edits.assignment import spelled_entries
from gpufix.edits.finding import assignments
from gpufix.edits.lists import edit_list
from gpufix.edits.startup import EditError, apply_edits
from gpufix.model.steps import EntryEdit

V = "LD_LIBRARY_PATH"


def remove(text, written, variable=V, path="/rc", index=0):
    found = assignments(text, variable, path)[index]
    return apply_edits(text, [EntryEdit(variable, found.assignment.text, found.occurrence, written)], path)


def value_in_bash(script, old=None):
    env = {"PATH": os.defpath, "HOME": "/home/me", "D": "/d"} | ({"LIBS": old} if old else {})
    script = script.replace(V, "LIBS") + '\nprintf %s "${LIBS-}"'
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("export V=/a:/bad:/b\n", "export V=/a:/b\n"),
        ("export V=/bad:$V # why\r\n", "export V=$V # why\r\n"),
        ('export V="/a:/bad"', 'export V="/a"'),
        ("export V=/a:'/bad':\"/b c\"", 'export V=/a:"/b c"'),
        ("export V=/bad:/a:/bad", "export V=/a"),
        ("export V=/bad${V:+:${V}}", "export V=${V:-}"),
        ('export V="${V:+$V:}/bad"', 'export V="${V:-}"'),
        ("export V=/a:/bad${V:+:$V}", "export V=/a${V:+:$V}"),
        ("export V=/a:\\\n/b:/bad\n", "export V=/a:\\\n/b\n"),
        ("a\nexport V=/bad\nb\n", "a\nb\n"),
        ("a\r\nV+=:/bad\r\nb", "a\r\nb"),
        ("export V=/bad # why\n", "# why\n"),
        ("export A=1 V=/bad B=2\n", "export A=1 B=2\n"),
        ("export A=1 V=/bad\n", "export A=1\n"),
        ("export A=1 \\\n  V=/bad\nb\n", "export A=1 \\\n\nb\n"),
        ("V=/bad; export V\n", "export V\n"),
        ("[ -d /x ] && export V=/bad\n", "[ -d /x ] && :\n"),
        ("if x; then\n  # c\n  export V=/bad\nfi\n", "if x; then\n  # c\n  :\nfi\n"),
        ("case x in\n  x)\n    export V=/bad;;\nesac", "case x in\n  x)\n    :;;\nesac"),
        ("# export V=/bad\nMY_V=/bad\ndeclare -x V=/bad:/a", "# export V=/bad\nMY_V=/bad\ndeclare -x V=/a"),
    ],
)
def test_only_the_entry_goes(before, after):
    assert remove(before.replace("V", V), "/bad") == after.replace("V", V)


def test_only_the_traced_one_of_two_identical_assignments_is_edited():
    text = f"if a; then {V}=/bad:/a; else {V}=/bad:/a; fi"
    assert remove(text, "/bad", index=1) == f"if a; then {V}=/bad:/a; else {V}=/a; fi"


def test_nothing_expands_in_etc_environment():
    assert remove(f"{V}=/bad:${{X\n", "/bad", path="/etc/environment") == f"{V}=${{X\n"


def test_a_file_that_changed_since_the_plan_is_refused():
    with pytest.raises(EditError, match="no longer sets"):
        apply_edits(f"export {V}=/bad:/new", [EntryEdit(V, f"{V}=/bad", 0, "/bad")], "/rc")


SPELLINGS = ["/a", "$D/b", "${D}/c", '"/e f"', "'/g$h'", r"/i\ j", '"$HOME"/k', "$(echo /l)", "`echo /m`", "~/n", "/é"]
SETTINGS = [
    "export {}",
    "{}",
    "true && export {} # c",
    "if true; then\n {}\nfi",
    "export X=1 {} Y=2",
    "f() {{ {}; }}; f",
]
OLD_VALUE = ["{}", f"{{}}:${V}", f'"${V}":{{}}', f"{{}}${{{{{V}:+:${V}}}}}", f"${{{{{V}:+${V}:}}}}{{}}"]


@given(
    spellings=st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=4, unique=True),
    around=st.sampled_from(OLD_VALUE),
    setting=st.sampled_from(SETTINGS),
    old=st.sampled_from([None, "/old", "/o1:/o2"]),
    data=st.data(),
)
def test_bash_sees_the_same_entries_less_one(spellings, around, setting, old, data):
    script = setting.format(f"{V}={around.format(':'.join(spellings))}")
    value = value_in_bash(script, old)
    (found,) = assignments(script, V, "/rc")
    pairs = spelled_entries(found.assignment, old or "", value)
    assert len(pairs) == len(spellings)
    written, entry = data.draw(st.sampled_from(pairs))
    wanted = ":".join(other for other in value.split(":") if other != entry)
    is_dropped = len(spellings) == 1 and around == "{}"
    assert value_in_bash(remove(script, written), old) == ((old or "") if is_dropped else wanted)


@given(st.text(alphabet="V=+:;'\"\\$`{}()~# \n\r/a", max_size=30))
def test_any_text_is_read_without_loss(tail):
    text = f"{V}={tail}"
    for found in assignments(text, V, "/rc"):
        assert text.startswith(found.assignment.text, found.start)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("/x.conf", "# c\n/a\n/bad\n/bad/2\n", "# c\n/a\n/bad/2\n/new\n"),
        ("/x.conf", "  /bad # c\r\n/a", "  # c\r\n/a\n/new\n"),
        ("/etc/ld.so.preload", "/a /bad:/new\n", "/a /new\n"),
    ],
)
def test_lists_keep_their_other_entries(path, before, after):
    assert edit_list(before, ["/new"], ["/bad"], path) == after


@pytest.mark.parametrize("before", ["/a\n", "/a\ninclude /own\n", "include /own\n/a\n"])
def test_a_leading_entry_comes_first_and_once(before):
    assert edit_list(before, [], [], "/x.conf", ["include /own"]) == "include /own\n/a\n"
