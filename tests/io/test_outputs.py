import json
import os
import pickle
import random
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tubule import io
from tubule.errors import InputError
from tubule.volume import Grid


def write(path, text="result", *, job="skeleton", inputs=(), **options):
    write_all({path: text}, job=job, inputs=inputs, **options)


def write_all(texts, *, job="measure", inputs=(), sweep=False, **options):
    with io.claiming(texts, job=job, inputs=inputs, **options) as claim, claim.writing(sweep=sweep):
        for path, text in texts.items():
            io.write_text(path, text)


def contents(folder):
    """Every file but the manifest, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".tubule" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_repeat_replaces_its_own_output_and_keeps_its_record_beside_it(tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for text in ("first", "second", "third"):
        write(tmp_path / "out" / "a.swc", text, inputs=[tmp_path / "a.nii"])
    assert contents(tmp_path) == {"out/a.swc": "third"}
    manifest = (tmp_path / "out/.tubule/manifest.jsonl").read_text()
    assert [list(json.loads(line).get("files", ())) for line in manifest.splitlines()] == [[], ["a.swc"]]
    assert tmp_path.name not in manifest


def test_an_edit_is_noticed_though_size_and_time_stay(tmp_path):
    write(path := tmp_path / "a.csv", "1,2")
    before = path.stat()
    path.write_text("1,3")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="was changed after"):
        write(path)


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("what", ["study", "outputs"])
def test_moved_or_copied_outputs_are_still_ours(tmp_path, carry, what):
    (tmp_path / "study/labels").mkdir(parents=True)
    atlas = tmp_path / "atlas.npz"
    write(tmp_path / "study/out/a.csv", inputs=[tmp_path / "study/labels", atlas])
    if what == "study":
        new = carry(tmp_path / "study", tmp_path / "archive/2")
        labels, out = new / "labels", new / "out"
    else:
        labels, out = tmp_path / "study/labels", carry(tmp_path / "study/out", tmp_path / "results")
    write(out / "a.csv", "again", inputs=[labels, atlas])
    assert contents(out) == {"a.csv": "again"}
    with pytest.raises(InputError, match="other inputs"):
        write(out / "a.csv", inputs=[labels, tmp_path / "other.npz"])


def test_a_cohort_may_grow_but_inputs_may_not_swap_places(tmp_path):
    labels, out = tmp_path / "labels", tmp_path / "a.csv"
    write(out, inputs=[labels, labels / "a.nii"])
    write(out, inputs=[labels, labels / "a.nii", labels / "b.nii"])
    write(out, inputs=[tmp_path / "truth", labels], overwrite=True)
    with pytest.raises(InputError, match="other inputs"):
        write(out, inputs=[labels, tmp_path / "truth"])


def test_a_table_of_a_cohort_may_gain_cases_but_not_lose_any(tmp_path):
    write(tmp_path / "a.csv", cohort=["anna"])
    write(tmp_path / "a.csv", cohort=["anna", "bert"])
    with pytest.raises(InputError, match="other inputs"):
        write(tmp_path / "a.csv", cohort=["bert", "carl"])
    assert "anna" not in (tmp_path / ".tubule/manifest.jsonl").read_text()


def test_a_command_that_fails_before_writing_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), io.claiming([tmp_path / "a/b/c.csv"], job="measure", inputs=[]):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("error", [PermissionError(13, "In use"), KeyboardInterrupt()])
def test_files_that_belong_together_change_all_or_none(tmp_path, monkeypatch, failing, error):
    write_all({tmp_path / name: "old" for name in "ab"})
    calls, rename = iter(range(100)), Path.replace

    def unreliable(path, target):
        if next(calls) == failing:
            raise error
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises((OSError, KeyboardInterrupt)):
        patch.setattr(Path, "replace", unreliable)
        write_all({tmp_path / name: "new" for name in "abc"})
    assert contents(tmp_path) == dict.fromkeys("ab", "old")
    write_all({tmp_path / name: "new" for name in "abc"})
    assert contents(tmp_path) == dict.fromkeys("abc", "new")


KILLED = """
import os, sys
from pathlib import Path
from tubule import io
for fatal in range(6):
    if os.fork():
        os.wait()
        continue
    calls, rename = iter(range(100)), Path.replace
    Path.replace = lambda *paths: os._exit(9) if next(calls) == fatal else rename(*paths)
    files = [Path(sys.argv[1], str(fatal), name) for name in "abc"]
    with io.claiming(files, job="measure", inputs=[]) as claim, claim.writing():
        for path in files:
            io.write_text(path, "new")
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_at_any_step_never_leaves_new_beside_old_and_the_repeat_tidies_up(tmp_path):
    folders = [tmp_path / str(step) for step in range(6)]
    for folder in folders:
        write_all({folder / name: "old" for name in "abc"})
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
    for folder in folders:
        assert len(contents(folder)) == 6
        assert len({path.read_text() for path in folder.glob("[abc]")}) <= 1
        write_all({folder / name: "again" for name in "abc"})
        assert contents(folder) == dict.fromkeys("abc", "again")
        assert {path.name for path in (folder / ".tubule").iterdir()} <= {"manifest.jsonl", "lock"}


