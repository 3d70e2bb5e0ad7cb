"""The HTTP side of the page. Rows are asked for by number, so no request names a file."""

import base64
import hashlib
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Annotated, Any

import uvicorn
from fastapi import Body, FastAPI, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from .background import Busy
from .mark_editor import Edit
from .session import AnnotationSession
from .worker import Length

MOST_REQUEST_BYTES = 2**21
_HOSTS = "127.0.0.1", "localhost"
_SCRIPTS = "marks.js", "views.js", "main.js"


def application(session: AnnotationSession, token: str) -> FastAPI:
    app, editor = FastAPI(openapi_url=None), session.editor
    html, policy = _page()
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
    Row = Annotated[int, Path(ge=0, lt=len(editor.rows))]

    @app.middleware("http")
    async def guard(request: Request, respond: Any) -> Response:
        response = _refusal(request, token) or await respond(request)
        response.headers.update(headers | {"X-Content-Type-Options": "nosniff"})
        return response

    for kind, status in ((ValueError, 400), (Busy, 409), (OSError, 507)):
        app.add_exception_handler(kind, lambda request, error, status=status: _error(status, str(error)))

    app.get("/")(lambda: HTMLResponse(html))
    app.get("/api/state")(session.state)
    app.post("/api/stop")(session.stop)
    app.post("/api/roll-back")(session.roll_back)

    @app.post("/api/revise")
    def revise(epochs: Annotated[int, Body(embed=True, ge=1, le=10_000)]) -> None:
        session.revise(epochs)

    @app.post("/api/select")
    def select(strategy: Annotated[str, Body()], n: Annotated[int, Body(ge=1, le=100)] = 10) -> list[int]:
        return session.select(strategy, n)

    @app.get("/api/rows/{row}")
    def content(row: Row) -> dict[str, Any]:
        return editor.content(row)

    @app.get("/api/rows/{row}/explanation")
    def explanation(row: Row, explainer: str, model: Annotated[int | None, Query(ge=0)] = None) -> dict[str, Any]:
        return session.explain(row, explainer, model)

    @app.get("/api/rows/{row}/spread")
    def spread(row: Row) -> dict[str, Any]:
        return session.suggest(row)

    @app.get("/api/rows/{row}/marks")
    def marks(row: Row) -> dict[str, Any]:
        return editor.marks(row)

    @app.post("/api/rows/{row}/marks")
    def edit(row: Row, edits: list[Edit]) -> dict[str, Any]:
        editor.edit(row, edits)
        return editor.marks(row)

    return app


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOSTS[0], port))
    except OSError as error:
        raise ValueError(f"The port {port} cannot be used: {error.strerror}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(session: AnnotationSession, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Run until Ctrl-C. `announce` is told the page's address."""
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(application(session, token), log_level="warning", ws="none", timeout_graceful_shutdown=2)
    session.begin()
    announce(f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/?token={token}")
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
    session.stop()
    with suppress(TimeoutError):  # torch aborts if the process ends in mid-step
        session.worker.submit(lambda: None, Length.TRAINING).result(30)


def _refusal(request: Request, token: str) -> Response | None:
    """Another site can reach loopback through its own host name, and another user of this machine directly."""
    if request.headers.get("host", "").partition(":")[0] not in _HOSTS:
        return _error(400, "This server answers only as 127.0.0.1 or localhost.")
    sent = request.query_params.get("token") if request.url.path == "/" else request.headers.get("x-token")
    if not secrets.compare_digest((sent or "").encode(), token.encode()):
        return _error(403, "Open the address that xilskorch annotate printed. It changes with each start.")
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MOST_REQUEST_BYTES:
        return _error(413, f"A request must state its length, of at most {MOST_REQUEST_BYTES:,} bytes.")
    return None


def _error(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def _page() -> tuple[str, str]:
    """The page with its style and script in it, and a policy that lets nothing else run or load."""

    def read(name: str) -> str:
        return (files(__package__) / "page" / name).read_text("utf-8")

    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read("style.css"), "\n".join(map(read, _SCRIPTS))
    html = read("index.html").replace("<style></style>", f"<style>{style}</style>")
    allowed = f"script-src {source(script)}; style-src {source(style)}; img-src data:; connect-src 'self'"
    policy = f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    return html.replace('<script type="module"></script>', f'<script type="module">{script}</script>'), policy
