"""The parts of a rehearsal that need no login. Every text and environment here is constructed."""

import pytest

from gpufix.edits.assignment import parse
from gpufix.edits.finding import assignments
from gpufix.edits.rewording import guarded
from gpufix.model.rehearsal import Goal
from gpufix.model.view import Origin
from gpufix.onhost.probes.comparison import Seen, harm_done
from gpufix.onhost.probes.per_user import depends_on_the_user

V, MASK = "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"
REMOVAL = Goal(V, "/bad")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("V=/a:$V", "V=/a${V:+:$V}"),
        ('V="${V}":/a', 'V="${V:+$V:}"/a'),
        ("V=/a:$V:/b", "V=/a${V:+:$V}:/b"),
        ("V+=:/a", "V=${V:+$V:}/a"),
        ("V=/a${V:+:$V}", "V=/a${V:+:$V}"),
        ("V=/a", "V=/a"),
    ],
)
def test_a_guarded_assignment_needs_no_old_value(before, after):
    assert guarded(parse(before.replace("V", V))).text == after.replace("V", V)


@pytest.mark.parametrize(
    ("above", "written", "is_per_user"),
    [
        ("", "/home/ada/lib", False),
        ("R=/opt\nD=$R/cuda # if any", "${D}/lib", False),
        ("D=/opt; export D\nif [ -d /x ]; then a; else b; fi", "$D/lib", False),
        ("if [ -d /opt ]; then\nD=/opt", "$D/lib", False),
        ("", "/opt/$(uname -m)", False),
        ("", "$HOME/lib", True),
        ("", "~/lib", True),
        ("", "/opt/$(id -un)", True),
        ("", "$SET_WHO_KNOWS_WHERE/lib", True),
        ("R=/scratch/$USER\nD=$R/cuda", "$D/lib", True),
        ("case $USER in ada) D=/a;; *) D=/b;; esac", "$D", True),
        ("D=/b\nif [ $USER = ada ]; then\nD=/a\nfi", "$D", True),
        ("D=/b\n[ $UID = 1000 ] && D=/a", "$D", True),
        ("D=/b\n. ~/.site", "$D", True),
        ("D=/b\nread D <~/.site", "$D", True),
        ("D=/b", "${OWN:-$D}", True),
    ],
)
def test_a_shared_line_is_per_user_unless_its_text_shows_otherwise(tmp_path, above, written, is_per_user):
    file = tmp_path / "site.sh"
    file.write_text(f"{above}\nexport {V}=$HOME/other:{written}\n")
    (found,) = assignments(file.read_text(), V, str(file))
    assert depends_on_the_user(Origin(V, "", str(file), 0, found.assignment.text, 0, written)) == is_per_user


@pytest.mark.parametrize(
    ("goal", "before", "after", "objection"),
    [
        (REMOVAL, {V: "/a:/bad:"}, {V: "/a:"}, None),
        (REMOVAL, {V: "/bad"}, {}, None),
        (REMOVAL, {V: "/bad", "NOW": "1"}, {"NOW": "2"}, None),
        (REMOVAL, {V: "/bad"}, {V: "/of-the-container"}, None),
        (REMOVAL, {V: "/bad"}, {V: "/earlier"}, "wrong-value"),
        (REMOVAL, {V: "/a:/bad"}, {V: "/a:"}, "wrong-value"),
        (REMOVAL, {V: "/a:/bad"}, {}, "wrong-value"),
        (REMOVAL, {V: "/a:/bad:/b"}, {V: "/b:/a"}, "wrong-value"),
        (REMOVAL, {V: "/bad", "COPY": "/bad"}, {"COPY": ""}, "other-variables"),
        (Goal(MASK, "3"), {MASK: "3"}, {MASK: "0"}, None),
        (Goal(MASK, "3"), {MASK: "3"}, {MASK: ""}, "wrong-value"),
        (Goal("ANY", "1"), {"ANY": "1"}, {}, None),
        (Goal("ANY", "1"), {"ANY": "1"}, {"ANY": "1"}, "wrong-value"),
        (Goal("ANY", None, "1", "/rc"), {}, {"ANY": "1"}, None),
        (Goal("ANY", None, "1", "/rc"), {}, {}, "wrong-value"),
        (Goal("ROOT", "/old", "/new"), {"ROOT": "/old", "BIN": "/old/bin"}, {"ROOT": "/new", "BIN": "/new/bin"}, None),
        (Goal("ROOT", "/old", "/new"), {"ROOT": "/old", "BIN": "/old/bin"}, {"ROOT": "/new"}, "other-variables"),
    ],
)
def test_two_logins_may_differ_only_as_intended(goal, before, after, objection):
    harm = harm_done([goal], Seen(before, []), Seen(after, []), {V: "/of-the-container"}, {"NOW"})
    assert (harm and harm.objection) == objection


@pytest.mark.parametrize(
    ("errors", "objection"),
    [([], None), (["rc: line 8: x: not found"], None), (["rc: line 9: V: unbound variable"], "new-error")],
)
def test_an_old_error_on_another_line_is_no_new_one(errors, objection):
    harm = harm_done([REMOVAL], Seen({V: "/bad"}, ["rc: line 9: x: not found"]), Seen({}, errors), {}, set())
    assert (harm and harm.objection) == objection
