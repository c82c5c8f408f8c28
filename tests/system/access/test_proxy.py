"""The daemon behind nginx, both configured as in config/examples."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from ssl import SSLContext
from urllib.parse import urljoin

import pytest

from harness import Daemon, StreamClient, UpgradeRefused, reference, request, signals, wait_until
from harness.broker import find_program, reserve_port
from harness.certificates import Authority, tls_files
from harness.installation import example, need

TOKEN = "0123456789abcdef0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
NAME = "spectra.example.org"
RATE = 8000

MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include site.conf;
}
"""


@dataclass
class Site:
    daemon: Daemon
    folder: Path
    port: int
    tls: SSLContext

    def request(self, method, path, headers=None, body=None):
        headers = {"Host": NAME, **(headers or {})}
        return request("127.0.0.1", self.port, method, path, headers, body, self.tls)

    def stream(self, query, origin=f"https://{NAME}"):
        return StreamClient(f"https://127.0.0.1:{self.port}/spectrad/v1/stream?{query}",
                            {"Host": NAME, "Origin": origin}, self.tls)


@pytest.fixture(scope="module")
def site(module_spectrad):
    need("nginx", "openssl")
    folder = module_spectrad.directory
    (folder / "token").write_text(TOKEN)
    daemon = module_spectrad.serve_pipe(RATE, config=example("behind-nginx.conf"))
    authority = Authority(folder)
    certificate, key = tls_files(module_spectrad, *authority.issue()).values()
    with reserve_port() as reservation:
        port = reservation.getsockname()[1]
        (folder / "nginx.conf").write_text(MAIN_CONFIG)
        (folder / "site.conf").write_text(example("nginx-site.conf", {
            "listen 443": f"listen 127.0.0.1:{port}", ":8420": f":{daemon.port}",
            f"/etc/ssl/certs/{NAME}.pem": certificate, f"/etc/ssl/private/{NAME}.key": key,
            "/var/log/nginx": folder,
        }))
        command = [find_program("nginx"), "-p", folder, "-c", "nginx.conf"]
        with subprocess.Popen(command) as nginx:
            try:
                wait_until((folder / "nginx.pid").exists, "nginx to listen")
                yield Site(daemon, folder, port, authority.client())
            finally:
                nginx.terminate()


def test_the_viewer_finds_its_files_under_the_prefix(site):
    assert site.request("GET", "/spectrad").headers["Location"].endswith("/spectrad/")
    links = re.findall(r'(?:src|href)="([^":#]+)"', site.request("GET", "/spectrad/").text)
    assert {site.request("GET", urljoin("/spectrad/", link)).status for link in links} == {200}


def test_a_browsers_stream(site):
    samples = signals.noise(9000)
    with site.stream(f"token={TOKEN}&hop=50%25") as client:
        client.expect("format")
        site.daemon.stdin.write(samples)
        site.daemon.stdin.close()
        reference.analyse(samples, RATE, hop="50%").assert_equals(client.read_to_end())


@pytest.mark.parametrize("query, origin, status", [
    ("", f"https://{NAME}", 401), (f"token={TOKEN}", "https://other.example.org", 403),
], ids=["no token", "another site"])
def test_strangers_are_refused(site, query, origin, status):
    with pytest.raises(UpgradeRefused) as refusal:
        site.stream(query, origin)
    assert refusal.value.status == status


@pytest.mark.parametrize("wrap", [bytes, lambda body: iter([body])], ids=["whole", "chunked"])
def test_an_upload_past_nginxs_own_limit(site, tmp_path, wrap):
    sound = signals.write_wav(tmp_path / "tone.wav", signals.sine(1000, RATE, 500_000), RATE)
    answer = site.request("POST", "/spectrad/v1/spectrum", BEARER, wrap(sound.read_bytes()))
    assert answer.json()["peaks"][0][0] == pytest.approx({"hz": 1000, "db": 0}, abs=0.05)


def test_the_token_stays_out_of_nginxs_logs(site):
    """Also when the daemon is away, and so this test comes last."""
    site.daemon.stop()
    assert site.request("GET", f"/spectrad/v1/status?token={TOKEN}").status == 502
    wait_until(lambda: "/v1/status 502" in (site.folder / "spectrad.log").read_text(), "the log")
    assert not any(TOKEN in log.read_text() for log in site.folder.glob("*.log"))
