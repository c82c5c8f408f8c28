"""With a token, only those who present it get in."""

from urllib.parse import quote

import pytest

from harness import signals, wait_until
from harness.wire import Wire

TOKEN = "k7+Qw/9zLm2x&R%t;0pVb4e=="
BEARER = {"Authorization": f"Bearer {TOKEN}"}
IN_QUERY = f"token={quote(TOKEN, safe='')}"
LISTED = "https://app.example"


def token_file(sandbox, content=f"{TOKEN}\n"):
    path = sandbox.directory / "token"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"server.token_file": path}


@pytest.fixture(scope="module")
def daemon(module_spectrad):
    daemon = module_spectrad.serve_pipe(8000, settings={
        **token_file(module_spectrad), "server.public": "true", "server.origins": LISTED,
        "analysis.window_size": 256,
    })
    daemon.stdin.write(signals.noise(8000))
    wait_until(lambda: daemon.get("/v1/status", BEARER).json()["sources"][0]["samples"] == 8000)
    return daemon


def answers(daemon, query="", headers=None):
    """To a plain request, to a job and to an upgrade."""
    with Wire(daemon) as wire:
        return [
            wire.ask("GET", f"/v1/status?{query}", headers),
            wire.ask("GET", f"/v1/spectrum?{query}", headers),
            wire.upgrade(f"/v1/stream?{query}", headers),
        ]


@pytest.mark.sanitize
@pytest.mark.parametrize("query, headers", [
    ("", BEARER), ("", {"Authorization": f"bearer   {TOKEN} "}), (IN_QUERY, {}),
    (IN_QUERY.replace("%2B", "+").replace("%3D", "="), {}),
    (IN_QUERY, {"Authorization": "Basic YTpi"}), ("token=old", BEARER),
    ("", {**BEARER, "Host": "any.example"}),
])
def test_the_token_lets_in(daemon, query, headers):
    assert [each.status for each in answers(daemon, query, headers)] == [200, 200, 101]


@pytest.mark.parametrize("wrong", [
    "x", TOKEN[:-1], TOKEN[1:], TOKEN + "=", TOKEN.lower(), TOKEN * 2,
])
def test_a_wrong_token_is_refused(daemon, wrong):
    for response in [*answers(daemon, f"token={quote(wrong, safe='')}"),
                     *answers(daemon, headers={"Authorization": f"Bearer {wrong}"})]:
        assert response.status == 401 and "wrong" in response.json()["error"]
        assert 'error="invalid_token"' in response.headers["WWW-Authenticate"]


@pytest.mark.parametrize("query, headers", [
    ("", {}), ("token=", {}), ("token", {}), (f"x{IN_QUERY}", {}),
    ("", {"Authorization": "Bearer"}), ("", {"Authorization": TOKEN}),
    ("", {"Authorization": f"Basic {TOKEN}"}), ("", {"Cookie": IN_QUERY}),
    pytest.param("", {"Authorization": f"Bearer {TOKEN * 300}"}, id="long"),
])
def test_a_missing_token_is_asked_for(daemon, query, headers):
    for response in answers(daemon, query, headers):
        assert response.status == 401 and "Bearer TOKEN" in response.json()["error"]
        assert response.headers["WWW-Authenticate"] == 'Bearer realm="spectrad"'


@pytest.mark.parametrize("method, path", [
    ("GET", "/metrics"), ("GET", "/v1/audio"), ("HEAD", "/v1/spectrogram"), ("GET", "/nothing"),
    ("POST", "/v1/image/fft"), ("POST", "/v1/array/fft"), ("OPTIONS", "/v1/status"),
    ("GET", "/healthz/../v1/status"), ("DELETE", "/v1/status"),
])
def test_every_route_needs_it(daemon, method, path):
    body = b"data" if method == "POST" else None
    assert daemon.request(method, path, body=body).status == 401


