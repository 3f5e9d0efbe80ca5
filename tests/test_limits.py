import pkgutil
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNITS = {"": 1, "MB": 2**20, "GB": 2**30}


def stated():
    """Each constant on the page, by its full name, with the number that the page gives it."""
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8").partition("## Numbers")[2]
    for limit, constants in re.findall(r"^\|.*\|(.*)\| (`.*`) \|$", page, re.MULTILINE):
        first, *others = re.findall(r"`(.+?)`", constants)
        names = [first, *(f"{first.rpartition('.')[0]}.{each}" for each in others)]
        numbers = re.findall(r"(\d(?:[\d,.]*\d)?) ?([MG]B)?", limit)
        yield from zip(names, (float(n.replace(",", "")) * UNITS[unit] for n, unit in numbers), strict=True)


def value_of(name):
    owner, _, last = f"honed.{name}".rpartition(".")
    found = pkgutil.resolve_name(owner)
    return getattr(found, last) if last.isupper() else found.model_fields[last].default


def test_the_page_of_limits_gives_the_numbers_in_the_code():
    assert {name: value_of(name) for name, _ in stated()} == dict(stated())


def test_every_maximum_in_the_code_is_on_the_page():
    layers = [each for each in ROOT.iterdir() if (each / "__init__.py").exists()]
    constants = {
        f"{'.'.join(file.relative_to(ROOT).with_suffix('').parts)}.{name}"
        for file in (each for layer in layers for each in layer.rglob("*.py"))
        for name in re.findall(r"^(MAX_\w+) =", file.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert len(constants) > 40
    assert constants - dict(stated()).keys() == set()


def test_the_cheaper_limits_hold_from_both_sides_under_a_cap_on_memory_and_time():
    command = [sys.executable, ROOT / "benchmarks/limits.py", "--quick", "--gigabytes", "4", "--seconds", "60"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("above: refused") > 10
