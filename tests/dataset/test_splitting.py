import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from file_makers import save_dataset

from tubule import InputError
from tubule.dataset import Case, Dataset, check_dataset, open_dataset, related_cases, split_cases
from tubule.dataset.group_table import read_groups
from tubule.dataset.split_table import read_split
from tubule.io import write_json

NAMES = ["001", "002", "003", "Zoë 1", "b", "c"]


def dataset_of(names, fixed_test=()):
    names = [f"case{index}" for index in range(names)] if isinstance(names, int) else names
    return Dataset(Path("data"), (), {name: Case(name, (), Path(name)) for name in names}, fixed_test)


def parts_of(split):
    return split.train, split.validation, split.test


@pytest.mark.parametrize(
    ("count", "shares", "sizes"),
    [
        (20, None, (12, 2, 6)),
        (3, None, (1, 1, 1)),
        (10, "70/10/20", (7, 1, 2)),
        (10, "0.8,0.2", (8, 2, 0)),
        (3, (1, 1, 98), (1, 1, 1)),
    ],
)
def test_shares(count, shares, sizes):
    assert tuple(map(len, parts_of(split_cases(dataset_of(count), split=shares)))) == sizes


def test_the_seed_alone_decides():
    names = [f"case{index}" for index in range(20)]
    first, reordered, other = (
        set(split_cases(dataset_of(order), seed=seed).test)
        for order, seed in [(names, 1), (names[::-1], 1), (names, 2)]
    )
    assert first == reordered != other


@pytest.mark.parametrize("seed", range(30))
def test_groups_stay_together_and_no_part_is_empty(tmp_path, seed):
    rng = np.random.default_rng(seed)
    group_of = {f"case{index}": group for index, group in enumerate([0, 1, 2, *rng.integers(0, 6, seed)])}
    write_json(tmp_path / "groups.json", group_of)
    parts = parts_of(split_cases(dataset_of(list(group_of)), groups=tmp_path / "groups.json", seed=seed))
    assert all(parts) and sorted(name for part in parts for name in part) == sorted(group_of)
    assert sum(len({group_of[name] for name in part}) for part in parts) == len(set(group_of.values()))


def test_a_fixed_test_set_leaves_the_rest_to_training_and_validation(tmp_path):
    dataset = dataset_of(16, fixed_test=("case14", "case15"))
    split = split_cases(dataset)
    assert (len(split.train), len(split.validation), split.test) == (12, 2, dataset.fixed_test)
    (tmp_path / "groups.csv").write_text("case0,a\ncase15,a\n")
    with pytest.raises(InputError, match=r"case0 .*case15 \(test\).*leak"):
        split_cases(dataset, groups=tmp_path / "groups.csv")


def test_identical_images_stay_together(tmp_path):
    save_dataset(tmp_path, 6)
    shutil.copy(tmp_path / "images/case0.nii.gz", tmp_path / "images/case5.nii.gz")
    survey = check_dataset(open_dataset(tmp_path))
    for seed in range(20):
        assert all(
            ("case0" in part) == ("case5" in part) for part in parts_of(split_cases(survey, seed=seed))
        )
    write_json(tmp_path / "split.json", {"train": ["case0", "case1"], "val": ["case2"], "test": ["case5"]})
    with pytest.raises(InputError, match="duplicate images"):
        split_cases(survey, split=tmp_path / "split.json")


def test_a_written_split_reads_back(tmp_path):
    split = split_cases(dataset_of(10), seed=4)
    write_json(tmp_path / "split.json", split.to_json())
    assert parts_of(split_cases(dataset_of(10), split=str(tmp_path / "split.json"))) == parts_of(split)
    write_json(tmp_path / "split.json", split.to_json() | {"format_version": 2})
    with pytest.raises(InputError, match="newer release"):
        split_cases(dataset_of(10), split=tmp_path / "split.json")


def test_a_split_file_may_leave_parts_out(tmp_path):
    write_json(tmp_path / "splits_final.json", [{"train": ["case0", "case1"], "val": ["case2"]}, {}])
    split = split_cases(dataset_of(4), split=tmp_path / "splits_final.json")
    assert parts_of(split) == (("case0", "case1"), ("case2",), ("case3",))
    (tmp_path / "test.csv").write_text("case7,test\n")
    split = split_cases(dataset_of(8), split=tmp_path / "test.csv")
    assert (len(split.train), len(split.validation), split.test) == (6, 1, ("case7",))


@pytest.mark.parametrize(
    ("count", "split", "message"),
    [
        (2, None, "too few cases: 2"),
        *((9, text, "neither a file") for text in ("6:0:3", "1:2:3:4", "gone.csv", "nan:1:1")),
    ],
)
def test_impossible_splits_are_refused(count, split, message):
    with pytest.raises(InputError, match=message):
        split_cases(dataset_of(count), split=split)


