"""HTTPS and WSS."""

import copy
import socket
import ssl
import subprocess

import numpy as np
import pytest

from harness import reference, signals, wait_until
from harness.certificates import Authority, openssl, tls_files
from harness.jobs import Jobs, assert_close, decode, npy
from harness.wire import TEXT, Wire, frame, head

RATE = 8000


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def issued(authority):
    return authority.issue()


def serve(sandbox, authority, issued, settings=None):
    daemon = sandbox.serve_pipe(RATE, settings={
        **tls_files(sandbox, *issued), "analysis.window_size": 256, **(settings or {}),
    })
    daemon.tls = authority.client()
    return daemon


@pytest.fixture(scope="module")
def daemon(module_spectrad, authority, issued):
    return serve(module_spectrad, authority, issued)


def with_client(daemon, tls):
    other = copy.copy(daemon)
    other.tls = tls
    return other


@pytest.mark.sanitize
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("earlier", [0, 2])
def test_a_faulty_head_is_told_why(daemon, authority, version, earlier):
    tls = authority.client()
    tls.maximum_version = version
    with Wire(with_client(daemon, tls)) as wire:
        for _ in range(earlier):
            assert wire.ask("GET", "/healthz").status == 200
        response = wire.ask("GET", "/v1/spectrum?hop=25%")
        assert response.status == 400 and "%25" in response.json()["error"]
        assert wire.rest() == b""


@pytest.mark.sanitize
def test_heads_may_be_split_over_records_or_share_one(daemon):
    request = head("GET", "/healthz")
    with Wire(daemon) as wire:
        for pieces, count in [([request[:9], request[9:]], 1), ([request * 3], 3), ([request], 1),
                              ([request + request[:9], request[9:]], 2)] * 2:
            for piece in pieces:
                wire.send(piece)
            assert [wire.response().status for _ in range(count)] == [200] * count
        assert wire.upgrade().status == 101


def test_the_log_says_https_and_curl_trusts_the_chain(daemon, authority):
    assert daemon.url == f"https://127.0.0.1:{daemon.port}"
    result = subprocess.run(
        ["curl", "-sS", "--noproxy", "*", "--cacert", authority.root, "-w", "%{http_version}",
         f"{daemon.url}/v1/status"], capture_output=True, text=True, check=True)
    assert '"sources"' in result.stdout and result.stdout.endswith("1.1")


@pytest.mark.sanitize
def test_a_stream_that_stalls_and_goes_on_is_exact(spectrad, authority, issued):
    daemon = serve(spectrad, authority, issued)
    options = {"unit": "complex", "hop": 16, "backlog": "1h"}
    stalled, prompt = daemon.stream(**options), daemon.stream(**options)
    samples = signals.noise(160_000)
    daemon.stdin.write(samples)
    daemon.stdin.close()
    expected = reference.analyse(samples, RATE, window_size=256, **options)
    for client in (prompt, stalled):
        expected.assert_equals(client.read_to_end())


@pytest.mark.sanitize
@pytest.mark.parametrize("rows", [1, 3000])
def test_jobs_go_up_and_down(daemon, rows):
    array = np.random.default_rng(1).random((rows, 512), np.float32)
    assert_close(Jobs(daemon, "array")("fft", array), np.fft.fft(array))


def test_messages_that_share_a_record_are_all_answered(daemon):
    with Wire(daemon) as wire:
        assert wire.upgrade().status == 101
        wire.text("format")
        hops = range(100, 400)
        wire.send(b"".join(frame(TEXT, b'{"type": "set", "hop": %d}' % hop) for hop in hops))
        assert [wire.text("format")["hop"] for _ in hops] == list(hops)


@pytest.mark.sanitize
def test_pipelining_is_as_without_tls(daemon):
    file = npy(np.ones(8))
    get = head("GET", "/healthz")
    post = head("POST", "/v1/array/fft", {"Content-Length": len(file)}) + file
    chunked = head("POST", "https://localhost/v1/array/fft", {"Transfer-Encoding": "chunked"})
    chunked += b"%x;a\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(file), file)
    mixed = b"\r\n" + get + post + b"\r\n" + chunked
    for requests, statuses in [(get * 900, [200] * 900), (mixed * 40, [200] * 120)]:
        with Wire(daemon) as wire:
            wire.send(requests)
            assert [wire.response().status for _ in statuses] == statuses
    with Wire(daemon) as wire:
        for request in (get, post, post, get):
            wire.send(request)
            assert wire.response().status == 200
        for byte in mixed + head("GET", "/?hop=25%"):  # Each is a record of its own.
            wire.send(bytes([byte]))
        assert [wire.response().status for _ in range(4)] == [200, 200, 200, 400]


