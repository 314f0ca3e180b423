"""Puts the routes and the console together, under one set of headers, limits and errors."""

from collections.abc import Mapping
from importlib.metadata import distribution, version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nl2sql_catalog.errors import BadInput, Nl2sqlError, OverLimit
from nl2sql_proxy.api.web.bodies import Failure, status_of
from nl2sql_proxy.api.web.context import AppState
from nl2sql_proxy.api.web.metrics import Metrics
from nl2sql_proxy.api.web.routes import admin, answers, asking, monitoring, review, schema, session
from nl2sql_proxy.api.web.sign_ins import TooManyFailures
from nl2sql_proxy.logs import for_user

CONSOLE = Path(__file__).parent / "console"
_HEADERS = {
    # Plotly writes styles into the page. No script runs but our files, and nothing leaves.
    "content-security-policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}


def make_application(app_state: AppState, metrics: Metrics) -> FastAPI:
    application = FastAPI(
        title="nl2sql",
        version=version("nl2sql-proxy"),
        docs_url=None,  # Those pages load their scripts from elsewhere.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    application.state.app_state = app_state
    for routes in (session, asking, admin, answers, schema, review):
        application.include_router(routes.router, responses={"default": {"model": Failure}})
    application.include_router(monitoring.make_router(app_state, metrics))
    plotly = str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))

    @application.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return FileResponse(CONSOLE / "index.html")

    @application.get("/console/plotly.js", include_in_schema=False)
    async def charting() -> FileResponse:
        return FileResponse(plotly, headers={"cache-control": "max-age=86400"})

    application.mount("/console", StaticFiles(directory=CONSOLE))
    for kind in (RequestValidationError, HTTPException):
        application.add_exception_handler(kind, _refuse)
    application.add_middleware(
        _Envelope, metrics=metrics, most=app_state.settings.limits.statement_bytes
    )
    return application


def _failure(error: Nl2sqlError, status: int = 0, headers: Mapping[str, str] = {}) -> JSONResponse:
    if isinstance(error, TooManyFailures):
        status, headers = 429, {"retry-after": str(error.seconds)}
    if (status := status or status_of(error)) == 401:
        headers = {"www-authenticate": "Bearer"}
    return JSONResponse(Failure.of(error).model_dump(), status, headers)


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    """Reports a bad request without quoting the input, which may be a password."""
    hint = "/openapi.json describes each route and field."
    if isinstance(error, HTTPException):
        return _failure(BadInput(error.detail, hint=hint), error.status_code, error.headers or {})
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    return _failure(BadInput(f"{'.'.join(map(str, first['loc']))}: {first['msg']}", hint=hint))


class _Envelope:
    """The middleware that limits a request's size, adds our headers, and counts the outcome."""

    def __init__(self, app: ASGIApp, metrics: Metrics, most: int) -> None:
        self._app, self._metrics, self._most = app, metrics, most

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.update(_HEADERS)
                is_data = scope["path"].startswith("/v1")
                headers.setdefault("cache-control", "no-store" if is_data else "no-cache")
            await send(message)

        try:
            await (self._refusal(Headers(scope=scope)) or self._app)(
                scope, receive, send_with_headers
            )
        except Exception as fault:
            error = for_user(fault, "a request")
            if not status:
                await _failure(error)(scope, receive, send_with_headers)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        size = int(headers.get("content-length", 0))
        if "transfer-encoding" in headers:
            return _failure(BadInput("the request has no length", hint="Send Content-Length."), 411)
        if size > self._most:
            hint = "See [limits] statement_bytes."
            return _failure(OverLimit("the request is too large", hint=hint), 413)
        # A form on another site cannot send this type, and its scripts need our consent to.
        if size and headers.get("content-type", "").split(";")[0].lower() != "application/json":
            hint = "Send it with Content-Type: application/json."
            return _failure(BadInput("the request is not marked as JSON", hint=hint), 415)
        return None
