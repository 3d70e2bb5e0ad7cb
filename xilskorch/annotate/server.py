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
from fastapi import Body, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from ..interaction.feedback_file import Answer
from .background import Busy
from .browsing import Query
from .desk import NoSuchRow
from .mark_editor import Edit
from .session import AnnotationSession
from .worker import Length

MOST_REQUEST_BYTES = 2**21
_HOSTS = "127.0.0.1", "localhost"
_SCRIPTS = "basics.js", "marks.js", "views.js", "marking.js", "queue.js", "suspects.js", "models.js", "main.js"


def application(session: AnnotationSession, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    html, policy = _page()
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}

    @app.middleware("http")
    async def guard(request: Request, respond: Any) -> Response:
        response = _refusal(request, token, session.generation) or await respond(request)
        response.headers.update(headers | {"X-Content-Type-Options": "nosniff"})
        return response

    for kind, status in ((ValueError, 400), (NoSuchRow, 404), (Busy, 409), (OSError, 507)):
        app.add_exception_handler(kind, lambda request, error, status=status: _error(status, str(error)))

    app.get("/")(lambda: HTMLResponse(html))
    _add_jobs(app, session)
    _add_rows(app, session)
    return app


def _add_jobs(app: FastAPI, session: AnnotationSession) -> None:
    app.get("/api/state")(session.state)
    app.post("/api/stop")(session.stop)
    app.post("/api/train-anew")(session.train_anew)
    app.post("/api/read-again")(session.read_again)
    app.post("/api/score-again")(session.score_again)
    app.post("/api/models/{number}/choose")(session.choose_model)

    @app.post("/api/revise")
    def revise(epochs: Annotated[int, Body(embed=True, ge=1, le=10_000)]) -> None:
        session.revise(epochs)

    @app.get("/api/models/{number}/file")
    def model_file(number: int) -> FileResponse:
        revisions = session.workspace.revisions
        revisions.require(number)
        return FileResponse(revisions.path(number), filename=f"{session.title}-{number}.safetensors")

    @app.get("/api/suspects")
    def suspects() -> list[dict[str, Any]] | None:
        return session.desk.cards.current()

    @app.post("/api/suspects")
    def answer(key: Annotated[str, Body()], answer: Annotated[Answer, Body()] = None) -> None:
        session.desk.cards.answer(key, answer)
        session.job.forget_error()


def _add_rows(app: FastAPI, session: AnnotationSession) -> None:
    @app.post("/api/find")
    def find(query: Query) -> dict[str, Any]:
        return session.desk.browser.find(query)

    @app.get("/api/rows/{number}")
    def content(number: int) -> dict[str, Any]:
        editor, row = session.desk.locate(number)
        return editor.content(row)

    @app.get("/api/rows/{number}/explanation")
    def explanation(number: int, explainer: str, model: int | None = None) -> dict[str, Any]:
        editor, row = session.desk.locate(number)
        return session.desk.explanations.of(editor.view, row, explainer, model)

    @app.get("/api/rows/{number}/spread")
    def spread(number: int) -> dict[str, Any]:
        return session.desk.suggest(number)

    @app.get("/api/rows/{number}/marks")
    def marks(number: int) -> dict[str, Any]:
        editor, row = session.desk.locate(number)
        return editor.marks(row)

    @app.post("/api/rows/{number}/marks")
    def edit(number: int, edits: list[Edit]) -> dict[str, Any]:
        editor, row = session.desk.locate(number)
        editor.edit(row, edits)
        session.job.forget_error()
        return editor.marks(row)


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


def _refusal(request: Request, token: str, generation: int) -> Response | None:
    """Another site can reach loopback through its own host name, and another user of this machine directly."""
    if request.headers.get("host", "").partition(":")[0] not in _HOSTS:
        return _error(400, "This server answers only as 127.0.0.1 or localhost.")
    is_link = request.url.path == "/" or request.url.path.endswith("/file")
    sent = request.query_params.get("token") if is_link else request.headers.get("x-token")
    if not secrets.compare_digest((sent or "").encode(), token.encode()):
        return _error(403, "Open the address that xilskorch annotate printed. It changes with each start.")
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MOST_REQUEST_BYTES:
        return _error(413, f"A request must state its length, of at most {MOST_REQUEST_BYTES:,} bytes.")
    if request.url.path != "/api/state" and request.headers.get("x-generation") not in (None, str(generation)):
        return _error(410, "The files were read again, and the rows have other numbers. Reload the page.")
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