GROUP_FILES = {
    "plain.csv": "001,x\n002,x\nZoë 1,y\nb,y\n",
    "turned.txt": "x 001\nx 002\ny Zoë_1\ny b\n",
    "excel.csv": "Our patients;;\n;;\nPatient;Age;Case\nX;50;1\nx ;50;2\ny;50;Zoë 1\ny;7;b\n;;\n",
    "numbers.csv": "case,group\n1,1\n2,01\nZoë 1,2\nb,2\n",
    "wide.csv": "patient,scan1,scan2,scan3\nx,001,002,\ny,Zoë 1,,b\n",
    "typed.csv": "001,P1\n002,p-01.\nzoë_1,7\nb,7.0\n",
    "pandas.csv": ",patient_id,image\n0,x,001\n1,x,002\n2,y,Zoë 1\n3,y,b\n",
    "files.tsv": "file\tsite\nC:\\data\\001.nii.gz\t7\n002_0000.nii.gz\t7\nZoë 1.mha\t8\nB\t8\n",
    "lists.json": json.dumps([["001", "002"], ["Zoë 1", "b"]]),
    "named.json": json.dumps({"x": ["001", "002"], "y": ["Zoë 1", "b"]}),
}
SPLIT_FILES = {
    "plain.csv": "001,train\n002,train\nZoë 1,val\nb,test\n",
    "excel.csv": "Split;Case\nTraining;1\nTraining;2\nValidation;Zoë 1\nTEST;b\n",
    "columns.csv": "train,validation,test\n001,Zoë 1,b\n002,,\n",
    "cases.json": json.dumps({"001": "train", "002": "train", "Zoë 1": "val", "b": "test"}),
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_group_and_split_files_as_people_save_them(tmp_path, encoding):
    for name, text in GROUP_FILES.items():
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        assert read_groups(tmp_path / name, NAMES) == [["001", "002"], ["Zoë 1", "b"]], name
    for name, text in SPLIT_FILES.items():
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        assert read_split(tmp_path / name, NAMES) == {
            "001": "train",
            "002": "train",
            "Zoë 1": "validation",
            "b": "test",
        }, name


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_groups, "b,x\ntypo,x\n", "line 2 names 'typo'"),
        (read_groups, "typo,x\nb,x\n", "line 1 names 'typo'"),
        (read_groups, "b,x,50\nc,y,50\n", "no title says which column holds the cases"),
        (read_groups, "001,002\nZoë 1,b\n", "column 2 names cases too"),
        (read_groups, "baseline,followup\nb,c\n001,002\n", "line 1 names 'baseline'"),
        (read_groups, "scan1,scan2\n001,002\n", "line 1 names 'scan1'"),
        (read_groups, "case,baseline\nb,001\nc,001\n", "names cases too"),
        (read_groups, "b,cc\n001,002\n", "column 2 names cases too"),
        (read_groups, "b,cc\n001,0O2\n", "keeps no two cases together"),
        (read_groups, "case,group\nb,x\nc,\n", "'c' has no group"),
        (read_groups, "case,group\ntypo,x\nc,x\n", "line 2 names 'typo'"),
        (read_groups, "1,1\n2,1\n3,2\n", "column 2 names cases too"),
        (read_groups, "case,patient,group\nb,x,ill\nc,x,well\n", "could each hold the groups"),
        (read_groups, "case,group,followup\nb,x,c\n", "names cases too"),
        (read_groups, "case,group\nb,x\n001,y,c\n", "names cases too"),
        (
            read_split,
            "case,fold0,fold1\nb,train,test\nc,test,train\n",
            "no title says which column holds the parts",
        ),
        (read_split, "train,test\nb,c,001\n", "puts '001' in ''"),
        (read_split, "case,split\nb,train\nc,\n", "puts 'c' in ''"),
        (read_groups, "", "names no case"),
        (read_split, "b,train\nb,test\n", "both train and test"),
        (read_split, "typo,test\nb,train\n", "line 1 names 'typo'"),
        (read_split, "b,train\nc,holdout\n", "'holdout'"),
    ],
)
def test_unclear_files_are_refused(tmp_path, read, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        read(tmp_path / "a.csv", NAMES)


@pytest.mark.parametrize(("option", "files"), [("groups", GROUP_FILES), ("split", SPLIT_FILES)])
def test_fuzzed_files_give_a_split_or_an_input_error(tmp_path, option, files):
    rng = np.random.default_rng(0)
    for name, whole in list(files.items()) * int(os.environ.get("TUBULE_FUZZ_ROUNDS", 30)):
        text = list(whole)
        for at in rng.integers(0, len(text), 2):
            text[at] = rng.choice(["", *'",;\t\n 0/[{}:#é\0'])
        (tmp_path / name).write_text("".join(text), "utf-8")
        try:
            parts = parts_of(split_cases(dataset_of(NAMES), **{option: tmp_path / name}))
        except InputError as error:
            assert "damaged" not in str(error)
            continue
        assert parts[0] and parts[1] and len(set().union(*parts)) == sum(map(len, parts))


def test_the_groups_are_counted_and_all_that_is_not_used_is_named(tmp_path, caplog):
    caplog.set_level("INFO", "tubule")
    (tmp_path / "a.csv").write_text(GROUP_FILES["excel.csv"], "utf-8")
    split_cases(dataset_of(NAMES), groups=tmp_path / "a.csv")
    for words in ("2 groups of 2 cases", "line 1 ('Our patients'), column 2 ('age')", "does not list 003, c"):
        assert words in caplog.text


@pytest.mark.parametrize("form", ["{a},{b}", "{a},{group}\n{b},{group}", "{group},{a},{b}"])
@pytest.mark.parametrize("titles", ["", "case,group\n", "patient,scan1,scan2\n", "first,second\n", "Study\n"])
def test_no_mistyped_or_blank_case_parts_a_pair_without_a_word(tmp_path, caplog, titles, form):
    pairs = [("anna", "bert"), ("carl", "dora"), ("emil", "finn")]
    whole = titles + "\n".join(form.format(a=a, b=b, group=f"P{n}") for n, (a, b) in enumerate(pairs))
    names = [name for pair in pairs for name in pair]
    for text in [whole, *(whole.replace(name, other) for name in names for other in (name[1:], ""))]:
        (tmp_path / "a.csv").write_text(text)
        caplog.clear()
        try:
            units = related_cases(dataset_of(names), tmp_path / "a.csv")
        except InputError as error:
            assert "accepted forms" in str(error)
            continue
        for pair in pairs:
            assert pair in units or any(name in caplog.text and name not in text for name in pair), text
