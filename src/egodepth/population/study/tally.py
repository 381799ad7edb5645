"""A study's arithmetic: the time that its runs will take, and the results that they have left."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from egodepth.errors import UserError
from egodepth.population.study.digests import essence
from egodepth.population.study.folder import StudyFolder
from egodepth.population.study.plan import Job, Plan
from egodepth.population.study.searches import Searches
from egodepth.report.study_results import Pace, Results, Trial

NEARLY_CONSTANT = 0.99
"""A depth that is constant but for rounding may score a hair better than one that is exactly so."""


def seconds_for(steps: Sequence[int], paces: Sequence[Pace], slots: int) -> float:
    """Each run goes to the slot that is free first."""
    busy = [0.0] * slots
    for count, pace in zip(steps, paces, strict=True):
        busy[busy.index(min(busy))] += count * pace.step + pace.scoring
    return max(busy)


def steps_for(seconds: float, paces: Sequence[Pace], slots: int) -> int:
    """The most that every run can have within this time."""

    def needed(steps: int) -> float:
        return seconds_for([steps] * len(paces), paces, slots)

    if (steps := bisect_right(range(1, 10**9), seconds, key=needed)) < 1:
        lacking = math.ceil((needed(1) - seconds) / 60)
        raise UserError(f"--minutes is for all {len(paces)} runs, and too few. Give over {lacking} more, or --steps.")
    return steps


def estimate(jobs: Sequence[Job], steps: int, paces: Mapping[str, Pace], slots: int, searches: Searches) -> str:
    left = [0 if job.run.finished() else steps for job in jobs]
    minutes = seconds_for(left, [paces[essence(job.recipe)] for job in jobs], slots) / 60
    runs = f"{len(jobs)} runs of {steps} steps, {slots} at a time," if len(jobs) != 1 else f"1 run of {steps} steps"
    text = f"{runs} will take about {_duration(minutes)}."
    if names := searches.pending(job.row.search for job in jobs):
        budgets = [searches.plan(name, draft=True).recipe.minutes for name in names]
        known = [each for each in budgets if each]
        length = f"up to {_duration(sum(known))}" if known == budgets else "on a budget of steps"
        text += f" Before them: {len(names)} search{'es' * (len(names) > 1)}, {length}."
    return text


def tally(results: Results, name: str, plan: Plan, folder: StudyFolder, picked_on: bool) -> Results:
    """`results` as the folder has them now. `picked_on` is whether searches are scored on the tested frames."""
    notes = plan.searches.notes()
    if notes and picked_on:
        notes.append("With no --test, a search picks its schedule on the scored frames, which flatters its rows.")
    tests = list(dict.fromkeys(test for job in plan.jobs for test in job.tests))
    if "pose" in tests and not all("pose" in job.tests for job in plan.jobs):
        notes.append("Rows with no pose network have no score for camera motion.")
    now = {
        "name": name,
        "description": plan.study.description,
        "source": plan.study.source,
        "rows": [row.heading for row in plan.study.rows],
        "tests": tests,
        "seeds": sorted({job.seed for job in plan.jobs}),
        "notes": notes,
        "trials": [trial for job in plan.jobs if (trial := _trial(job, results.constant, folder))],
    }
    return results.model_copy(update=now)


def _trial(job: Job, constant: float, folder: StudyFolder) -> Trial | None:
    if not (receipt := job.run.finished()) or not (receipt.collapse or job.tests["clean"] in receipt.scores):
        return None
    scores = {test: receipt.scores[name] for test, name in job.tests.items() if receipt.scores.get(name)}
    collapse = receipt.collapse
    if not collapse and (error := scores["clean"]["abs_rel"]) >= NEARLY_CONSTANT * constant:
        collapse = f"Its AbsRel of {error:.4f} is no better than a constant depth's {constant:.4f}."
    place = job.run.folder.relative_to(folder.folder).as_posix()
    return Trial(row=job.row.name, seed=job.seed, draw=job.draw, folder=place, collapse=collapse, scores=scores)


def _duration(minutes: float) -> str:
    return f"{minutes / 60:.1f} hours" if minutes >= 90 else f"{math.ceil(minutes)} min"
