import re
import shlex
import shutil
from contextlib import ExitStack, suppress
from functools import wraps
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

import pytest
from markdown_it import MarkdownIt

from egodepth.cli import app

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCKS = [
    (f"{page.name}:{token.map[0] + 1}", token.info, token.content)
    for page in PAGES
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
    if token.type == "fence"
]
PRESENT = {"run", "drive.mp4", "frame.png", *(f"kitti/{name}_files.txt" for name in ("train", "val", "test"))}


def python_blocks():
    """tests/export runs the ONNX page's, against the model that it exported."""
    for place, language, code in BLOCKS:
        if language == "python" and not place.startswith("onnx.md"):
            on_ray = re.search(r"\b(search|study)\(", code)
            yield pytest.param(code, id=place, marks=[pytest.mark.slow] if on_ray else [])


def command_lines():
    """What follows `egodepth`, be it first on its line or after torchrun, timeout or the like."""
    found = {}
    for _, language, code in BLOCKS:
        for line in code.replace("\\\n", " ").splitlines() if language in ("", "sh", "bash") else ():
            if match := re.search(r"(?:^|\s|/bin/)egodepth (.*?)(?:\s[#|&>].*)?$", line.partition(" #")[0]):
                found[shlex.join(shlex.split(match[1]))] = None
    return list(found)


def verbs(group):
    yield from group.registered_commands
    for nested in group.registered_groups:
        yield from verbs(nested.typer_instance)


def parse(line):
    """The verb and the keywords that the real command calls it with, or None. Nothing is carried out."""
    calls = []

    def recorder(verb):
        return wraps(verb)(lambda **given: calls.append((verb.__name__, given)))

    with ExitStack() as patches:
        for verb in verbs(app):
            patches.enter_context(patch.object(verb, "callback", recorder(verb.callback)))
        with suppress(SystemExit):
            app(shlex.split(line))
    return calls[0] if calls else None


def can_run(line):
    """Whether it is quick, and needs no Ray, no GPU, no download, and no more than the reader's folder has."""
    verb, given = parse(line) or ("", {})
    values = [value for name, value in given.items() if name != "output"]
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    paths = {each.as_posix() for each in flat if isinstance(each, Path)}
    elsewhere = any(given.get(name) for name in ("split", "start", "device")) or "." in (given.get("schedule") or "")
    return verb not in ("", "demo", "export", "search", "study") and paths <= PRESENT and not elsewhere


VERB_LINES = [line for line in command_lines() if not line.startswith("-")]
RUNNABLE = list(filter(can_run, VERB_LINES))


@pytest.mark.parametrize("code", list(python_blocks()))
def test_python_runs(readers_folder, code):
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("line", VERB_LINES)
def test_the_command_parses(line):
    assert parse(line)


@pytest.mark.parametrize("line", ["train drive.mp4 -o run --minuets 5", "trian drive.mp4", "eval", "predict run"])
def test_a_wrong_command_would_not(line):
    assert parse(line) is None


def test_fragments_name_real_verbs_and_options(cli):
    """Those in the map of the papers, and options with no verb, such as one that would edit the shell's files."""
    rows = [row for row in (PROJECT / "docs/papers.md").read_text(encoding="utf-8").splitlines() if row.count("|") == 5]
    fragments = [text for row in rows for text in re.findall("`(.*?)`", row.split("|")[4])]
    assert len(fragments) > 20
    for words in map(str.split, fragments + [line for line in command_lines() if line.startswith("-")]):
        shown = cli(*takewhile(lambda word: not word.startswith("-"), words), "--help")
        assert shown.status == 0 and {word for word in words if word.startswith("--")} <= set(shown.out.split()), words


@pytest.mark.slow
@pytest.mark.parametrize("line", RUNNABLE)
def test_the_command_runs(readers_folder, cli, line):
    _, given = parse(line)
    if given.get("output") == Path("run") and not given.get("resume"):
        shutil.rmtree("run")
    outcome = cli(*shlex.split(line))
    assert outcome.status == 0, outcome.err
    assert not given.get("output") or given["output"].exists()


def test_the_readmes_own_commands_are_among_those_that_run():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert {line.split()[0] for line in RUNNABLE if line in readme} >= {"train", "predict", "track"}
