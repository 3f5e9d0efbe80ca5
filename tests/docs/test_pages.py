"""What can be told of the manual without running it."""

import json
import re
import subprocess
import tomllib
from pathlib import Path
from typing import Annotated

import pytest
import typer

from honed.app.cli import app
from honed.app.serving.settings import ServeSettings
from honed.core.validation import Settings
from honed.data.corpus import read_corpus
from honed.experiments.experiment import Experiment
from honed.experiments.yaml_file import read_yaml

import reference
from manual import PAGES, ROOT, anchors, examples, inline

HONED = typer.main.get_command(app)
LEAST = {"name": "least", "program": "rag", "data": "rows.csv"}


def every(*languages):
    return pytest.mark.parametrize("example", [each for page in PAGES for each in examples(page, *languages)], ids=str)


def test_the_references_are_what_the_code_says():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale. Run make docs."


def test_a_key_or_an_option_with_no_description_stops_the_reference():
    class Inner(Settings):
        depth: int = 1

    class Outer(Settings):
        inner: list[Inner] = []
        """Has words."""

    def dig(depth: Annotated[int, typer.Option()] = 1):
        """Has words."""

    (cli := typer.Typer(add_completion=False)).command()(dig)
    with pytest.raises(reference.Undescribed, match=r"Inner\.depth"):
        list(reference.keys(Outer))
    with pytest.raises(reference.Undescribed, match="--depth"):
        list(reference.commands(cli))


def links(page):
    """The file and the anchor of each link within the repository."""
    for each in inline(page, "link_open", "image"):
        if "://" not in (target := each.attrs.get("href") or each.attrs["src"]):
            file, _, anchor = target.partition("#")
            yield (ROOT / page).parent.joinpath(file).resolve() if file else ROOT / page, anchor


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    lost = [(file, at) for file, at in links(page) if not file.exists() or (at and at not in anchors(file))]
    assert [f"{file.name}#{at}" for file, at in lost] == []


def test_the_readme_leads_to_every_page():
    linked = {file for file, _ in links("README.md")}
    assert [page for page in PAGES[1:] if ROOT / page not in linked] == []


def test_no_example_escapes_the_tests_by_its_language():
    for each in (each for page in PAGES for each in examples(page)):
        assert each.language in ("python", "yaml", "json", "sh", "console", "text", ""), str(each)
        assert each.language or not re.search(r"(?m)^(honed|import|\$) ", each.text), str(each)


@every("json")
def test_json_examples_are_json(example):
    assert json.loads(example.text)


@every("yaml")
def test_yaml_examples_are_settings_that_honed_takes(example):
    blocks = re.findall(r"(?m)^[^\s#].*\n(?:[ #].*\n)*", example.text)
    keys = [each.partition(":")[0] for each in blocks]
    # A key that is given again shows an alternative.
    for text in blocks if len(set(keys)) < len(keys) else [example.text]:
        Path("settings.yaml").write_text(text, encoding="utf-8")
        given = read_yaml(Path("settings.yaml"), "")
        if any("*" in key or "/" in key for key in given):
            # A rule that matches no file is refused.
            for file in (Path("docs", re.sub(r"^\*$|(?<=/)$", "a.md", key).replace("*", "a")) for key in given):
                file.parent.mkdir(parents=True, exist_ok=True), file.write_text("A page.")
            Path("settings.yaml").rename("docs/access.yaml")
            assert read_corpus(Path("docs")).documents
        elif given.keys() <= ServeSettings.model_fields.keys() and not given.keys() <= Experiment.model_fields.keys():
            ServeSettings.model_validate(given)
        else:
            Experiment.model_validate(LEAST | given)


@every("sh", "console")
def test_shell_examples_name_real_commands_options_and_files(example):
    if example.language == "sh":
        subprocess.run(["bash", "-n"], input=example.text, text=True, check=True)
    for words in example.commands:
        while re.match(r"[A-Z_]+=", words[0]) and words[1:]:
            words = words[1:]
        match [Path(words[0]).name, *words[1:]]:
            case ["honed", name, *arguments]:
                ends = [at for at, each in enumerate([*arguments, "&"]) if each in ("&", "&&", "|", ">")]
                HONED.commands[name].make_context(name, arguments[: ends[0]])
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", script, *_] if script.endswith(".py"):
                assert (ROOT / script).is_file()


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_have_the_options_that_they_are_given(page):
    for each in inline(page, "code_inline"):
        if found := re.match(r"honed ([a-z]+)(.*)", each.content):
            known = {name for one in HONED.commands[found[1]].params for name in (*one.opts, *one.secondary_opts)}
            assert set(re.findall(r" (--[a-z-]+)", found[2])) <= {*known, "--help"}, each.content


def test_nothing_says_to_install_honed_by_its_name_which_is_not_on_pypi():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    files = [*(ROOT / page for page in PAGES), *(file for layer in layers for file in (ROOT / layer).rglob("*.py"))]
    by_name = re.compile(r"""\bhoned\[\w|install (-\S+ )*['"]?honed(?![\w-])""")
    assert [str(file) for file in files if by_name.search(file.read_text(encoding="utf-8"))] == []
