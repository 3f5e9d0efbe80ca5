import os

import pytest

from honed.tools.builtin import files
from honed.tools.errors import ToolError


@pytest.fixture
def folder(project):
    top = project / "docs"
    for name in ("docs/a.txt", "docs/notes/b.txt", "docs/.env", "docs/.git/config", "docs-private/c.txt"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(f"in {name}")
    links = {"out.txt": "../docs-private/c.txt", "out": "../docs-private", "env": ".env", "same.txt": "a.txt"}
    for name, target in (links | {"loop": "loop", "round.txt": "loop/../out.txt", "new.txt": "../new.txt"}).items():
        (top / name).symlink_to(target)
    os.mkfifo(top / "pipe")
    return top


def test_only_what_can_be_read_is_listed(call, folder):
    assert call(files(folder), "list_files").split() == ["a.txt", "same.txt", "notes/b.txt"]
    assert call(files(folder), "list_files", folder="notes") == "notes/b.txt"
    assert call(files(folder), "read_file", path="./notes\\b.txt") == "in docs/notes/b.txt"


def test_nothing_outside_hidden_or_special_is_read_or_written(call, folder, project):
    tools, before = files(folder, writable=True), sorted(project.rglob("*"))
    paths = ["../docs-private/c.txt", str(project / "docs-private/c.txt"), "out.txt", "out/c.txt", "out/d.txt"]
    for path in [*paths, "round.txt", "new.txt", ".env", "env", ".git/config", "pipe", "notes", "", "a\0", "a" * 300]:
        for name, more in (("read_file", {}), ("write_file", {"text": "changed"})):
            with pytest.raises(ToolError):
                call(tools, name, path=path, **more)
    for name in ("..", "out", ".git"):
        with pytest.raises(ToolError, match="not allowed"):
            call(tools, "list_files", folder=name)
    assert sorted(project.rglob("*")) == before


def test_the_pages_of_a_long_file_add_up_to_it(call, folder):
    text = "".join(f"Line {number} of the café's menu\n" for number in range(300))
    (folder / "long.txt").write_text(text, encoding="utf-16")
    pages = [call(files(folder), "read_file", path="long.txt", page=page) for page in (1, 2, 3)]
    assert pages[0].endswith("[Page 1 of 3. For more, use page=2.]") and max(map(len, pages)) < 4000
    assert "".join(page.rpartition("\n[Page")[0] for page in pages) == text
    with pytest.raises(ToolError, match="last is page 3"):
        call(files(folder), "read_file", path="long.txt", page=4)


@pytest.mark.parametrize(("size", "problem"), [(1000, "not text"), (11 * 2**20, "limit of 10 MB")])
def test_a_binary_or_huge_file_is_refused(call, folder, size, problem):
    (folder / "image").write_bytes(b"\x89PNG".ljust(size, b"\0"))
    with pytest.raises(ToolError, match=problem):
        call(files(folder), "read_file", path="image")


def test_writing_is_opted_into_and_keeps_a_files_permissions(call, folder):
    assert [each.name for each in files(folder).tools()] == ["list_files", "read_file"]
    (folder / "a.txt").chmod(0o640)
    for path in ("a.txt", "more/c.txt"):
        call(files(folder, writable=True), "write_file", path=path, text="né")
        assert (folder / path).read_bytes() == "né".encode()
    assert (folder / "a.txt").stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_old_file(call, folder, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        call(files(folder, writable=True), "write_file", path="a.txt", text="new")
    assert (folder / "a.txt").read_text() == "in docs/a.txt" and not list(folder.glob(".draft*"))