def test_a_damaged_manifest_never_costs_a_file_nor_blocks_overwrite(tmp_path):
    generator, journal = random.Random(0), tmp_path / ".tubule/manifest.jsonl"
    odd = [b"", b"[]", b"3", b'{"files": 3}', b'{"written": [[]]}', b'{"format_version": "x"}', b"\0\xff"]
    write_all({tmp_path / name: "ours" for name in "ab"})
    for damage in [*odd, *range(30)]:
        whole, place = journal.read_bytes(), generator.randrange(journal.stat().st_size)
        rest = generator.choice([b"", generator.randbytes(1) + whole[place + 1 :]])
        damaged = damage if isinstance(damage, bytes) else whole[:place] + rest
        journal.write_bytes(damaged.replace(b'"format_version": 1', b""))
        (tmp_path / "b").write_text("corrected")
        with pytest.raises(InputError, match="exists already"):
            write_all({tmp_path / name: "ours" for name in "ab"})
        write_all({tmp_path / name: "ours" for name in "ab"}, overwrite=True)
        write_all({tmp_path / name: "ours" for name in "ab"})


def test_a_manifest_of_a_newer_release_is_left_alone(tmp_path):
    (tmp_path / ".tubule").mkdir()
    (tmp_path / ".tubule/manifest.jsonl").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer release"):
        write(tmp_path / "a.csv")
    assert (tmp_path / ".tubule/manifest.jsonl").read_text() == '{"format_version": 2}'


def test_a_second_command_is_refused_the_same_file_but_not_the_folder(tmp_path):
    with io.claiming([tmp_path / "a.csv"], job="measure", inputs=[]) as first:
        with pytest.raises(InputError, match=r"a\.csv is being written by another command"):
            write(tmp_path / "a.csv", overwrite=True)
        for text in ("one", "two"):  # The second rewrites the journal under the first command's feet.
            write(tmp_path / "b.csv", text)
        with first.writing():
            io.write_text(tmp_path / "a.csv", "first")
        assert first.owns(tmp_path / "a.csv")
    write(tmp_path / "b.csv", "three")
    assert contents(tmp_path) == {"a.csv": "first", "b.csv": "three"}


def test_a_second_command_can_wait_its_turn(tmp_path):
    second = threading.Thread(target=write, args=(tmp_path / "a.csv", "second"), kwargs={"wait": True})
    with io.claiming([tmp_path / "a.csv"], job="skeleton", inputs=[]) as first:
        second.start()
        second.join(0.3)
        with first.writing():
            io.write_text(tmp_path / "a.csv", "first")
    second.join()
    assert contents(tmp_path) == {"a.csv": "second"}


def test_a_file_that_is_saved_while_a_command_runs_is_kept(tmp_path):
    with io.claiming([tmp_path / "a", tmp_path / "b"], job="measure", inputs=[]) as claim:
        (tmp_path / "b").write_text("mine")
        with pytest.raises(InputError, match="exists already"), claim.writing():
            io.write_text(tmp_path / "a", "new")
            io.write_text(tmp_path / "b", "new")
    assert contents(tmp_path) == {"b": "mine"}


def test_threads_and_workers_share_a_claim_whose_size_does_not_grow_with_the_cases(tmp_path):
    files = [tmp_path / f"{number}.csv" for number in range(60)]

    def work(number):
        own = pickle.loads(sent) if number % 2 else claim
        with own.writing():
            io.write_text(files[number], str(number))

    with io.claiming(files, job="skeleton", inputs=[]) as claim, ThreadPoolExecutor(4) as pool:
        sent = pickle.dumps(claim)
        list(pool.map(work, range(len(files))))
    assert b"59.csv" not in sent
    with io.claiming(files, job="skeleton", inputs=[]) as claim:
        assert all(map(claim.owns, files))


