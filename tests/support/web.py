"""A client of the HTTP API."""

import re
from contextlib import contextmanager

import httpx2

from tests.support.servers import ADMIN, PASSWORD

HTTP = ("--http", "127.0.0.1:0")


def console_of(proxy):
    return re.search(r"the console is at ([^\s\"]+)", proxy.log)[1]


class Api(httpx2.Client):
    def __init__(self, address, **options):
        super().__init__(base_url=address, trust_env=False, timeout=60, **options)

    def try_sign_in(self, database, user=ADMIN, password=PASSWORD, **options):
        login = {"user": user, "password": password, "database": database}
        return self.post("/v1/session", json=login, **options)

    def sign_in(self, *login):
        self.headers["authorization"] = f"Bearer {ok(self.try_sign_in(*login))['token']}"

    def call(self, route, **body):
        return self.post(f"/v1/{route}", json=body)

    def ask(self, question, **options):
        return ok(self.call("ask", question=question, **options))

    def read(self, route, **query):
        return ok(self.get(f"/v1/{route}", params=query))


@contextmanager
def signed_in(proxy, *login):
    with Api(console_of(proxy)) as api:
        api.sign_in(*login)
        yield api


def ok(response):
    assert response.is_success, response.text
    return response.content and response.json()


def failure(response):
    return response.status_code, response.json()["error"]["sqlstate"]
