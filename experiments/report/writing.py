"""Writing the report of a version or a bundle folder to a file."""

from dataclasses import dataclass
from pathlib import Path

from honed.bundles.bundle import Bundle
from honed.core.errors import InputError
from honed.core.files import write_bytes
from honed.experiments.references import in_registry, served
from honed.experiments.registry import CANDIDATE, CHAMPION, Registry
from honed.experiments.report.building import of_bundle, of_evaluation
from honed.experiments.report.content import FILE, Report
from honed.experiments.report.page import draw
from honed.experiments.scoring import evaluate
from honed.retrieval.index import snapshot_of


@dataclass(frozen=True)
class Written:
    file: Path
    ref: str
    metric: str
    score: float
    notes: list[str]


def write_report(ref: str, data: Path | None = None, out: Path | None = None, *, trust: bool = False) -> Written:
    """As it was logged by the compile, or with `data`, on that file's rows. Only then is the program run."""
    if out and (out.suffix.lower() not in (".html", ".htm") or out.is_dir()):
        raise InputError(f"--out takes the name of a page, such as report.html, and {out} is not one.")
    notes: list[str] = []
    bundle, stored = _open(ref, notes)
    if data:
        program = served(bundle, None, trust)
        report = of_evaluation(bundle, result := evaluate(program, data), data.name, snapshot_of(program))
        notes += result.notes
    elif stored:
        report = Report.read(stored)
    else:
        held = "No report was logged with this version" if bundle.ref else "A bundle holds no test rows"
        lacking = f"{held}, so this has only scores and settings. For failures and slices: honed report REF DATA"
        report = of_bundle(bundle, remarks=[("Note", lacking)])
        notes.append(lacking)
    parts = [bundle.ref or bundle.manifest.name, *([data.stem] if data else [])]
    out = out or Path(f"report-{'-'.join(parts).replace('/', '-')}.html")
    write_bytes(out, draw(report).encode())
    return Written(out, report.ref, report.metric, report.compiled.score, notes)


def _open(ref: str, notes: list[str]) -> tuple[Bundle, Path | None]:
    """The bundle, and the report that its run holds."""
    if not (parsed := in_registry(ref)):
        return Bundle(Path(ref).expanduser()), None
    (name, selector), registry = parsed, Registry(parsed[0])
    if ref == name and not registry.lookup(CHAMPION) and registry.lookup(CANDIDATE):
        selector = CANDIDATE
        notes.append(f"{name} has no champion yet, so this is its candidate.")
    version = registry.find(selector)
    logged = registry.holds(version.run_id, FILE)
    return registry.bundle(version), registry.artifact(version.run_id, FILE) if logged else None