def test_idle_connections_do_not_make_the_server_spin(daemon):
    with Wire(daemon), Wire(daemon) as used:
        assert used.ask("GET", "/").status == 200
        assert daemon.busy_share(0.4) < 0.15


def test_a_large_body_may_be_chunked(daemon):
    values = np.random.default_rng(0).standard_normal((20_000, 64), np.float32)
    file = npy(values)
    pieces = (file[at:at + 50_001] for at in range(0, len(file), 50_001))
    answer = daemon.request("POST", "/v1/array/fft", body=pieces)
    np.testing.assert_allclose(decode(answer.body), np.fft.fft(values), atol=1e-4)


@pytest.mark.parametrize("host, origin, status", [
    ("localhost:8420", "https://localhost:8420", 200), ("localhost:443", "https://localhost", 200),
    ("localhost:8420", "http://localhost:8420", 403),
])
def test_the_own_origin_is_https(daemon, host, origin, status):
    assert daemon.get("/healthz", {"Host": host, "Origin": origin}).status == status


def test_plain_http_is_told_to_use_https(daemon):
    response = with_client(daemon, None).get("/v1/status")
    assert response.status == 400 and "https://" in response.json()["error"]


def test_tls_1_2_needs_a_modern_cipher(daemon, authority):
    client = authority.client()
    client.maximum_version = ssl.TLSVersion.TLSv1_2
    assert with_client(daemon, client).get("/healthz").status == 200
    client.set_ciphers("ECDHE-ECDSA-AES128-SHA256")
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        with_client(daemon, client).get("/healthz")


@pytest.mark.sanitize
def test_failed_handshakes_are_not_logged_and_harm_nobody(daemon):
    log = daemon.log
    with Wire(daemon) as open_before:
        with pytest.raises(ssl.SSLCertVerificationError):
            with_client(daemon, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).get("/healthz")
        for data in (b"\x16", b"\x16\x03\x01\x00\x04junk"):
            with socket.create_connection((daemon.host, daemon.port)) as connection:
                connection.sendall(data)
        assert open_before.ask("GET", "/healthz").status == 200
    wait_until(lambda: daemon.busy_share(0.1) < 0.5, "the daemon to rest")
    assert daemon.log == log


def test_one_file_may_hold_both(spectrad, issued):
    both = tls_files(spectrad, issued[1] + issued[0], "")["server.tls_cert"]
    result = spectrad.run("check", settings={"server.tls_cert": both, "server.tls_key": both})
    assert result.returncode == 0 and "warning" not in result.stderr


def test_an_expired_certificate_gets_a_warning(spectrad, issued):
    settings = tls_files(spectrad, *issued)
    cert, key = settings.values()
    cert.write_bytes(openssl("x509", "-in", cert, "-signkey", key, "-days", "0"))  # ends now
    result = spectrad.run("check", settings=settings)
    assert result.returncode == 0 and "expired" in result.stderr


@pytest.mark.parametrize("fault, cause", [
    ("no key", "both tls_cert and tls_key"), ("no cert", "both tls_cert and tls_key"),
    ("absent", "tls_cert: cannot read"), ("swapped", "no usable private key"),
    ("cut", "no usable certificate"), ("other", "is not the key"), ("locked", "passphrase"),
])
def test_a_bad_file_stops_the_start(spectrad, authority, issued, fault, cause):
    settings = tls_files(spectrad, *issued)
    cert, key = settings.values()
    {
        "no key": lambda: settings.pop("server.tls_key"),
        "no cert": lambda: settings.pop("server.tls_cert"),
        "absent": cert.unlink,
        "swapped": lambda: tls_files(spectrad, *reversed(issued)),
        "cut": lambda: cert.write_text(issued[0][:-100]),
        "other": lambda: key.write_text(authority.issue()[1]),
        "locked": lambda: key.write_bytes(
            openssl("pkey", "-in", key, "-aes128", "-passout", "pass:word")),
    }[fault]()
    for command in ("demo", "check"):
        result = spectrad.run(command, settings={**settings, "server.listen": "127.0.0.1:0"})
        assert result.returncode == 2 and cause in result.stderr
