"""Ray Tune's population-based training, from the start or from a history's last whole round."""

import logging
import os
import random
import time
import warnings
from typing import Any
from unittest.mock import patch

from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.air.execution import FixedResourceManager
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator

from egodepth.errors import UserError
from egodepth.population.member import ATTEMPTS, Brief, Member
from egodepth.population.pace import next_steps
from egodepth.progress import Bar, bar, notice
from egodepth.training.history import History, Lap

TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
}


def evolve(brief: Brief, history: History, started: float) -> None:
    """Adds laps to the history until its rounds are over. It has been running since the `time.monotonic()` given."""
    latest, members = history.latest(), range(history.settings.population)
    fresh = {"policy": history.space.start, "recall": None}
    seats = [{"policy": list(latest[m].policy), "recall": latest[m].name} if m in latest else fresh for m in members]
    numbers = iter(members)
    brief.folder.scratch.mkdir(parents=True)
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with (
        patch.dict(os.environ, TUNE),
        # Tune would order and cancel a placement group for each waiting member. Ray can lose a core for good in that.
        patch("ray.tune.execution.tune_controller.PlacementGroupResourceManager", FixedResourceManager),
        warnings.catch_warnings(action="ignore"),
        bar("Searching", 1) as progress,
    ):
        tune.Tuner(
            tune.with_resources(
                tune.with_parameters(Member, brief=brief), {"cpu": brief.share.cpus, "gpu": brief.share.gpus}
            ),
            param_space={"seat": tune.grid_search(seats)},
            tune_config=tune.TuneConfig(
                scheduler=_Seeded(history, brief.recipe.seed),
                search_alg=_Seats(),
                reuse_actors=True,
                trial_name_creator=lambda _: str(next(numbers)),
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=brief.folder.scratch.name,
                storage_path=str(brief.folder.scratch.parent),
                storage_filesystem=LocalFileSystem(),
                checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1, checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=ATTEMPTS * history.rounds + 2),
                callbacks=[_Recorder(brief, history, started, progress)],
                verbose=0,
            ),
        ).fit()


class _Seats(BasicVariantGenerator):
    """Stays unfinished while any member lives, since Tune keeps idle processes only until then."""

    def is_finished(self) -> bool:
        return super().is_finished() and not self._live_trials


class _Seeded(PopulationBasedTraining):
    """Ray's scheduler, whose draws from Python's shared generator depend only on the seed and the round."""

    def __init__(self, history: History, seed: int) -> None:
        self.space, self.seed, self.synchronous = history.space, seed, history.settings.synchronous
        super().__init__(
            time_attr="training_iteration",
            metric="score",
            mode="min",
            perturbation_interval=1,
            quantile_fraction=history.settings.quantile,
            custom_explore_fn=self.explore,
            synch=self.synchronous,
            log_config=False,
        )

    def explore(self, config: dict[str, Any]) -> dict[str, Any]:
        policy = self.space.explore(config["seat"]["policy"], random.Random(random.random()))
        return {"seat": {"policy": policy, "recall": None}}

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        """Between rounds no member runs or waits. Tune would end their processes, and start each again in seconds."""
        super().on_trial_add(tune_controller, trial)
        tune_controller._actor_cache.increase_max(trial.placement_group_factory)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if not self.synchronous:
            # Only the member that reports can be replaced, and all begin alike. Ray ranks the first of equals lowest.
            self._trial_state = {trial: self._trial_state[trial]} | self._trial_state
        state = random.getstate()
        random.seed(f"{self.seed} {result['round']} {'' if self.synchronous else result['lap']}")
        try:
            return super().on_trial_result(tune_controller, trial, result)
        finally:
            random.setstate(state)

    def _checkpoint_or_exploit(
        self, trial: Trial, tune_controller: Any, upper_quantile: list[Trial], lower_quantile: list[Trial]
    ) -> None:
        """Ray would copy only from a member that led when it reported, which the first to report never does."""
        if not self.synchronous:
            donors = [each for each in upper_quantile if self._trial_state[each].last_checkpoint]
            replaced = donors and trial in lower_quantile
            upper_quantile, lower_quantile = (donors, [trial]) if replaced else ([trial], [])
        super()._checkpoint_or_exploit(trial, tune_controller, upper_quantile, lower_quantile)


class _Recorder(tune.Callback):
    """Keeps the history, settles the next round's steps, and deletes the weights that no one can go back to."""

    def __init__(self, brief: Brief, history: History, started: float, progress: Bar) -> None:
        self.brief, self.history, self.started, self.progress = brief, history, started, progress
        self.settled = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its callbacks for `Tuner.restore`, which is never used."""
        return tune.Callback, ()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        history, lap, whole = self.history, Lap.model_validate_json(result["lap"]), self.history.whole_rounds
        if lap in history.laps:
            return
        history.laps.append(lap)
        history.seconds = time.monotonic() - self.started
        if lap.failure:
            notice(f"Member {lap.member} failed in round {lap.round}, and will be replaced: {lap.failure}")
        laps = list(history.latest(lap.round).values())
        if len(laps) == history.settings.population and all(each.failure for each in laps):
            raise UserError(f"Every member failed in round {lap.round}: {lap.failure}")
        needed = history.whole_rounds if history.settings.synchronous else lap.round
        if len(history.steps) == needed < history.rounds:
            minutes, now = self.brief.recipe.minutes or 0, time.monotonic()
            history.steps.append(next_steps(history, minutes, self.brief.share.slots, now - self.settled))
            self.settled = now
        history.save(self.brief.folder.folder)
        self._prune(trials)
        done = sum(history.span(each.round)[1] for each in history.latest().values())
        self.progress.update(done / history.settings.population, f"round {lap.round} of {history.rounds}")
        if history.whole_rounds > whole:
            self._announce(history.whole_rounds)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        error = trial.get_pickled_error()
        if isinstance(cause := getattr(error, "cause", None), OSError):
            raise UserError(f"Member {trial} can't go on: {cause}. Mend that, then use --resume.")
        notice(f"Member {trial} crashed, and starts its round again.")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = str(trial.get_error()).strip().rpartition("\n")[2]
        raise UserError(f"Member {trial} keeps crashing: {cause}. Check that every node has the same egodepth.")

    def _prune(self, trials: list[Trial]) -> None:
        """A member may yet restart from its checkpoint, and a resumed search from the round before that."""
        saved = [trial.latest_checkpoint_result for trial in trials if not trial.is_finished()]
        oldest = min([self.history.whole_rounds, *(each.metrics.get("round", 0) if each else 0 for each in saved)]) - 1
        needed = {lap.weights for lap in self.history.laps if lap.round >= oldest}
        for lap in self.history.laps:
            if lap.name not in needed:
                self.brief.folder.weights(lap.name).unlink(missing_ok=True)

    def _announce(self, round: int) -> None:
        history = self.history
        if scores := sorted(lap.score for lap in history.latest(round).values() if lap.score is not None):
            notice(
                f"Round {round} of {history.rounds}: {history.steps[round - 1]} steps, scores {scores[0]:.4f} to "
                f"{scores[-1]:.4f}, {history.seconds / 60:.1f} minutes so far."
            )
