"""The `knowledge` commands, which manage and search knowledge bases."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.errors import DagwrightError
from agent_nodes.knowledge import DEFAULT_RESULTS, MAX_RESULTS
from dagwright.cli.arguments import build_request, open_home
from dagwright.terminal import FAILED, AsJson, print_json, print_table, print_value, say

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from agent_runtime.services.knowledge import KnowledgeDocument
    from resources.access import Key

knowledge_group = typer.Typer(
    name="knowledge", help="Manage and search the documents that workflows answer from.", no_args_is_help=True
)

Base = Annotated[str, typer.Argument(help="The knowledge base.")]
WAIT_SECONDS = 3_600


@knowledge_group.command("put")
def knowledge_put(
    base: Base,
    language: Annotated[str | None, typer.Option(help="An ISO 639-1 code. A new base has en.")] = None,
    embedding_model: Annotated[
        str | None, typer.Option(help='A model from the library, or "" for none.')
    ] = None,
    description: str | None = None,
) -> None:
    """Create a knowledge base, or change the settings that you give."""
    from agent_runtime.services import knowledge

    given = {"language": language, "embedding_model": embedding_model, "description": description}
    with open_home() as (app, key):
        stored = (each for each in knowledge.list_bases(app, key).items if each.name == base)
        fields = next((each.model_dump(include=set(given)) for each in stored), {})
        fields |= {name: value or None for name, value in given.items() if value is not None}
        put = knowledge.put_base(app, key, base, build_request(knowledge.KnowledgeSettings, **fields))
    say(f'Stored the knowledge base "{base}".')
    if put.indexing:
        say(f"The server indexes {put.indexing:,} of its documents again, whenever it is running.")


@knowledge_group.command("list")
def knowledge_list(
    base: Annotated[str | None, typer.Argument(help="List this base's documents.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the knowledge bases, or the documents of one."""
    from agent_runtime.services.knowledge import list_bases, list_documents

    with open_home() as (app, key):
        bases, documents = list_bases(app, key), base and list_documents(app, key, base)
    if as_json:
        print_json(documents or bases)
    elif documents:
        rows = [(each.name, each.status, each.passages, _note(each)) for each in documents.items]
        print_table(("name", "status", "passages", "note"), rows, "It has no documents.")
    else:
        columns = ("name", "language", "embedding_model", "documents", "passages", "indexing", "failed")
        print_table(
            columns, [[getattr(each, name) for name in columns] for each in bases.items], "There are none."
        )


@knowledge_group.command("add")
def knowledge_add(
    base: Base,
    paths: Annotated[
        list[Path], typer.Argument(exists=True, help="Files, or folders to add all the files of.")
    ],
) -> None:
    """Add or replace documents, and index them. A file in a folder is named by its path in that folder."""
    from agent_runtime.dagster.deployment import DagsterDeployment
    from agent_runtime.services.knowledge import describe_base
    from agent_runtime.services.workers import working
    from resources.store.home import require_no_hold

    files: dict[str, Path] = {}
    for name, path in (found for given in paths for found in _files_in(given)):
        if not files.setdefault(name, path).samefile(path):
            raise DagwrightError("name_taken", f'{files[name]} and {path} would both be named "{name}".')
    with open_home() as (app, key):
        describe_base(app, key, base)
        with app.store.read() as db:
            require_no_hold(db)
        with DagsterDeployment(app) as dagster, working(app, dagster, only_reserved=True) as worker:
            added = [asyncio.run(_add(app, key, base, name, path, worker)) for name, path in files.items()]
    say(f"{sum(added):,} of {len(added):,} documents can be found.")
    if not all(added):
        raise typer.Exit(FAILED)


def _files_in(path: Path) -> Iterator[tuple[str, Path]]:
    """Skip hidden files, and the lock files that Office leaves beside an open document."""
    if not path.is_dir():
        yield path.name, path
    for file in sorted(path.rglob("*")):
        within = file.relative_to(path)
        if file.is_file() and not any(part.startswith((".", "~$")) for part in within.parts):
            yield within.as_posix(), file


async def _add(app: "AppContext", key: "Key", base: str, name: str, path: Path, worker: str) -> bool:
    from agent_runtime.services import knowledge
    from resources.store import locks
    from resources.store.leases import reserve_tree

    try:
        file = await app.files(key.organisation_id).put(_read(app, path), path.name, "")
        document = knowledge.add_document(app, key, base, name, file, reserved_for=worker)
    except (DagwrightError, OSError) as error:
        say(f"{name}: {error}", "red")
        return False
    if document.status == "indexing":
        # The run may be one that an interrupted command left, and no server need be running.
        run_id = document.run_id
        await app.store.awrite(lambda db: reserve_tree(db, run_id, worker), locks.run_tree(run_id))
        await knowledge.wait_until_indexed(app, key, base, name, WAIT_SECONDS)
        document = knowledge.describe_document(app, key, base, name)
    is_ready = document.status == "ready"
    say(f"{name}: {_note(document) or document.status}", "" if is_ready else "red")
    return is_ready


def _read(app: "AppContext", path: Path) -> bytes:
    if (size := path.stat().st_size) > app.settings.max_file_bytes:
        raise app.settings.exceeded("max_file_bytes", f"The file is {size:,} bytes")
    return path.read_bytes()


def _note(document: "KnowledgeDocument") -> str | None:
    return document.error.message if document.error else document.warning


@knowledge_group.command("search")
def knowledge_search(
    base: Base,
    query: str,
    limit: Annotated[int, typer.Option(min=1, max=MAX_RESULTS)] = DEFAULT_RESULTS,
    as_json: AsJson = False,
) -> None:
    """Print the passages that match best."""
    from agent_runtime.services.knowledge import search

    with open_home() as (app, key):
        found = asyncio.run(search(app, key, base, query, limit))
    if as_json:
        print_json({"items": [each.model_dump() for each in found]})
        return
    for each in found:
        print_value(f"--- {each.document}{f', page {each.page}' if each.page else ''}\n{each.text}\n")
    if not found:
        say("Nothing matches.")


@knowledge_group.command("remove")
def knowledge_remove(base: Base, document: str) -> None:
    """Remove a document."""
    from agent_runtime.services.knowledge import delete_document

    with open_home() as (app, key):
        delete_document(app, key, base, document)
    say(f'Removed "{document}".')


@knowledge_group.command("delete")
def knowledge_delete(base: Base) -> None:
    """Delete a knowledge base with all its documents."""
    from agent_runtime.services.knowledge import delete_base

    with open_home() as (app, key):
        delete_base(app, key, base)
    say(f'Deleted the knowledge base "{base}".')
