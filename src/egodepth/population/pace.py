"""How many rounds a search has, and how many steps each."""

import math
from itertools import pairwise
from statistics import mean

from egodepth.errors import UserError
from egodepth.training.history import ROUND_SHARE, History, SearchSettings
from egodepth.training.recipe import Recipe

MOST_ROUNDS = 16
LAP_SECONDS, LAP_STEPS = 24, 40
"""Shorter laps than these spend too much on changing members, and too little on telling their policies apart."""
STARTING_SECONDS, LEAST_LAP_SECONDS, CLOSING_SECONDS = 20, 4, 8
FIRST_STEPS = 16
"""On a budget of time, the first round also shows how fast the machines are."""


def check_budget(recipe: Recipe, settings: SearchSettings, slots: int, clips: int) -> None:
    rounds = settings.rounds or 2
    if recipe.minutes:
        least = (STARTING_SECONDS + rounds * math.ceil(settings.population / slots) * LEAST_LAP_SECONDS) / 60
        if recipe.minutes < least:
            raise UserError(
                f"A budget of {recipe.minutes:g} minutes is too small for {rounds} rounds of {settings.population} "
                f"members here. Give --minutes {math.ceil(least)} or more, or a smaller --population."
            )
    elif (steps := recipe.steps_over(clips)) < rounds:
        raise UserError(f"A budget of {steps} step(s) is too small for {rounds} rounds. Give --steps {rounds} or more.")


def lay_out(recipe: Recipe, settings: SearchSettings, slots: int, clips: int, spent: float) -> tuple[int, list[int]]:
    """The number of rounds, and the steps of those that can be settled now."""
    if recipe.minutes:
        suited = (60 * recipe.minutes - spent) / math.ceil(settings.population / slots) / LAP_SECONDS
    else:
        suited = recipe.steps_over(clips) / LAP_STEPS
    rounds = settings.rounds or min(max(2, int(suited)), MOST_ROUNDS)
    if recipe.minutes:
        return rounds, [FIRST_STEPS]
    spare, whole = recipe.steps_over(clips) - rounds, 1 + ROUND_SHARE * (rounds - 1)
    ends = [0] + [done + 1 + spare * (1 + ROUND_SHARE * done) // whole for done in range(rounds)]
    return rounds, [end - start for start, end in pairwise(ends)]


def next_steps(history: History, minutes: float, slots: int, round_seconds: float) -> int:
    """Spreads the time that is left over the rounds that are left, at the pace of the last, which took so long."""
    last, waves = len(history.steps), math.ceil(history.settings.population / slots)
    training = [lap.training_seconds for lap in history.latest(last).values() if not lap.failure]
    if not training:
        return history.steps[-1]
    learning = waves * mean(training)
    each = (60 * minutes - history.seconds - CLOSING_SECONDS) / (history.rounds - last)
    # Starting Ray, or one slow spell, must not starve the next round.
    overhead = min(max(0, round_seconds - learning), each / 2)
    return max(1, round((each - overhead) / learning * history.steps[-1]))
