"""Who may talk to the server: a browser on this machine, or at the end of a tunnel, that knows the key."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A tunnel may end at any port.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    """Passes on the requests whose path starts with `key`, and answers all others with 403.

    `ticket` is a path that leads to the key once. The browser is started with it, since every user of a machine
    can read a program's arguments.
    """

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key
        self.ticket: str | None = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._answer(scope) or self._app)(scope, receive, send_guarded)

    def _answer(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        given = scope["path"].removeprefix("/").partition("/")[0].encode()
        host = headers.get("host", "")
        if _LOOPBACK.fullmatch(host) and headers.get("origin") in (None, f"http://{host}"):
            if secrets.compare_digest(given, self._key.encode()):
                return None
            if self.ticket and secrets.compare_digest(given, self.ticket.encode()):
                self.ticket = None
                return RedirectResponse(f"/{self._key}/")
        return PlainTextResponse("Open the address that `tubule review` printed.", 403)
