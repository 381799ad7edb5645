from typing import Annotated

import typer

from egodepth.cli.options import Json, show

Clear = Annotated[bool, typer.Option("--clear", help="Delete it, but for footage that a running command uses.")]


def register(app: typer.Typer) -> None:
    @app.command()
    def cache(clear: Clear = False, as_json: Json = False) -> None:
        """Show or clear the cache of prepared footage, split lists and compiled code. EGODEPTH_CACHE moves it."""
        from egodepth.workflows.cache import cache

        result = cache(clear)
        parts = ", ".join(f"{name} {size / 1e6:,.1f}" for name, size in result["parts"].items())
        held = f"{result['entries']} entries, {result['bytes'] / 1e6:,.1f} MB ({parts})"
        cleared = f"Freed {result['freed_bytes'] / 1e6:,.1f} MB in {result['folder']}. Still in use: {held}."
        show(result, as_json, cleared if clear else f"{result['folder']}: {held}")
