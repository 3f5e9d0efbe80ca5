"""The commands for documents with no compile: `index` and `search`."""

from pathlib import Path
from typing import Annotated

import typer

from honed.app.options import AsJson, Cluster, Roles, Tenant, Trust, User

commands = typer.Typer()


@commands.command()
def index(
    paths: Annotated[list[Path], typer.Argument(help="Folders or files of documents, searched as one.")],
    out: Annotated[Path | None, typer.Option(help="The folder for the index, or an exported bundle.")] = None,
    program: Annotated[str | None, typer.Option("--for", help="Update the index of this version instead.")] = None,
    encoder: Annotated[str | None, typer.Option(help="A sentence-transformers or hosted model.")] = None,
    chunker: Annotated[str | None, typer.Option(help="structure, sentence, recursive, fixed or semantic.")] = None,
    chunk_tokens: Annotated[int | None, typer.Option(help="The most tokens in a chunk.")] = None,
    prefix: Annotated[str | None, typer.Option(help="Before each chunk: headings, title, none or written.")] = None,
    questions: Annotated[bool | None, typer.Option(help="Also index a model's question for each chunk.")] = None,
    child_tokens: Annotated[int | None, typer.Option(help="Also find each chunk by its parts of this size.")] = None,
    graph: Annotated[str | None, typer.Option(help="A graph of entities: names, written or none.")] = None,
    tree: Annotated[str | None, typer.Option(help="A tree of summaries: extractive, written or none.")] = None,
    writer: Annotated[str | None, typer.Option(help="The model for questions, and for whatever is written.")] = None,
    image_encoder: Annotated[str | None, typer.Option(help="CLIP or SigLIP, to find pictures, or none.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let other paths take the place of most documents.")
    ] = False,
    cluster: Cluster = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Index documents. With no --out, update the compiled programs that search them. Only changes are embedded."""
    from honed.app import document_views
    from honed.app.terminal import session
    from honed.experiments.indexing import index as build

    recipe = {"encoder": encoder, "chunker": chunker, "chunk_tokens": chunk_tokens, "prefix": prefix}
    recipe |= {"child_tokens": child_tokens, "graph": graph, "tree": tree, "image_encoder": image_encoder}
    with session(as_json) as output:
        result = build(
            paths,
            out,
            program=program,
            replace=replace,
            trust=trust,
            cluster=cluster,
            questions=questions,
            writer=writer,
            **recipe,
        )
        output.result(result, document_views.indexed(result, out))


@commands.command()
def search(
    folder: Annotated[Path, typer.Argument(help="A folder that honed index wrote.")],
    text: Annotated[str, typer.Argument(help="The query.")],
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="How many documents.")] = 10,
    where: Annotated[
        list[str] | None, typer.Option(help="FIELD=VALUE, after=DATE or before=DATE. May be repeated.")
    ] = None,
    user: User = None,
    roles: Roles = None,
    tenant: Tenant = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Search an index by words and by meaning."""
    from honed.app import document_views
    from honed.app.terminal import session
    from honed.core.errors import InputError
    from honed.core.run import caller
    from honed.experiments.indexing import open_index

    with session(as_json) as output, caller(user, roles=roles or (), tenant=tenant):
        wanted: dict[str, list[str]] = {}
        for field, equals, value in (each.partition("=") for each in where or ()):
            if not equals:
                raise InputError(f'--where takes FIELD=VALUE, such as type=pdf, and not "{field}".')
            wanted.setdefault(field.strip(), []).append(value.strip())
        filters = {field: values if values[1:] else values[0] for field, values in wanted.items()}
        hits = [each.model_dump() for each in open_index(folder, trust=trust)(query=text, k=k, where=filters).hits]
        output.result({"hits": hits}, document_views.hits(hits, text))
