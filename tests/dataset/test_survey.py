import json
import pickle
import shutil

import nrrd
import numpy as np
import pytest
from file_makers import affine_of, restored, save, save_dataset, some_labels

from tubule import InputError
from tubule.dataset import Classes, check_dataset, open_dataset
from tubule.io import read_image, to_lps
from tubule.sides import side_pairs


def survey_of(root, **options):
    return check_dataset(open_dataset(root, **options))


def found(root, **options):
    return [(problem.kind, problem.severity) for problem in survey_of(root, **options).problems]


def declare(root, labels, **fields):
    (root / "dataset.json").write_text(json.dumps({"labels": {"background": 0} | labels, **fields}))


@pytest.mark.parametrize(
    ("image", "label"), [(".nii.gz", ".nrrd"), (".tif", ".png"), (".mha", ".NII"), (".tif", ".npy")]
)
@pytest.mark.parametrize("suffix", ["", "Tr"])
def test_files_pair_by_name_whatever_their_endings(tmp_path, image, label, suffix):
    save_dataset(tmp_path, image=image, label=label, suffix=suffix, names=["a 1.0", "é", "c_0001"])
    for stray in (f"images{suffix}/.DS_Store", f"labels{suffix}/._é.nii.gz", f"labels{suffix}/notes.txt"):
        (tmp_path / stray).write_text("x")
    save(tmp_path / "predictions" / "x.nii", some_labels())
    save(tmp_path / f"labels{suffix}" / "old" / "x.nii", some_labels())
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    survey = survey_of(tmp_path)
    assert list(survey.cases) == ["a 1.0", "c_0001", "é"] and not survey.problems
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    image, labels = pickle.loads(pickle.dumps(survey.dataset)).read("é")
    assert image.array.shape == (1, *labels.array.shape)


def test_nnunet_channels_names_ignore_label_and_test_set(tmp_path):
    save_dataset(tmp_path, 2, values=(4, 300 % 256, 50), suffix="Tr")
    save_dataset(tmp_path, 1, values=(4,), suffix="Ts")
    for path in list(tmp_path.glob("images*/*")):
        save(path.with_name(path.name.replace("_0000", "_0001")), *restored(some_labels(), affine_of(), 9))
    declare(tmp_path, {"artery": 4, "vein": 44, "ignore": 50}, channel_names={"1": "T2", "0": "T1"})
    survey = survey_of(tmp_path)
    assert not survey.problems and survey.channels == 2 and survey.dataset.channel_names == ("T1", "T2")
    assert survey.dataset.fixed_test == ("case0_test",)
    image, labels = survey.dataset.read("case1")
    np.testing.assert_array_equal(image.array[1], some_labels())
    classes = Classes.from_json(json.loads(json.dumps(survey.classes().to_json())))
    assert classes.nnunet_labels() == {"background": 0, "artery": 1, "vein": 2, "ignore": 3}
    np.testing.assert_array_equal(
        classes.encode(labels).to_array(), np.searchsorted([0, 4, 44, 50], labels.array)
    )


@pytest.mark.parametrize("declared", [False, True])
def test_binary_masks_of_254_and_255_are_one_class(tmp_path, declared):
    save_dataset(tmp_path, 4, values=(255,))
    save(tmp_path / "labels/case0.nii.gz", some_labels(values=(254,)))
    save(tmp_path / "labels/case1.nii.gz", some_labels(values=(1,)))
    if declared:
        declare(tmp_path, {"vessel": 1})
    survey = survey_of(tmp_path)
    assert not survey.problems and survey.classes() == Classes((255,), {255: "vessel"} if declared else {})
    np.testing.assert_array_equal(survey.dataset.read_labels("case0").array, some_labels(values=(255,)))


def test_cases_with_one_class_each_keep_different_classes(tmp_path):
    save_dataset(tmp_path, 2, values=(1,))
    save(tmp_path / "labels/case0.nii.gz", some_labels(values=(2,)))
    assert survey_of(tmp_path).classes().values == (1, 2)


