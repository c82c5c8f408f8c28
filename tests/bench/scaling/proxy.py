"""nginx, configured as docs/scaling.md shows, spreads jobs over two daemons.

Four clients post images and audio files. In a second round, one daemon is killed while it has a
job. The exit status is 1 unless every answer equals that of a daemon asked directly.
"""

import argparse
import os
import pwd
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import REPOSITORY, request, wait_until
from stage import HOST, Stage, jobs, processor_s, quietly

CLIENTS = 4


def start_nginx(stage, daemons):
    page = (REPOSITORY / "docs" / "scaling.md").read_text()
    [shown] = re.findall(r"^```nginx\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    port, addresses = stage.port(), iter(f"{HOST}:{each.port}" for each in daemons)
    site = re.sub(r"server \S+:8420", lambda _: f"server {next(addresses)}", shown)
    site, count = re.subn(r"listen \S+;", f"listen {HOST}:{port};", site)
    assert count == 1 and next(addresses, None) is None
    folders = "".join(f"{kind}_temp_path {kind};\n"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config = (f"daemon off; pid nginx.pid; user {pwd.getpwuid(os.getuid()).pw_name}; events {{}}\n"
              f"http {{ access_log off;\n{folders}{site}}}\n")
    stage.start_server("nginx", "nginx", config, port, "-p", stage.directory, "-e", "stderr")
    return port


def finished(daemon):
    return int(daemon.metrics()("spectrad_finished_jobs_total", outcome="succeeded"))


def run(stage, count):
    daemons = [stage.serve("demo", settings={"source.main.history": 0}) for _ in range(2)]
    port = start_nginx(stage, daemons)
    work = list(jobs(stage.directory).values())
    # The second daemon takes the first one's plans from their cache, and so rounds as it does.
    expected = [daemons[0].request("POST", path, body=body).body for path, body in work]

    def is_right(number):
        path, body = work[number % len(work)]
        response = request(HOST, port, "POST", path, body=body)
        return response.status == 200 and response.body == expected[number % len(work)]

    with ThreadPoolExecutor(CLIENTS) as clients:
        before = [(finished(each), processor_s(each)) for each in daemons]
        right = sum(clients.map(is_right, range(count)))
        print(f"two daemons: {right} of {count} answers right")
        for daemon, (done, used_s) in zip(daemons, before):
            print(f"  {finished(daemon) - done} jobs, {processor_s(daemon) - used_s:.1f} s of CPU")

        doomed, done = daemons[1], finished(daemons[1])
        answers = clients.map(is_right, range(count))
        wait_until(lambda: finished(doomed) >= done + count // 4, "half of its share")
        held = wait_until(lambda: doomed.metrics()("spectrad_jobs"), "a job to interrupt")
        with quietly():
            doomed.kill()
        right_after = sum(answers)
        print(f"one killed with {held:.0f} jobs in hand: {right_after} of {count} answers right")
    refusal = request(HOST, port, "GET", "/v1/spectrogram").status
    print(f"a source's past is not passed on: {refusal}")
    return (right, right_after, refusal) == (count, count, 403)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=60, help="in each round")
    options = parser.parse_args()
    with Stage() as stage:
        return run(stage, options.jobs)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
