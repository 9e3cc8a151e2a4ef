"""The commands that start the server."""

import socket
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from platformdirs import user_data_path

from agent_nodes.errors import DagwrightError
from dagwright.cli.operating.logs import announce, logging_as_set
from dagwright.cli.terminal import say
from dagwright.settings import EnvironmentSettings, read_settings

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from resources.store.database import Connection

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="The port to listen on.")]


def serve(host: Host = "127.0.0.1", port: Port = 3000) -> None:
    """Serve the REST API and Dagster's UI, and work on runs."""
    from agent_runtime.services.app import open_app
    from dagwright import server

    with (
        logging_as_set() as settings,
        server.listen(host, port) as listener,
        open_app(_at(listener, settings)) as app,
    ):
        server.serve(app, listener, lambda: _greet(app, with_link=sys.stderr.isatty()))


def demo(host: Host = "127.0.0.1", port: Port = 3000) -> None:
    """Serve, with the examples published and a run under way. It needs no API key."""
    from agent_runtime.services.app import open_app
    from dagwright import demo as examples
    from dagwright import server

    with server.listen(host, port) as listener, examples.customer_service() as crm_url:
        settings = _at(listener, read_settings())
        if settings.database_url:
            message = "The demo keeps its examples in a home of its own. Unset DAGWRIGHT_DATABASE_URL."
            raise DagwrightError("invalid_setting", message)
        if "home" not in settings.model_fields_set:
            # The examples must not replace a user's own workflows of the same names.
            settings.home = user_data_path("dagwright-demo", appauthor=False)

        def on_ready() -> None:
            examples.set_up(app, crm_url)
            _greet(app, with_link=True)
            say(examples.directions(app))

        with open_app(settings, default_model=examples.scripted_model(settings)) as app:
            server.serve(app, listener, on_ready)


def _at(listener: socket.socket, settings: EnvironmentSettings) -> EnvironmentSettings:
    if settings.public_url is None:
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        settings.public_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return settings


def _greet(app: "AppContext", *, with_link: bool) -> None:
    """Give the operator's key its token, if it lacks one. Only the first start puts a way in into a log."""
    from resources.store import locks
    from resources.store.keys import new_token, operator_key, set_token
    from ui_extensions.access.sessions import create_sign_in_link

    given = app.settings.operator_key
    token = given.get_secret_value() if given else new_token()

    def give_token(db: "Connection") -> bool:
        # Read in the transaction, since two servers may be starting for the first time together.
        operator = operator_key(db)
        if given or not operator.token_hash:
            set_token(db, operator, token)
        return not operator.token_hash

    is_first, options = app.store.write(give_token, locks.INSTALLATION), app.settings
    announce(options, f"Dagwright is serving {app.home.name} at {app.link('/')}", "bold")
    if options.broker_url:
        announce(
            options, "There is a broker, so runs are left to the workers. Start each with: dagwright worker"
        )
    if options.log_format == "json":
        # Such a log is shipped elsewhere, so it never holds a way in.
        is_first = with_link = False
    if is_first and not given:
        say(f"The operator's key, shown only now: {token}")
    if with_link or is_first:
        say(f"Sign in, within the hour: {create_sign_in_link(app, app.operator())}")
    else:
        announce(options, "For a sign-in link, run: dagwright keys link")