def test_structures_are_matched_by_name_across_cases(tmp_path):
    save_dataset(tmp_path, 3)
    shutil.rmtree(tmp_path / "labels")
    labels = some_labels(values=(1, 2))
    save(tmp_path / "labels/case0/artery.nii", (labels == 1).astype("u1"))
    save(tmp_path / "labels/case0/vein.nii", (labels == 2).astype("u1"))
    save(tmp_path / "labels/case1/vein.nii", (labels == 2).astype("u1"))
    header = {"space": "RAS", "space directions": affine_of()[:3, :3], "space origin": affine_of()[:3, 3]}
    for index, name in enumerate(["Vein", "artery"]):
        header |= {f"Segment{index}_Name": name, f"Segment{index}_LabelValue": index + 1}
    nrrd.write(str(tmp_path / "labels/case2.seg.nrrd"), np.array([0, 2, 1], "u1")[labels], header)
    survey = survey_of(tmp_path)
    assert survey.classes() == Classes((1, 2), {1: "artery", 2: "vein"})
    for name, expected in {"case0": labels, "case1": labels * (labels == 2), "case2": labels}.items():
        np.testing.assert_array_equal(survey.dataset.read_labels(name).array, expected)


def test_mixed_orientations_give_the_arrays_of_a_uniform_set(tmp_path):
    uniform = survey_of(save_dataset(tmp_path / "uniform", 4))
    shutil.copytree(tmp_path / "uniform", tmp_path / "mixed")
    for number, name in {11: "images/case0", 30: "labels/case0", 47: "labels/case1"}.items():
        path = tmp_path / "mixed" / f"{name}.nii.gz"
        save(path, *restored(read_image(path).array[0], affine_of(), number))
    mixed = survey_of(tmp_path / "mixed")
    assert found(tmp_path / "mixed") == [("orientations", "warning")]
    for name, facts in uniform.cases.items():
        assert (facts.image_digest, facts.labels_digest) == (
            mixed.cases[name].image_digest,
            mixed.cases[name].labels_digest,
        )
        for one, other in zip(uniform.dataset.read(name), mixed.dataset.read(name), strict=True):
            np.testing.assert_array_equal(to_lps(one).array, to_lps(other).array)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "images/case1.nii.gz").unlink(), r"case1\.nii\.gz has no image"),
        (lambda root: (root / "labels/case1.nii.gz").unlink(), r"case1\.nii\.gz has no label map"),
        (lambda root: (root / "images/case1.nii.gz").write_bytes(b""), r"case1\.nii\.gz: the file is empty"),
        (
            lambda root: save(root / "labels/case1.nii.gz", some_labels((5, 6, 8))),
            r"case1\.nii\.gz lie on different grids",
        ),
        (lambda root: save(root / "labels/case1.mha", some_labels()), "are both the case 'case1'"),
        (
            lambda root: save(root / "images/case1.nii.gz", np.full((5, 6, 7), np.inf)),
            r"case1\.nii\.gz has 210 non-finite",
        ),
        (
            lambda root: [save(path, some_labels(values=())) for path in root.glob("labels/*")],
            "no foreground in .*case0",
        ),
        (
            lambda root: declare(root, {"a": 1}),
            r"(?s)3 problems.*case0\.nii\.gz has labels that are not declared: 2",
        ),
        (lambda root: (root / "dataset.json").write_text("{"), r"dataset\.json: it is not valid JSON"),
        (
            lambda root: save_dataset(root, 1, image=".tif", label=".tif", names=["bare"]),
            r"No spacing .*bare\.tif",
        ),
        (lambda root: save_dataset(root, 1, image=".png", label=".png", names=["flat"]), r"flat\.png is 2D"),
        (
            lambda root: [
                save(root / part / "big.nii", some_labels(), affine_of(spacing=500))
                for part in ("images", "labels")
            ],
            r"big\.nii has voxels of 500 mm",
        ),
    ],
)
def test_bad_input_stops_with_one_message_that_names_file_and_cause(tmp_path, damage, message):
    damage(save_dataset(tmp_path, 3))
    with pytest.raises(InputError, match=message):
        survey_of(tmp_path).require_usable()


