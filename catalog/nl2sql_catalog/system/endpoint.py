"""The connection to an OpenAI-compatible endpoint, for chat and for embeddings alike."""

import os
import ssl
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from nl2sql_catalog.errors import BadInput, EndpointDown, Unavailable

CONNECT_SECONDS = 5
LONGEST_MESSAGE = 300
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HTTP_HEADERS = ("accept", "accept-encoding", "content-length", "content-type", "host")
_HINTS = {
    401: "Check [{section}] api_key, or the variable {variable}.",
    402: "Check the account's credit.",
    403: "Check [{section}] api_key, and that it may use this model.",
    404: "Check [{section}] name, and [{section}] url, which usually ends in /v1.",
    429: "Wait, or check the account's limits and quota.",
}


class Endpoint:
    """A client for one endpoint. Its errors name the settings of `section`, and hold no secret."""

    def __init__(self, url: str, api_key: str, headers: Mapping[str, str], section: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(parts.scheme)
        except ValueError:
            raise BadInput(
                f"[{section}] url is not an http or https URL",
                hint="Example: http://localhost:11434/v1",
            ) from None
        self.section = section
        self.host = parts.hostname
        self.address = parts.netloc.rpartition("@")[2]
        self.is_openai = parts.scheme == "https" and f".{self.host}".endswith(".api.openai.com")
        key = api_key or (os.environ.get("OPENAI_API_KEY", "") if self.is_openai else "")
        key, query = key.strip(), dict(parse_qsl(parts.query))
        ours = {"authorization": f"Bearer {key or 'none'}", "user-agent": "nl2sql"}
        if "api-version" in query or self.host.endswith(".azure.com"):
            ours["api-key"] = key
        ours |= {name.lower(): value for name, value in headers.items()}
        if not all(text.isascii() and text.isprintable() for text in [*ours, *ours.values()]):
            raise BadInput(
                f"[{section}] api_key or headers holds a character that HTTP does not allow",
                hint="Copy it again, without quotation marks or line breaks.",
            )
        self._allowed_headers = {*_HTTP_HEADERS, *ours}
        self._has_key = bool(key or headers)
        self._secrets = list(filter(None, [key, *headers.values()]))
        path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/embeddings")
        self.client = openai.AsyncOpenAI(
            base_url=parts._replace(query="", path=path).geturl(),
            api_key=key or "none",
            default_query=query,
            default_headers=ours,
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            http_client=self._http_client(),
        )

    def _http_client(self) -> httpx2.AsyncClient:
        try:
            return openai.DefaultAsyncHttpxClient(
                # A web proxy from the environment must not see questions meant for this machine.
                trust_env=self.host not in _LOOPBACK,
                event_hooks={"request": [] if self.is_openai else [self._drop_other_headers]},
            )
        except (ValueError, httpx2.InvalidURL):
            raise BadInput(
                "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY names a proxy that cannot be used",
                hint="Its URL must begin with http://, https://, socks5:// or socks5h://.",
            ) from None

    async def _drop_other_headers(self, request: httpx2.Request) -> None:
        """Removes what the library adds for OpenAI, from the environment and of this machine."""
        for name in set(request.headers) - self._allowed_headers:
            del request.headers[name]

    def unreachable(self, error: openai.APIConnectionError) -> EndpointDown:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return EndpointDown(
                f"the certificate of {self.address} is not trusted: {cause.verify_message}",
                hint=f"Correct [{self.section}] url, or set SSL_CERT_FILE to its authority's file.",
            )
        if cause:
            return EndpointDown(
                f"no TLS connection could be made to {self.address}",
                hint=f"Check whether [{self.section}] url should begin with http://.",
            )
        return EndpointDown(
            f"cannot reach the model at {self.address}",
            hint=f"Start the model server, or correct [{self.section}] url. "
            "Check HTTPS_PROXY and ALL_PROXY too, if they are set.",
        )

    def refusal(self, status: int, body: object) -> Unavailable:
        """Words an error that the endpoint has sent."""
        message = self.without_secrets(message_in(body))
        # Some providers answer a wrong key or model name with a plain 400.
        meaning = status
        if status == 400 and "api key" in message.lower().replace("_", " "):
            meaning = 401
        elif status == 400 and "model" in message.lower():
            meaning = 404
        if meaning == 401:  # Providers quote parts of the key.
            message = "the key was refused" if self._has_key else "it needs a key, and none is set"
        kind = Unavailable if status in (400, 422) and meaning != 401 else EndpointDown
        return kind(
            f"the model at {self.address} answered {status}: {message}", hint=self.hint(meaning)
        )

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(filter(str.isprintable, " ".join(text.split())))[:LONGEST_MESSAGE]

    def hint(self, status: int) -> str:
        hint = _HINTS.get(status, "Try again, or see the model server's log.")
        return hint.format(section=self.section, variable=f"NL2SQL_{self.section.upper()}_API_KEY")


def message_in(body: object) -> str:
    """Returns the text of an error's JSON, after its code if it has one."""
    code = ""
    while isinstance(body, list | dict) and body:  # Gemini wraps its error in an array.
        if isinstance(body, list):
            body = body[0]
        else:
            code = body["code"] if isinstance(body.get("code"), str) else code
            body = body.get("error") or body.get("message") or body.get("detail")
    return ": ".join(filter(None, [code, str(body or "")]))
