import pytest
from browsers import started_chromium, started_firefox
from review_cases import write_cohort
from reviews import ChromiumReviewer, FirefoxReviewer

from tubule import Atlas, io

SCREEN = {"width": 1280, "height": 680}


@pytest.fixture(scope="session")
def cohorts(tmp_path_factory):
    """Folders of three cases, by their number of axes. Tests must not change them."""
    return {ndim: write_cohort(tmp_path_factory.mktemp(f"cases{ndim}d"), ndim) for ndim in (2, 3)}


@pytest.fixture(scope="session")
def atlas(cohorts, tmp_path_factory):
    """One of the 3D cases."""
    path = tmp_path_factory.mktemp("atlas") / "atlas.npz"
    Atlas.learn(map(io.read_labels, sorted((cohorts[3] / "truth").glob("*.nii.gz")))).save(path)
    return path


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def started(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with started_chromium() if request.param == "chromium" else started_firefox(folder) as browser:
        yield request.param, browser


@pytest.fixture
def visit(started):
    """Opens a server's page in a new tab. In Chromium, an error or a request to anyone else fails the test."""
    name, browser = started
    if name == "firefox":
        first = browser.current_window_handle
        browser.set_window_rect(width=SCREEN["width"], height=SCREEN["height"] + 100)
        yield lambda server: FirefoxReviewer(browser).visit(server)
        for tab in set(browser.window_handles) - {first}:
            browser.switch_to_window(tab)
            browser.close()
        browser.switch_to_window(first)
        return
    context, complaints = browser.new_context(viewport=SCREEN), []

    def opened(server):
        page = context.new_page()
        page.on(
            "request",
            lambda sent: sent.url.startswith((server.address, "data:")) or complaints.append(sent.url),
        )
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda said: "Failed to load" in said.text or complaints.append(said.text))
        return ChromiumReviewer(page).visit(server)

    yield opened
    context.close()
    assert not complaints
