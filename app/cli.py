"""The `honed` command. Each command imports what it needs, so that `--help` stays quick."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from honed.app import (
    conversations,
    documents,
    drafts,
    floor,
    grading,
    guards,
    operating,
    oversight,
    report,
    serve,
    versions,
)
from honed.app.options import AsJson, Cluster, Ref, Roles, Tenant, Trust, User

app = typer.Typer(
    help="Compile assistants against labelled data, prove the gain, and ship a version.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(as_json: AsJson = False) -> None:
    """Compile, promote, reload and try out a sample IT help desk."""
    from honed.app.demo import run_demo
    from honed.app.terminal import session

    with session(as_json) as out:
        run_demo(out)


@app.command()
def init(
    folder: Annotated[Path | None, typer.Argument(help="A new folder, or one that holds your documents.")] = None,
    corpus: Annotated[
        list[Path] | None, typer.Option(help="Documents to draft for, with FOLDER as the project.")
    ] = None,
    questions: Annotated[int, typer.Option(min=1, max=10_000, help="How many to draft.")] = 60,
    model: Annotated[str | None, typer.Option(help="The model that drafts them.")] = None,
    tickets: Annotated[Path | None, typer.Option(help="Past messages and replies, to propose routes from.")] = None,
    tools: Annotated[Path | None, typer.Option(help="With --tickets: a tools file to propose calls for.")] = None,
    column: Annotated[list[str] | None, typer.Option(help="With --tickets: a heading, as reply=HEADING.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a starter project. Given documents, draft questions to review; given tickets too, an assistant."""
    from honed.app import document_views, ticket_views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.experiments import scaffold

    with session(as_json) as out:
        if tickets and model:
            raise InputError("--tickets calls no language model. Leave out --model.")
        if tickets:
            from honed.experiments.tickets.project import start

            started = start(tickets, corpus or [], folder or Path(), tools, column or [])
            out.result(started, ticket_views.started(started))
            return
        if tools or column:
            raise InputError("--tools and --column are for a sheet of tickets. Add --tickets FILE.")
        if not (folder := folder or (Path() if corpus else None)):
            raise InputError("Name a folder, or give --tickets FILE and --corpus FOLDER.")
        if corpus or scaffold.holds_documents(folder):
            from honed.experiments.drafting import draft

            drafted = draft(corpus or [folder], folder if corpus else Path(), questions, model)
            out.result(drafted, document_views.drafted(drafted))
            return
        files = scaffold.init(folder)
        steps = "".join(f"\n  honed compile {path}" for path in files)
        out.result({"experiments": files}, f"Wrote a starter project to {folder}. Put in your own data, or try:{steps}")


@app.command()
def compile(
    file: Annotated[Path, typer.Argument(help="An experiment file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only quote calls, money and time.")] = False,
    point: Annotated[int | None, typer.Option(help="Register this point of the last front, with no search.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Tune a program on train and dev, score it on test, and register it as NAME@candidate."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.experiments.compiling import compile as compile_file
    from honed.experiments.quoting import quote

    with session(as_json) as out:
        if dry_run and point is not None:
            raise InputError("Give either --dry-run or --point.")
        if dry_run:
            out.result(quoted := quote(file), views.quoted(quoted))
            return
        try:
            result = compile_file(file, point=point, cluster=cluster)
        except KeyboardInterrupt:
            raise InputError("Interrupted. Run the same command again to resume.") from None
        steps = f"Next: honed report {result.ref} to see where it fails, or honed promote {result.name}"
        out.result(result, views.compiled(result), steps)


@app.command()
def front(
    name: Annotated[str, typer.Argument(help="NAME (its candidate), NAME@alias or NAME/3.")], as_json: AsJson = False
) -> None:
    """Show the candidates of a compile that no other beats on both score and cost."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.experiments.warm import front_of

    with session(as_json) as out:
        _, found = front_of(name)
        out.result({"points": [each.model_dump(exclude={"spec"}) for each in found.points]}, views.front(found))


@app.command("eval")
def evaluate(
    ref: Ref,
    data: Annotated[Path, typer.Argument(help="A labelled file.")],
    metric: Annotated[str | None, typer.Option(help="Another metric than the one it was compiled with.")] = None,
    ablate: Annotated[bool, typer.Option("--ablate", help="Also score an agent without each tool in turn.")] = False,
    perturb: Annotated[
        bool, typer.Option("--perturb", help="Also score under typos, other names and genders.")
    ] = False,
    fail_under: floor.FailUnder = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Score a version on a labelled file."""
    from honed.app import views
    from honed.app.terminal import session
    from honed.core.errors import HonedError
    from honed.experiments.scoring import evaluate as score

    with session(as_json) as out:
        result = score(ref, data, metric=metric, trust=trust, ablate=ablate, perturb=perturb)
        short = floor.shortfall(result.metric, result.score, fail_under)
        gate = {} if fail_under is None else {"fail_under": fail_under, "passed": not short}
        out.result({k: v for k, v in vars(result).items() if k != "records"} | gate, views.evaluated(ref, result))
        if short:
            raise HonedError(short)


@app.command()
def run(
    ref: Ref,
    text: Annotated[str | None, typer.Argument(help="The input. For several inputs, a JSON object.")] = None,
    file: Annotated[Path | None, typer.Option("--input", help="A file of inputs: prints a JSON line for each.")] = None,
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Run a version on one text, or on every row of a file."""
    from honed.app.running import run_file, run_text
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.core.run import caller

    with session(as_json) as out, caller(user, roles=roles or (), tenant=tenant):
        if text is not None and file is None:
            run_text(ref, text, trust, out)
        elif file is not None and text is None:
            run_file(ref, file, trust, out)
        else:
            raise InputError("Give either a text or --input FILE.")


app.add_typer(versions.commands)
app.add_typer(report.commands)
app.add_typer(serve.commands)
app.add_typer(documents.commands)
app.add_typer(conversations.commands)
app.add_typer(drafts.commands)
app.add_typer(grading.commands)
app.add_typer(guards.commands)
app.add_typer(operating.commands)
app.add_typer(oversight.commands)


def main() -> None:
    # Imports make many objects and little garbage, and by default they set off a collection every 700.
    gc.set_threshold(50_000)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app()
