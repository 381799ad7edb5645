"""Takes a planned study to its results."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from egodepth.augment import Schedule
from egodepth.data.cache import key_of
from egodepth.errors import UserError
from egodepth.population.study.digests import essence
from egodepth.population.study.exam import Exam
from egodepth.population.study.folder import StudyFolder
from egodepth.population.study.overlap import check_apart
from egodepth.population.study.plan import Inputs, Job, Plan
from egodepth.population.study.tally import estimate, steps_for, tally
from egodepth.population.study.work import Brief, carry_out, measure_pace
from egodepth.progress import bar, notice
from egodepth.report.study_results import Pace, Results
from egodepth.training.material import Material, gather
from egodepth.training.recipe import Recipe


@dataclass
class Conductor:
    name: str
    plan: Plan
    inputs: Inputs
    folder: StudyFolder
    before: Results | None
    """Of the study to resume."""
    device: str | None
    started: float

    def conduct(self, connect: Callable[[], AbstractContextManager[None]]) -> Results:
        """Ray is connected inside `connect()`. An earlier study is cleared only if all input is good."""
        plan, inputs = self.plan, self.inputs
        self._check_frames()
        if self.before and not self._pending():
            return self._publish(self.before.model_copy(update={"ledger": plan.ledger}))
        # For as long as these live, the cache keeps what the runs read.
        materials = _prepare([job.recipe for job in plan.jobs], inputs)
        exam = Exam.of(inputs.tested, inputs.course, plan.jobs[0].recipe, materials)
        constant = exam.constant()
        with connect():
            from egodepth.population.nodes import check_nodes, share_out

            # Of all the jobs, so that a resumed run has the threads, and so the rounding, that it had before.
            share = share_out(len(plan.jobs), self.device)
            paths = [Path(), self.folder.folder / ".lock", *materials[0].prepared.files[:1], inputs.footages[0].path]
            check_nodes([path.absolute() for path in paths])
            brief = Brief(inputs.footages, inputs.val, exam, share, Path.cwd())
            results = self._begin(brief, int(materials[0].training.sum()), constant)
            for name in plan.searches.pending(job.row.search for job in self._pending()):
                plan.searches.settle(name, inputs.val, self.device)
            return self._train(brief, results)

    def _pending(self) -> list[Job]:
        return [job for job in self.plan.jobs if job.chosen and not (self.before and job.done)]

    def _publish(self, results: Results) -> Results:
        self.before = tally(results, self.name, self.plan, self.folder, picked_on=not self.inputs.test)
        self.folder.publish(self.before)
        return self.before

    def _check_frames(self) -> None:
        """Footage that a resumed study had before was checked then."""
        inputs, checked = self.inputs, self.before.ledger.pledges if self.before else {}
        fresh = [] if checked else list(inputs.tested)
        fresh += [inputs.course.footage] if inputs.course and "the pose test" not in checked else []
        check_apart(fresh, inputs.footages, "trained on")
        if self.plan.searches.wishes and not checked:
            check_apart(inputs.test, inputs.val, "in --val, by which the search picks its schedule")

    def _begin(self, brief: Brief, clips: int, constant: Mapping[str, float]) -> Results:
        """Times the recipes, settles the steps, and only then touches the folder."""
        plan, jobs, frames = self.plan, self._pending(), int(constant["images"])
        paces = self._paces(brief, frames)
        first = plan.jobs[0].recipe
        if self.before:
            steps = self.before.steps
        elif plan.minutes:
            seconds = 60 * plan.minutes - (time.monotonic() - self.started)
            steps = steps_for(seconds, [paces[essence(job.recipe)] for job in jobs], brief.share.slots)
        elif first.minutes:
            steps = math.ceil(60 * first.minutes / paces[essence(first)].step)
        else:
            steps = first.steps_over(clips)
        if not self.before:
            self.folder.clear()
        results = Results(
            name=self.name,
            rows=[row.heading for row in plan.study.rows],
            tests=["clean"],
            seeds=[first.seed],
            steps=steps,
            clips=clips,
            reference=brief.exam.reference,
            frames=frames,
            constant=constant["abs_rel"],
            ledger=plan.ledger.model_copy(update={"paces": paces}),
        )
        results = self._publish(results)
        for name in filter(plan.searches.twin, plan.searches.pending(job.row.search for job in jobs)):
            plan.searches.settle(name, (), None)
        self._reuse(steps)
        notice(estimate(self._pending(), steps, paces, brief.share.slots, plan.searches))
        return results

    def _paces(self, brief: Brief, frames: int) -> dict[str, Pace]:
        from egodepth.population.study.pool import side_by_side

        known = self.plan.ledger.paces
        kinds = {essence(job.recipe): job for job in (self.plan.jobs[0], *self._pending())}
        arguments = {
            kind: (job.recipe, job.row.schedule_from(job.recipe.schedule, job.seed, 0), list(job.tests), frames)
            for kind, job in kinds.items()
            if kind not in known
        }
        return known | dict(side_by_side(measure_pace, brief, arguments, lambda kind: _describe(kinds[kind])))

    def _schedule(self, job: Job) -> Schedule:
        source = self.plan.searches.schedule(job.row.search) if job.row.search else job.recipe.schedule
        return job.row.schedule_from(str(source), job.seed, job.draw)

    def _key(self, job: Job, steps: int) -> str:
        schedule = self._schedule(job).model_dump_json(exclude={"description"})
        return key_of(self.plan.ledger.pledges["the footage"], essence(job.recipe), job.seed, steps, schedule)

    def _reuse(self, steps: int) -> None:
        others = {receipt.key: run for run in self.plan.reusable if (receipt := run.finished())}
        for job in self._pending() if others else []:
            known = not (job.run.finished() or self.plan.searches.pending([job.row.search]))
            if known and (other := others.get(self._key(job, steps))):
                notice(f"{_describe(job)} is taken from {other.folder}.")
                job.run.copy_from(other)

    def _train(self, brief: Brief, results: Results) -> Results:
        from egodepth.population.study.pool import side_by_side

        self._reuse(results.steps)
        results, jobs = self._publish(results), self._pending()
        arguments = {place: self._arguments(job, results.steps) for place, job in enumerate(jobs)}
        with bar("Training", len(jobs)) as progress:
            ends = side_by_side(carry_out, brief, arguments, lambda place: _describe(jobs[place]))
            for count, (place, _) in enumerate(ends, 1):
                results = self._publish(results)
                notice(f"{_describe(jobs[place])} is finished: {count} of {len(jobs)}.")
                progress.advance()
        return results

    def _arguments(self, job: Job, steps: int) -> tuple[Any, ...]:
        schedule = self._schedule(job)
        schedule.save(path := self.folder.schedule_file(key_of(schedule.model_dump_json())))
        own = {"seed": job.seed, "schedule": str(path), "steps": steps, "minutes": None, "epochs": None}
        return job.recipe.model_copy(update=own), job.run, self._key(job, steps), job.tests


def _describe(job: Job) -> str:
    return f"The run of {job.row.name!r} with seed {job.seed}" + f", draw {job.draw + 1}" * (job.row.draws > 1)


def _prepare(recipes: Sequence[Recipe], inputs: Inputs) -> list[Material]:
    """Once for each kind of clip, so that the runs find it all in the cache."""
    kinds = {(each.size, each.networks.frames, each.prepare, each.validation): each for each in recipes}
    materials = []
    for recipe in kinds.values():
        materials.append(gather(recipe, inputs.footages, inputs.val))
        # Near its limit, where preparation stops depends on timing.
        sizes = [path.stat().st_size for path in materials[-1].prepared.files]
        if sum(sizes) + 2 * max(sizes) * (min(os.cpu_count() or 1, len(sizes)) + 1) > 1e9 * recipe.prepare.cache_gb:
            raise UserError(
                f"The footage about fills the cache of {recipe.prepare.cache_gb:g} GB, so the runs might not get the "
                "same clips. Give less footage, or more room with --set prepare.cache_gb=N."
            )
    return materials
