import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from click.testing import CliRunner
from reviews import serving
from starlette.responses import PlainTextResponse

from tubule import Grid, Image, InputError, io
from tubule.cli import main
from tubule.geometry import Reorientation
from tubule.jobs.review.gate import Gate
from tubule.jobs.review.scans import Scan, planes_of


@pytest.fixture(scope="module")
def server(cohorts, tmp_path_factory):
    with serving(
        cohorts[3] / "wrong", "-o", tmp_path_factory.mktemp("out"), "--images", cohorts[3] / "scans"
    ) as one:
        yield one


@pytest.mark.parametrize("path", ["/", "/queue", "/cases/0", "/review.js", "/favicon.ico", "/%C3%A9/"])
def test_a_request_without_the_key_is_refused(server, path):
    assert server.ask(path)[0] == 403
    assert server.ask(urlsplit(server.address).path[:-2] + path)[0] == 403


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "example.org"}, 403),
        ({"Host": "localhost.example.org"}, 403),
        ({"Origin": "http://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9001"}, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
    ],
)
def test_other_hosts_and_origins_are_refused_but_not_a_tunnel(server, headers, status):
    assert server.ask("queue", headers=headers)[0] == status


@pytest.mark.parametrize(
    "path", ["cases/3", "cases/-1", "cases/a.nii.gz", "../dataset.json", "%2e%2e/review/classes.json"]
)
def test_nothing_but_the_cases_is_served(server, path):
    assert server.ask(path)[0] == 404


@pytest.mark.parametrize(
    "posted",
    [
        [],
        {"action": "paint"},
        {"action": "remove"},
        {"action": "remove", "selection": {"mode": "branch"}},
        {"action": "remove", "selection": {"mode": "branch", "point": [1e9, "x"]}},
        {"action": "remove", "selection": {"mode": "change", "change": 0}},
        {"action": "rename", "selection": {"mode": "branch", "point": [40, 8, 20]}, "class": 99},
        {"action": "confirm", "revision": None},
    ],
)
def test_a_request_that_makes_no_sense_changes_nothing(server, posted):
    before = server.ask("cases/0")[1]["state"]
    posted = {"revision": before["revision"]} | posted if isinstance(posted, dict) else posted
    status, answer = server.ask("cases/0/edit", posted)
    assert status in (400, 409) and answer["error"]
    assert server.ask("cases/0")[1]["state"] == before


def test_it_listens_on_loopback_alone(server):
    psutil = pytest.importorskip("psutil")
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN] == ["127.0.0.1"]


def test_the_browser_s_ticket_leads_to_the_key_once():
    gate, answers = Gate(PlainTextResponse("page"), "key"), []
    scope = {"type": "http", "path": f"/{gate.ticket}", "headers": [(b"host", b"127.0.0.1:1")]}

    async def send(message):
        if "status" in message:
            answers.append((message["status"], dict(message["headers"]).get(b"location")))

    for _ in range(2):
        # Playwright may have a loop running in this thread.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, gate(scope, None, send)).result()
    assert answers == [(307, b"/key/"), (403, None)]


def test_a_port_in_use_is_named(cohorts, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(
            main, ["review", str(cohorts[2] / "masks"), "-o", str(tmp_path), "--port", port]
        )
    assert result.exit_code == 1 and f"port {port} cannot be used" in result.output


@pytest.mark.parametrize("turn", [Reorientation((0, 1, 2)), Reorientation((2, 0, 1), (1,))])
@pytest.mark.parametrize("corner", [(0, 0, 0), (2, 1, 3)])
def test_a_scan_is_cut_on_the_labels_grid_however_it_is_stored_and_they_are_cropped(tmp_path, turn, corner):
    values = np.random.default_rng(0).normal(size=(7, 8, 9)).astype(np.float32)
    grid = Grid(values.shape, np.diag([0.5, 1, 2, 1]))
    io.write_image(tmp_path / "scan.nii.gz", turn.apply(Image(values[None], grid)))
    crop, affine = values[tuple(slice(start, None) for start in corner)], grid.affine.copy()
    affine[:3, 3] = grid.to_world(corner)
    scan = Scan([tmp_path / "scan.nii.gz"], Grid(crop.shape, affine), None)
    for axis in range(3):
        assert scan.plane(axis, 2) == crop.take(2, axis).tobytes()


def test_a_scan_of_another_place_or_size_is_not_shown(cohorts):
    grid = io.read_grid(cohorts[3] / "scans" / "a.nii.gz")
    with pytest.raises(InputError, match="elsewhere"):
        Scan(
            [cohorts[3] / "scans" / "a.nii.gz"],
            replace(grid, affine=grid.affine + 500 * np.eye(4, k=3)),
            None,
        )
    with pytest.raises(InputError, match="not shown"):
        Scan([cohorts[2] / "scans" / "a.png"], Grid.from_spacing((30, 30)), None)


@pytest.mark.parametrize(
    "turn", [Reorientation((0, 1, 2)), Reorientation((2, 0, 1), (1,)), Reorientation((1, 0, 2), (0, 2))]
)
def test_slices_are_shown_as_radiologists_read_them(turn):
    grid = turn.apply(Grid((7, 8, 9), np.diag([0.5, 1, 2, 1])))
    shown = {}
    for plane in planes_of(grid):
        steps = np.delete(grid.affine[:3, :3], plane["axis"], axis=1)
        shown[plane["title"]] = (steps @ np.linalg.inv(np.array(plane["matrix"])[:2, 1:])).T.round().tolist()
    left, back, front, up = [-1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, 1]
    assert shown == {"Axial": [left, front], "Coronal": [left, up], "Sagittal": [back, up]}
