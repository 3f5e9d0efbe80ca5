from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed import Caller, HonedError
from honed.data.access import allows, combined
from honed.data.corpus import read_corpus

ANN = Caller("ann", frozenset({"hr"}), "acme")


def read(files, earlier=None):
    for name, content in ({"open.md": "words"} | files).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    return read_corpus(Path(), earlier)


def lists(corpus):
    return {document.id: document.access for document in corpus.documents if document.id != "open.md"}


@pytest.mark.parametrize(
    ("access", "admitted"),
    [
        ([], True),
        (["hr", "legal"], True),
        (["legal", "user:ann"], True),
        (["tenant:acme"], True),
        (["tenant:acme", "hr"], True),
        (["legal"], False),
        (["tenant:other", "hr", "user:ann"], False),
        (["tenant:acme", "legal"], False),
    ],
)
def test_a_caller_needs_the_tenant_and_one_role_or_name(access, admitted):
    assert allows(access, ANN) == admitted
    assert allows(access, Caller()) == (not access)


def test_a_role_cannot_pass_for_a_user_or_a_tenant():
    caller = Caller(roles=frozenset({"user:ann", "tenant:acme"}))
    assert not allows(["user:ann"], caller) and not allows(["tenant:acme"], caller)


@given(st.lists(st.lists(st.sampled_from(["hr", "it", "user:ann", "user:bo", "tenant:acme", "tenant:b"])), max_size=4))
def test_combined_lists_admit_only_those_whom_each_admits(given_lists):
    try:
        admitted = allows(combined([combined(given_lists[:2]), *given_lists[2:]]), ANN)
    except HonedError:
        admitted = False
    assert admitted == all(allows(each, ANN) for each in given_lists)


def test_lists_come_from_front_matter_columns_meta_tags_and_rules():
    files = {
        "a.md": "---\nRoles: hr, User:ann\n---\nwords",
        "b.csv": 'id,text,access\n1,words,"hr; it"\n2,words,',
        "c.html": "<meta name=access content=hr><p>words",
        "d.jsonl": '{"_id": "3", "text": "words", "metadata": {"access": ["it"]}}',
        "pay/2026/E.TXT": "words",
        "f.txt": "words",
        "access.yaml": "pay: [tenant:acme]\n'**/*.txt': no",
    }
    assert lists(read(files)) == {
        "a.md": ("hr", "user:ann"),
        "1": ("hr", "it"),
        "2": (),
        "3": ("it",),
        "c.html": ("hr",),
        "pay/2026/E.TXT": ("tenant:acme", "no"),
        "f.txt": ("no",),
    }


def test_a_deeper_list_narrows_and_never_widens():
    files = {"access.yaml": "hr/: [tenant:acme]", "hr/access.yaml": "'*': [hr]", "hr/a.md": "---\naccess: it\n---\nx"}
    access = lists(read(files))["hr/a.md"]
    assert allows(access, Caller(None, frozenset({"hr", "it"}), "acme"))
    assert not allows(access, Caller(None, frozenset({"hr", "it"}), "other"))
    assert not allows(access, Caller(None, frozenset({"it"}), "acme"))


def test_a_link_or_a_file_named_alone_does_not_escape_its_rules():
    Path("link.md").symlink_to("hr/a.md")
    assert lists(read({"hr/a.md": "words", "hr/access.yaml": "a.md: [hr]"}))["link.md"] == ("hr",)
    assert lists(read_corpus(Path("hr/a.md"))) == {"a.md": ("hr",)}


@pytest.mark.parametrize("corpus", ["d/hr", "d/hr/a.md", "d/b.md", "link.md"])
@pytest.mark.parametrize(
    ("name", "rules"), [("access.yaml.txt", "'*': [hr]"), ("access.yaml", "'*': [hr"), ("Access.yaml", "'*': []")]
)
def test_a_mistake_in_the_rules_beside_or_above_a_corpus_opens_nothing(corpus, name, rules):
    read({"d/hr/a.md": "words", "d/b.md": "words"})
    Path("link.md").symlink_to("d/b.md")
    Path("d", name).write_text(rules)
    with pytest.raises(HonedError, match=r"ccess\.yaml"):
        read_corpus(Path(corpus))


def test_another_programs_file_above_a_corpus_is_passed_over():
    read({"d/a.md": "words"})
    Path("access.yaml").write_text("# All: users\nusers:\n  d: {admin: true}")
    assert lists(read_corpus(Path("d"))) == {"a.md": ()}


def test_a_change_of_rules_applies_though_no_document_changed():
    first = read({"hr/a.md": "words", "access.yaml": "hr/: [hr]"})
    assert lists(read({"access.yaml": "hr/: [it]"}, first)) == {"hr/a.md": ("it",)}


@pytest.mark.parametrize(
    "rules",
    ["", "- hr", "hr/: [hr", "hr/: []", "hr/:", "HR/: [hr]", "hrr/: [hr]", "hr/: a\nhr/: b", "hr/: [tenants:acme, hr]"],
)
def test_a_mistake_in_the_rules_stops_the_read(rules):
    with pytest.raises(HonedError, match=r"access\.yaml"):
        read({"hr/a.md": "words", "access.yaml": rules})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "---\naccess: []\n---\nwords"),
        ("a.md", "---\naccess:\n---\nwords"),
        ("a.md", "---\naccess: [hr\n---\nwords"),
        ("a.md", "---\naccess: [hr]\n\nwords"),
        ("a.md", "---\naccess [hr]\n---\nwords"),
        ("a.md", "---\ntitle: a: b\naccess: [hr]\n---\nwords"),
        ("a.md", "---\nparams:\n  access: [hr]\n---\nwords"),
        ("a.md", "---\naccess: [tenant:other]\n---\nwords"),
        ("a.txt", "+++\naccess = []\n+++\nwords"),
        ("a.csv", "id,text,access\n1,words,[]"),
        ("a.csv", "id,text,access,access\n1,words,hr,"),
        ("a.csv", "id,prose,access\n1,words,hr"),
        ("a.json", '[{"text": "words", "access": []}]'),
        ("a.json", '{"access": ["hr"], "articles": [{"text": "words"}]}'),
    ],
)
def test_a_mistake_in_a_documents_list_keeps_it_out(name, content):
    corpus = read({name: content, "access.yaml": "'*': [tenant:acme]"})
    assert lists(corpus) == {}
    assert [each.file for each in corpus.skipped] == [name]
