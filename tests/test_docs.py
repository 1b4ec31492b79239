"""The manual says what the product does. Examples that train are run beside the tests of training."""

import re
import runpy
import shutil
from pathlib import Path

import click
import pytest
from bs4 import BeautifulSoup
from manual import PAGES, ROOT, blocks, commands, run_python
from sphinx.cmd.build import build_main

import tubule
from tubule.cli import main
from tubule.phantoms import Phantom, ring
from tubule.volume import Grid

CONTEXT = click.Context(main)
COMMANDS = {name: main.get_command(CONTEXT, name) for name in main.list_commands(CONTEXT)}
RUN_ELSEWHERE = {"training", "ablation", "predicting"}


@pytest.fixture
def check_options(monkeypatch):
    """Have a command take its arguments, without running it. The files that they name need not exist."""
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: Path(value))
    return lambda name, *arguments: COMMANDS[name].make_context(name, list(arguments)).close()


@pytest.mark.parametrize("page", sorted({page for page in PAGES if blocks(page, "python")} - RUN_ELSEWHERE))
def test_the_python_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = Phantom.around(ring(), (1, 1, 1)).labels
    tubule.write_labels("case.nii.gz", labels, Grid.from_spacing(labels.shape, (1, 1, 1)))
    names = run_python(page)
    if page in ("losses", "frameworks"):
        assert names["total"].isfinite()


def test_the_commands_in_the_manual_have_real_options(check_options):
    lines = [line for page in PAGES for block in blocks(page, "console") for line in commands(block)]
    assert {line[0] for line in lines} == set(COMMANDS)
    for line in lines:
        check_options(*(word for word in line if not word.startswith("[")))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_s_help_has_an_example_with_real_options(check_options, name):
    examples = [line for line in commands(COMMANDS[name].help) if line[0] == name]
    assert examples
    for line in examples:
        check_options(*line)


@pytest.mark.parametrize("mistake", ["--no-such-option", "--threads=many"])
def test_a_mistake_in_an_example_would_be_noticed(check_options, mistake):
    with pytest.raises(click.UsageError):
        check_options("evaluate", "truth", "prediction", mistake)


def test_a_short_option_has_one_long_name():
    pairs = {tuple(option.opts) for command in COMMANDS.values() for option in command.params}
    shorts = [pair[0] for pair in pairs if len(pair) > 1]
    assert len(shorts) == len(set(shorts))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8"))
    for file, anchor in links:
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_script_draws_the_pictures_that_need_no_training(tmp_path):
    script = runpy.run_path(str(ROOT / "docs" / "pictures" / "make.py"))
    script["main"](["-o", str(tmp_path)], standalone_mode=False)
    manual = "".join(path.read_text(encoding="utf-8") for path in PAGES.values())
    for name in ("fdps", "skeleton", "sections", "axes"):
        assert f"(pictures/{name}.png)" in manual
        assert 5_000 < (tmp_path / f"{name}.png").stat().st_size < 60_000


def test_the_built_page_of_commands_has_each_under_its_own_name(tmp_path):
    shutil.copy(ROOT / "docs" / "commands.md", tmp_path / "index.md")
    assert build_main(["-q", "-W", "-c", str(ROOT / "docs"), str(tmp_path), str(tmp_path / "site")]) == 0
    page = BeautifulSoup((tmp_path / "site" / "index.html").read_bytes(), "html.parser")
    for name, command in COMMANDS.items():
        text = page.find("section", id=f"tubule-{name}").get_text()
        assert f"tubule {name} [OPTIONS]" in text
        options = [option for option in command.params if isinstance(option, click.Option)]
        assert [option.metavar for option in options if (option.metavar or "") not in text] == []
