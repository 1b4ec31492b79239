"""Whole reviews, as a person makes them, in Chromium and in Firefox."""

import shutil
import sys

import numpy as np
import pytest
from review_cases import NAMES, at, dice, tree
from reviews import serving

from tubule import io

GREY_AT = """(pane, x, y) => {
  const canvas = document.querySelectorAll('.slice canvas')[pane];
  return canvas.getContext('2d').getImageData(x * canvas.width, y * canvas.height, 1, 1).data[0];
}"""


def label_files(folder):
    return sorted(io.list_cases(folder))


def agreement(path, truth):
    """Return the least Dice of any class, with classes matched by their names."""
    found = io.Reading().near(path).labels(path)
    values = {name: value for value, name in found.names.items()}
    return min(dice(found.array == values[name], truth == value) for value, name in NAMES.items())


@pytest.mark.parametrize("ndim", [2, 3])
def test_from_bare_masks_to_a_labelled_set(visit, cohorts, tmp_path, ndim):
    with serving(cohorts[ndim] / "masks", "-o", tmp_path, "--images", cohorts[ndim] / "scans") as server:
        page = visit(server)
        assert page.texts("#cases .name") == ["a", "b", "c"] and page.text("#status") == "unseen"
        page.pick(*at(40, 15, ndim))
        page.keys("s")
        page.name("trunk")
        page.pick(*at(29, 36, ndim))
        page.keys("a", "a")
        page.name("L-arm")
        page.pick(*at(57, 60, ndim))
        page.name("R-arm")
        page.pick(*at(21, 58, ndim))
        page.name("twig")
        assert page.text("#status") == "corrected" and label_files(tmp_path) == []
        page.keys("Shift+Enter")
        assert page.text("h1") == "b" and label_files(tmp_path) == ["a"]

        page.pick(*at(21, 58, ndim))
        page.keys("Delete", "j")
        assert page.text("h1") == "c"
        page.keys("l")
        page.until("document.querySelector('#said').textContent.includes('atlas is learned')")
        page.click("#tabs button", "Classes")
        assert page.texts("#places li") == list(NAMES.values())
        page.keys("Shift+Enter")
        assert page.text("h1") == "b"
        page.click("#tabs button", "Classes")
        assert page.texts("#places li") == ["unnamed"]
        assert server.end() == (0, "2 confirmed, 1 corrected, 0 unseen.\n")
    files = io.list_cases(tmp_path)
    assert list(files) == ["a", "c"]
    assert agreement(files["a"], tree(ndim)) > 0.9 and agreement(files["c"], tree(ndim, 2)) > 0.8


@pytest.mark.parametrize("ndim", [2, 3])
def test_each_correction_of_a_prediction_with_undo_after_a_kill(visit, cohorts, tmp_path, ndim):
    arguments = cohorts[ndim] / "wrong", "-o", tmp_path
    with serving(*arguments) as server:
        page = visit(server)
        page.keys("j")
        assert page.texts("#places li") == ["L-arm apart from the rest", "trunk apart from the rest"]
        page.pick(*at(57, 60, ndim))
        page.keys("x", "d", "Delete", "f")
        assert page.texts("#places li") == ["No doubts."]
        page.pick(*at(30, 36, ndim))
        page.keys("m")
        page.pick(*at(40, 60, ndim))
        page.pick(*at(40, 70, ndim), shift=True)
        assert page.text("#modes [aria-pressed=true]") == "WWay"
        offered = page.texts("#names .tag")[0]
        page.keys("1")
        assert page.text("#said") == f"Renamed trunk to {offered}." and page.text("#saved") == "Saved"
        server.kill()
        page.keys("z")
        assert page.text("#saved") == "Not saved" and "not saved" in page.text("#alarm")
        page.close()
    with serving(*arguments) as server:
        page = visit(server)
        assert page.text("h1") == "b"
        page.click("#tabs button", "Log")
        assert page.texts("#places li")[1:] == [
            "Moved a border: L-arm to trunk",
            "Removed trunk",
            "Swapped sides of L-arm",
        ]
        page.keys("z", "z", "z", "z", "y", "y", "Shift+Enter")
        assert page.text("h1") == "a"
    assert np.array_equal(io.read_labels(io.list_cases(tmp_path)["b"]).array, tree(ndim, 1))