def test_only_unchanged_files_of_the_replaced_result_are_deleted(tmp_path, caplog):
    write_all({tmp_path / name: "old" for name in ("scores", "stale/a", "points/a", "edited")})
    write_all({tmp_path / "another result": "old"})
    for name in ("edited", "points/mine"):
        (tmp_path / name).write_text("mine")
    write_all({tmp_path / "scores": "new"}, sweep=True, overwrite=True)
    kept = {"another result": "old", "edited": "mine", "points/mine": "mine"}
    assert contents(tmp_path) == kept | {"scores": "new"}
    assert not (tmp_path / "stale").exists() and "edited belongs to an earlier result" in caplog.text

    with io.claiming([tmp_path / "scores"], job="measure", inputs=[], overwrite=True) as claim:
        claim.remove(tmp_path / name for name in ("scores", "edited", "points/mine", "absent"))
    assert contents(tmp_path) == kept


def test_a_manifest_cannot_have_files_outside_its_folder_deleted(tmp_path):
    write_all({tmp_path / "out/a": "old", tmp_path / "elsewhere/deep/b": "old"})
    write_all({tmp_path / "out/a": "new"}, sweep=True)
    assert contents(tmp_path) == {"out/a": "new", "elsewhere/deep/b": "old"}


def test_a_detached_header_and_its_voxels_are_one_result(tmp_path):
    def again():
        with io.claiming([tmp_path / "a.mhd"], job="refine", inputs=[]) as claim, claim.writing():
            io.write_labels(tmp_path / "a.mhd", np.ones((2, 2, 2), int), Grid.from_spacing((2, 2, 2)))

    again()
    again()
    assert io.read_labels(tmp_path / "a.mhd").foreground.count == 8
    (tmp_path / "a.zraw").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"a\.zraw exists already"):
        again()


@pytest.mark.parametrize("change", ["edited", "another job", "other inputs"])
def test_any_other_file_needs_overwrite(tmp_path, change):
    path = tmp_path / "a.csv"
    write(path)
    if change == "edited":
        path.write_text("result, with notes")
    before = path.read_text()
    call = {"edited": {}, "another job": {"job": "measure"}, "other inputs": {"inputs": ["b.nii"]}}[change]
    with pytest.raises(InputError, match=r"a\.csv exists already.*--overwrite"):
        write(path, "new", **call)
    assert path.read_text() == before
    write(path, "new", overwrite=True, **call)
    assert path.read_text() == "new"


def test_a_file_that_was_claimed_but_not_written_does_not_become_ours(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("mine")
    with io.claiming([path], job="skeleton", inputs=[], overwrite=True):
        pass
    with pytest.raises(InputError, match="exists already"):
        write(path)


@pytest.mark.parametrize("output", ["labels/a.mhd", "labels/a.zraw", "dataset.json", "names.csv", "link"])
def test_no_input_is_written_over_even_with_overwrite(tmp_path, output):
    io.write_labels(tmp_path / "labels/a.mhd", np.ones((2, 2, 2), int), Grid.from_spacing((2, 2, 2)))
    (tmp_path / "dataset.json").write_text("{}")
    (tmp_path / "names.csv").write_text("1,artery")
    (tmp_path / "link").hardlink_to(tmp_path / "names.csv")
    inputs = [tmp_path / "labels", io.Reading(names=tmp_path / "names.csv").names_file]
    with pytest.raises(InputError, match="over the input"):
        write(tmp_path / output, inputs=inputs, overwrite=True)


def test_two_outputs_cannot_share_a_file(tmp_path):
    outputs = [tmp_path / "a.swc", tmp_path / "b" / ".." / "a.swc"]
    with pytest.raises(InputError, match="both be written"), io.claiming(outputs, job="skeleton", inputs=[]):
        pass


def test_distinct_names_get_distinct_files_in_any_order():
    names = ["a:b", "a_b", "A_B", "a?b", "a_b~2", "con", "_con"]
    chosen = io.file_names(names)
    assert len({name.casefold() for name in chosen.values()}) == len(names)
    assert chosen == io.file_names(reversed(names))


def test_a_file_that_joins_a_result_later_goes_with_it(tmp_path):
    labels, extra = tmp_path / "labels", tmp_path / "extra"
    with io.claiming([labels, extra], job="measure", inputs=[]) as claim:
        with claim.writing(origin={"model": "a"}):
            io.write_text(labels, "old")
        assert not claim.is_whole(claim.result(labels), [labels, extra])
        with claim.writing(adding_to=labels):
            io.write_text(extra, "old")
        assert claim.is_whole(claim.result(labels), [labels, extra])
        assert claim.result(extra).origin == {"model": "a"}
    write_all({labels: "new"}, sweep=True)
    assert contents(tmp_path) == {"labels": "new"}
