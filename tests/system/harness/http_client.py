"""One HTTP request at a time, with no proxy, redirect or retry."""

import http.client
import json
from dataclasses import dataclass

from .waiting import PATIENCE_S


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.text)


def assert_refused(response, status, *causes):
    assert response.status == status, response.body[:300]
    assert all(cause in response.json()["error"] for cause in causes), response.text
    assert ("Retry-After" in response.headers) == (status == 503), response.headers


def request(host, port, method, path, headers=None, body=None, tls=None):
    """A `Host` among the headers replaces the usual one."""
    if tls:
        connection = http.client.HTTPSConnection(host, port, timeout=PATIENCE_S, context=tls)
    else:
        connection = http.client.HTTPConnection(host, port, timeout=PATIENCE_S)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()