def test_what_refining_changed_is_seen_and_taken_back(visit, cohorts, atlas, tmp_path):
    with serving(cohorts[3] / "wrong" / "a.nii.gz", "-o", tmp_path, "--atlas", atlas) as server:
        page = visit(server)
        page.click("#tabs button", "Refined")
        page.click("#places button", "trunk removed")
        assert page.text("#comparing") == "Before refining"
        page.keys("c")
        assert page.text("#comparing") == ""
        page.keys("t", "Shift+Enter")
        assert page.text("#status") == "confirmed"
    assert io.read_labels(tmp_path / "a.nii.gz").array[71, 8, 9] == 1


def test_the_vessel_s_figures_follow_each_correction(visit, cohorts, tmp_path):
    def length():
        page.until("document.querySelector('#vessel:not(.outdated, [hidden])')")
        return float(page.text("#vessel h2 small").split()[0])

    with serving(cohorts[3] / "truth", "-o", tmp_path) as server:
        page = visit(server)
        page.pick(52, 8, 57)
        before = length()
        assert float(page.text("#here")) == pytest.approx(5, abs=0.6)
        page.pick(64, 8, 64)
        page.keys("a", "Delete", "b")
        page.pick(52, 8, 57)
        page.settle()
        assert before - length() == pytest.approx(np.hypot(10, 6) + 1, abs=3)


def test_slices_show_the_scan_the_right_way_round_under_the_chosen_window(visit, cohorts, tmp_path):
    with serving(cohorts[3] / "truth", "-o", tmp_path, "--images", cohorts[3] / "scans") as server:
        page = visit(server)
        page.until("!document.querySelector('#windowing').hidden")
        page.pick(40, 8, 15)
        page.keys("PageUp")
        axial, coronal, sagittal = (int(text.split()[1]) for text in page.texts(".slice figcaption"))
        assert abs(axial - 16) <= 1 and coronal > 8 and abs(sagittal - 40) <= 1
        # The scan brightens towards the patient's right, which is the screen's left.
        left, right = (page.run(GREY_AT, 1, x, 0.5) for x in (0.25, 0.75))
        assert left > right + 20
        page.click("#level", times=3)
        page.type("900")
        page.keys("Enter")
        page.settle()
        assert page.run(GREY_AT, 1, 0.25, 0.5) == 0


def test_a_second_tab_cannot_correct_what_it_has_not_seen(visit, cohorts, tmp_path):
    with serving(cohorts[2] / "wrong", "-o", tmp_path) as server:
        second, first = visit(server), visit(server)
        first.pick(57, 60)
        first.keys("Delete")
        first.settle()
        second.front()
        second.keys("Shift+Enter")
        assert "changed elsewhere" in second.text("#alarm") and label_files(tmp_path) == []
        second.click("#tabs button", "Log")
        assert second.texts("#places li") == ["Removed L-arm"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_is_plain_to_see_and_loses_nothing(visit, cohorts, tmp_path):
    with serving(cohorts[2] / "wrong", "-o", tmp_path) as server:
        page = visit(server)
        page.pick(57, 60)
        page.keys("x", "Shift+Enter", "k", "d")
        page.settle()
        confirmed = (tmp_path / "a.png").read_bytes()
        server.limit_files(100)
        page.keys("Delete")
        assert "not saved: Cannot write" in page.text("#alarm") and page.text("#status") == "confirmed"
        assert page.texts("#places li") == ["trunk apart from the rest"]
        assert (tmp_path / "a.png").read_bytes() == confirmed
        server.limit_files(None)
        page.keys("Delete")
        assert (
            page.text("#alarm") == "" and page.text("#status") == "corrected" and label_files(tmp_path) == []
        )


def test_an_unreadable_case_is_named_and_names_stay_text(visit, cohorts, tmp_path):
    markup = "<img src=x onerror=document.title=1>"
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "0.png").write_bytes(b"\x89PNG and no more")
    shutil.copy(cohorts[2] / "masks" / "a.png", tmp_path / "in" / f"{markup}.png")
    with serving(tmp_path / "in", "-o", tmp_path / "out") as server:
        page = visit(server)
        page.click("#cases button", "0")
        assert "0.png" in page.text("#problem p")
        page.keys("j")
        assert page.texts("#problem, #opening") == []
        page.pick(57, 60)
        page.name(markup)
        page.keys("b")
        assert page.text("h1") == page.text("#selected .name") == markup
        assert page.run("() => document.images.length") == 0
