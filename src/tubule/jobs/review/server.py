"""The page and a session's calls, over HTTP. No request names a file."""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from tubule import io
from tubule.errors import InputError
from tubule.jobs.review.session import NotSavedError, Session, StaleError

_VIEWER = ("runs", "camera", "mesh", "solid", "flat", "marks", "steering", "view")
_SCRIPTS = ("link", "case", "views", "slices", "queue", "naming", "card", "places", "keys", "review")


def application(session: Session, key: str) -> Starlette:
    """Return the routes, all below the key."""
    own, viewer = files("tubule.jobs.review") / "static", files("tubule.report") / "scripts"
    scripts = [viewer / f"{name}.js" for name in _VIEWER] + [own / f"{name}.js" for name in _SCRIPTS]

    def fixed(path: str, content: bytes, kind: str) -> Route:
        return Route(path, lambda _: Response(content, media_type=kind))

    def call(path: str, function: Callable[..., Any], method: str = "GET") -> Route:
        """The function takes the path's numbers in order, and then what was posted, if anything."""

        async def endpoint(request: Request) -> Response:
            if request.path_params.get("case", 0) >= len(session.names):
                return _json({"error": "there is no such case."}, 404)
            return await run_in_threadpool(
                _answer, function, request.path_params.values(), await request.body()
            )

        return Route(path, endpoint, methods=[method])

    routes = [
        fixed("/", (own / "index.html").read_bytes(), "text/html"),
        fixed("/review.css", (own / "review.css").read_bytes(), "text/css"),
        fixed("/review.js", b"\n".join(script.read_bytes() for script in scripts), "text/javascript"),
        call("/queue", session.overview),
        call("/learn", session.queue.start_learning, "POST"),
        call("/learn", session.queue.stop_learning, "DELETE"),
        call("/cases/{case:int}", session.case),
        call("/cases/{case:int}/place", session.mark_place, "POST"),
        call("/cases/{case:int}/select", session.select, "POST"),
        call("/cases/{case:int}/edit", session.edit, "POST"),
        call("/cases/{case:int}/vessel", session.vessel, "POST"),
        call("/cases/{case:int}/scan", session.scan),
        call("/cases/{case:int}/scan/{axis:int}/{at:int}", session.plane),
    ]
    return Starlette(routes=[Mount(f"/{key}", routes=routes)])


def _answer(function: Callable[..., Any], numbers: Any, body: bytes) -> Response:
    try:
        posted = [_Posted.parse(body)] if body else []
        result = function(*numbers, *posted)
    except StaleError:
        return _json({"error": "the case has changed meanwhile."}, 409)
    except NotSavedError as error:
        return _json({"error": str(error)}, 507)
    except (InputError, OSError, MemoryError) as error:
        return _json({"error": str(error) or "there is not enough memory."}, 400)
    return (
        Response(result, media_type="application/octet-stream")
        if isinstance(result, bytes)
        else _json(result)
    )


class _Posted(dict[str, Any]):
    """A JSON object, in which a missing key is the sender's mistake."""

    @classmethod
    def parse(cls, body: bytes) -> "_Posted":
        with io.blaming("the request"):
            return cls(json.loads(body, object_hook=cls))

    def __missing__(self, key: str) -> Any:
        raise InputError(f"the request lacks '{key}'.")


def _json(content: Any, status: int = 200) -> Response:
    return Response(
        json.dumps(content, separators=(",", ":"), allow_nan=False), status, media_type="application/json"
    )
