"""egodepth search."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Option, Typer

from egodepth.cli import options as o
from egodepth.cli.learning import Address, describe_score, with_learning_options

OPS = "Sets and ops between commas: thesis (the default), 10aug, 10augw, 15aug, real-weather, all, Fog; or top:SEARCH."


def register(app: Typer) -> None:
    app.command()(with_learning_options(search))


def search(
    inputs: o.Inputs,
    output: o.OutputFolder,
    population: Annotated[int | None, Option(metavar="N", help="Members. Default: 8.")] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Default: up to 16, by the budget.")] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="local (the default) or thesis.")] = None,
    ops: Annotated[str | None, Option(metavar="SET", help=OPS)] = None,
    space: Annotated[str | None, Option(metavar="NAME", help="full (the default), magnitudes or one-slot.")] = None,
    address: Address = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Learn an augmentation schedule, by population-based training.

    --minutes (30 by default) is for the whole search; --steps and --epochs are for each member.
    """
    from egodepth.workflows.search import search

    own: dict[str, Any] = {"population": population, "rounds": rounds, "method": method, "ops": ops, "space": space}
    outcome = search(inputs, output, address=address, **own, **options)
    text = (
        f"Wrote {outcome.schedule}, from member {outcome.winner} of {outcome.population} after {outcome.rounds} rounds "
        f"and {outcome.steps} steps. Give it to train as --schedule.\n"
    )
    o.show(asdict(outcome), as_json, text + describe_score(outcome.validation, outcome.reference))
