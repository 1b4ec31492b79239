"""From `tubule run` to its page, with a network whose faults are known."""

import json

import numpy as np
import pytest
from mirrored_tubes import BRIEF, tubule

from tubule import Atlas, Volume, read_labels
from tubule.colours import DIFFERENCES
from tubule.foreground import Foreground
from tubule.jobs.anatomy import write_anatomy
from tubule.jobs.predict.predictor import Predictor
from tubule.probabilities import Probabilities, Segmentation

UPPER_TRUNK, FRONT, BACK = 3, 6, 7
GAP = np.s_[:, :, 70:73]


def faulty_network(data):
    """It is faint across the upper trunk, and cannot tell the front branch from the back one."""

    def segment(_, scan, *, source, **options):
        truth = read_labels(data / "labelsTr" / source.name.replace("_0000", ""))
        channels = (truth.array == np.arange(8)[:, None, None, None]).astype(np.float32)
        faint = np.zeros(truth.array.shape, bool)
        faint[GAP] = truth.array[GAP] == UPPER_TRUNK
        channels[0][faint], channels[UPPER_TRUNK][faint] = 0.6, 0.4
        channels[FRONT][truth.array == FRONT], channels[BACK][truth.array == FRONT] = 0.51, 0.49
        labels = Volume(Foreground.from_array(channels.argmax(axis=0)), truth.grid, truth.names)
        return Segmentation(labels, Probabilities.from_channels(channels))

    return segment


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data, out = folder / "data", folder / "out"
    write_anatomy(data, seeds=range(6))

    def learn_from_truths(examples):
        """Two steps of training give an atlas nothing to learn from, and no validation keeps a step."""
        truths = [examples.read(case, predict=False).truth for case in examples.split["train"]]
        Atlas.learn(truths).save(examples.fold.atlas)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tubule.jobs.train.learn_fold_atlas", learn_from_truths)
        patch.setattr(Predictor, "segment", faulty_network(data))
        tubule("run", data, "-o", out, *BRIEF, "--threads", 1)
    return out


def listed(out, report, key):
    case = report.get("[name=case]", "value")
    return json.loads((out / "predictions" / f"{case}.changes.json").read_text())[key]


def test_a_closed_gap_is_listed_and_drawn_as_added(open_report, out):
    report = open_report(out / "report.html")
    report.choose("list", "changes")
    report.choose("show", "prediction changes")
    gaps = [one for one in listed(out, report, "changes") if one["kind"] == "break"]
    assert [(one["label"], one["voxel"][2]) for one in gaps] == [(UPPER_TRUNK, 71)]
    assert report.texts("[data-kind=changed_break] output") == ["1"]
    report.click(".findings button", "Closed gap: upper trunk")
    assert np.hypot(*report.where("changes", DIFFERENCES[2]).T).min() < 0.1

    report.choose("method", "Network alone")
    assert "Break: upper trunk" in " ".join(report.texts(".findings button"))


def test_each_doubt_is_listed_in_its_order_and_leads_to_its_vessel(open_report, out):
    report = open_report(out / "report.html")
    report.choose("list", "doubts")
    names = {int(value): name for value, name in listed(out, report, "names").items()}
    doubted = [names[one["label"]] for one in listed(out, report, "doubts")]
    assert doubted
    assert [text.split(",")[0] for text in report.texts(".findings button")] == [
        f"Doubt: {name}" for name in doubted
    ]
    report.click(".findings button")
    assert report.point("prediction").startswith(f"Doubt: {doubted[0]}")