def test_resampling_is_explicit(tmp_path):
    save_dataset(tmp_path, 3)
    save(tmp_path / "labels/case1.nii.gz", some_labels()[:, :, 2:], affine_of(origin=(10, -20, 34)))
    assert found(tmp_path) == []  # Merely cropped.
    save(tmp_path / "labels/case1.nii.gz", some_labels()[:, :, 2:], affine_of(origin=(10, -20, 33.5)))
    assert found(tmp_path) == [("grids", "error")] and found(tmp_path, resample=True) == []


def test_a_duplicate_in_the_test_set_is_found_in_any_format_and_orientation(tmp_path):
    train, test = save_dataset(tmp_path / "train"), save_dataset(tmp_path / "test", names=["x"], image=".mha")
    copy = read_image(train / "images/case2.nii.gz").array[0].astype("f4")
    save(test / "images/x.mha", *restored(copy, affine_of(), 20))
    assert ("duplicates", "error") in found(train, test=test)


@pytest.mark.parametrize("named", [True, False])
def test_a_case_with_left_and_right_swapped_is_found_whatever_its_storage(tmp_path, named):
    labels = np.zeros((9, 6, 7), "u1")
    labels[7, 2], labels[1, 2], labels[4, 2] = 1, 2, 3  # The first axis runs to the left.
    for index in range(5):
        array = labels[::-1] if index == 3 else labels
        save(tmp_path / "labels" / f"case{index}.nii", *restored(array, affine_of(), 9 * index))
    survey = survey_of(tmp_path, labels_only=True, names={1: "L-ICA", 2: "R-ICA", 3: "BA"} if named else None)
    (problem,) = [problem for problem in survey.problems if problem.kind == "sides"]
    assert "case3.nii: left and right look swapped" in problem.message


def test_sides_are_whole_words():
    names = ["Left lung", "Right lung", "hippo-L", "hippo-R", "liver", "river", "LeftM1", "RightM1", "L-M2"]
    assert side_pairs(dict(enumerate(names, 1))) == [(1, 2), (3, 4), (7, 8)]


def test_regions_are_refused_for_training(tmp_path):
    declare(save_dataset(tmp_path, values=(1, 2, 3)), {"a": [1, 3], "b": [2, 3]})
    assert found(tmp_path) == []
    with pytest.raises(InputError, match=r"regions \(a, b\)"):
        open_dataset(tmp_path).require_plain_classes()


def test_real_sets_have_no_false_alarms(real_data):
    assert found(real_data / "topbrain", labels_only=True) == []
    survey = survey_of(real_data / "twophoton", spacing=(0.005, 0.001, 0.001))
    assert not survey.problems and survey.classes().values == (255,)


def test_a_test_set_that_numbers_the_classes_otherwise_is_refused(tmp_path):
    train, test = save_dataset(tmp_path / "train"), save_dataset(tmp_path / "test", names=["x"])
    for folder in (train, test):
        (folder / "dataset.json").write_text('{"labels": {"artery": 1, "vein": 2}}')
    assert found(train, test=test) == []
    (test / "dataset.json").write_text('{"labels": {"vein": 1, "artery": 2}}')
    assert found(train, test=test) == [("names", "error")]


def test_a_reviewed_folder_is_a_data_set_of_its_confirmed_cases(tmp_path):
    checked = (save_dataset(tmp_path / "study", 4) / "labels").rename(tmp_path / "checked")
    (checked / "case3.nii.gz").unlink()
    (checked / "dataset.json").write_text(
        '{"labels": {"a": 1, "b": 2}, "reviewed_images": "../study/images"}'
    )
    dataset = open_dataset(checked)
    assert (list(dataset.cases), dataset.problems) == (["case0", "case1", "case2"], ())
    assert dataset.cases["case0"].images[0].samefile(tmp_path / "study/images/case0.nii.gz")
    shutil.rmtree(tmp_path / "study")
    with pytest.raises(InputError, match="no longer in"):
        open_dataset(checked)
