"""The command: arguments in, text out."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from egodepth.cli import verbs
from egodepth.cli.stopping import sigterm_as_ctrl_c
from egodepth.errors import UserError

app = typer.Typer(
    help="Learn depth and camera motion from plain video, with no labels.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"egodepth {version('egodepth')}")
        raise typer.Exit


@app.callback()
def _before_any_verb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


for _verb in pkgutil.iter_modules(verbs.__path__):
    import_module(f"{verbs.__name__}.{_verb.name}").register(app)


def main(arguments: list[str] | None = None) -> None:
    try:
        with sigterm_as_ctrl_c():
            app(arguments, prog_name="egodepth")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error}. Check the path, its permissions and the free space on its disk.", file=sys.stderr)
        sys.exit(2)