@pytest.mark.parametrize("path", ["/", "/?token=wrong", "/main.js", "/healthz"])
def test_the_viewer_and_health_need_none(daemon, path):
    assert daemon.get(path).status == 200


def test_a_connection_is_not_trusted_for_its_earlier_request(daemon):
    with Wire(daemon) as wire:
        statuses = [wire.ask("GET", "/v1/status", each).status for each in (BEARER, {}, BEARER)]
    assert statuses == [200, 401, 200]


def test_a_listed_origin_needs_it_after_the_preflight(daemon):
    asking = {"Origin": LISTED, "Access-Control-Request-Method": "POST"}
    assert daemon.request("OPTIONS", "/v1/image/fft", asking).status == 204
    response = daemon.get("/v1/status", {"Origin": LISTED})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (401, LISTED)
    assert daemon.get("/v1/status", {"Origin": "https://other.example", **BEARER}).status == 403


def test_it_gives_the_sound_even_on_a_public_server(daemon):
    assert daemon.get("/v1/audio", BEARER).body.startswith(b"RIFF")
    assert daemon.get("/v1/spectrogram?unit=complex&format=npy", BEARER).status == 200
    assert daemon.stream(token=TOKEN, unit="complex").format["unit"] == "complex"
    assert daemon.stream(token=TOKEN).set(unit="complex")["unit"] == "complex"


def test_it_is_shown_nowhere(daemon, module_spectrad):
    paths = ["/v1/status?", "/metrics?", "/nothing?", "/v1/spectrum?hop=0&", "/v1/spectrum?%&"]
    shown = [daemon.get(path + IN_QUERY).text for path in paths]
    shown.append(str(daemon.stream(token=TOKEN).texts))
    check = module_spectrad.run("check", settings=token_file(module_spectrad))
    assert check.returncode == 0 and "token_file = /" in check.stdout
    assert "9zLm2x" not in "".join([*shown, check.stdout, check.stderr, daemon.log])


def test_it_allows_listening_beyond_loopback(spectrad):
    settings = {**token_file(spectrad), "server.listen": "0.0.0.0:0"}
    assert spectrad.run("check", settings=settings).returncode == 0


def test_a_server_without_one_ignores_it(spectrad):
    daemon = spectrad.serve_pipe(8000)
    assert daemon.get(f"/v1/status?{IN_QUERY}", BEARER).status == 200
    assert daemon.stream(token=TOKEN).format["window"] == "hann"


@pytest.mark.parametrize("content", [
    TOKEN, f"\ufeff  {TOKEN} \r\n\r\n", f"{TOKEN}\r\n".encode("utf-16"),
])
def test_the_file_may_come_from_any_editor(spectrad, content):
    daemon = spectrad.serve_pipe(8000, settings=token_file(spectrad, content))
    assert daemon.get("/v1/status", BEARER).status == 200


def test_a_short_token_gets_a_warning(spectrad):
    assert "guessed" in spectrad.run("check", settings=token_file(spectrad, "abc")).stderr


@pytest.mark.parametrize("command", ["demo", "check"])
@pytest.mark.parametrize("content, cause", [
    (None, "No such file"), ("", "empty"), (" \n\n", "empty"), ("hush1\nhush2\n", "one line"),
    ("hush\u00e9", "ASCII"), ("hush\0", "NUL"), pytest.param("hush" * 2000, "4096", id="long"),
    (b"hush\xe9", "ASCII"), ("hush".encode("utf-16")[:-1], "not text"),
])
def test_a_bad_file_stops_the_start(spectrad, command, content, cause):
    settings = {**token_file(spectrad, content or ""), "server.listen": "127.0.0.1:0"}
    if content is None:
        settings["server.token_file"].unlink()
    result = spectrad.run(command, settings={**settings, "compute.backend": "cpu"})
    assert result.returncode == 2
    assert "token_file" in result.stderr and cause in result.stderr
    assert "hush" not in result.stderr and "listening" not in result.stderr
