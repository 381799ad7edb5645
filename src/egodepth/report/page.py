"""The report: one HTML page that holds all it shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from egodepth.data.lens import field_of_view
from egodepth.model import load
from egodepth.report import curves, setup
from egodepth.report.galleries import galleries
from egodepth.report.runs import Record
from egodepth.report.scenes import Scenes, own_scenes
from egodepth.report.schedule import timeline
from egodepth.report.trials import Subject, examine
from egodepth.report.verdict import Verdict, judge

TEMPLATES = Environment(
    loader=PackageLoader("egodepth.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Page:
    html: str
    subjects: list[Subject]
    verdicts: list[Verdict]
    ranking: list[int]
    """The runs' numbers, best first. Only LiDAR ranks them: a run's own hints would favour it."""


def build_page(records: Sequence[Record], given: Scenes | None = None, device: str | None = None) -> Page:
    """Every model is shown on the `given` scenes, or else on the exhibits of the first run that has some."""
    owns = [own_scenes(record.exhibits, record.name) if record.exhibits else None for record in records]
    scenes = given or next(filter(None, owns), None)
    subjects = [
        examine(record, load(record.model, device), own, scenes) if record.model else Subject(record)
        for record, own in zip(records, owns, strict=True)
    ]
    verdicts = [judge(subject) for subject in subjects]
    trials = {run: subject.shared for run, subject in enumerate(subjects) if subject.shared}
    ranking = sorted(trials, key=lambda run: trials[run].error or 0) if scenes and scenes.reference == "LiDAR" else []
    html = TEMPLATES.get_template("page.html").render(
        subjects=subjects,
        names=[record.name for record in records],
        verdicts=verdicts,
        scenes=scenes,
        given=given is not None,
        field_of_view=field_of_view,
        trials=trials,
        ranking=ranking,
        plates=galleries(scenes, trials) if scenes and trials else {},
        charts=curves.charts(records),
        chart_size=(curves.WIDTH, curves.HEIGHT),
        cameras=_once(setup.cameras(subject) for subject in subjects),
        maps=_once(setup.maps(subject) for subject in subjects),
        map_side=setup.MAP_SIDE,
        timelines=_once([timeline(record.schedule)] if record.schedule else [] for record in records),
        settings=setup.settings(subjects),
    )
    return Page(html, subjects, verdicts, ranking)


def _once(by_run: Iterable[Sequence[object]]) -> list[tuple[object, list[int]]]:
    """Each distinct thing, with the runs that have it."""
    lists = list(by_run)
    things = [thing for each in lists for thing in each]
    distinct = [thing for index, thing in enumerate(things) if thing not in things[:index]]
    return [(thing, [run for run, each in enumerate(lists) if thing in each]) for thing in distinct]
