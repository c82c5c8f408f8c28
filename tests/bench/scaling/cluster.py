"""Three daemons publish through a three-node NATS cluster, of which one node is stopped midway.

Each daemon starts on a node of its own. A stock mosquitto_sub on each node that stays reads all
three. The exit status is 1 unless every daemon is heard to the end, those on other nodes lose no
frame, and a subscriber that comes last finds every format and the state `running`.
"""

import argparse
import signal
import statistics
import sys
import time

from harness import wait_until
from harness.broker import Reader
from harness.publishing import publisher, section
from harness.stream_client import HEADER
from stage import HOST, RATE, Stage

NODES = range(3)
WINDOW, STEP = 2048, 5 * 512
NODE_CONFIG = """
server_name: node{number}
listen: {host}:{port}
jetstream {{ store_dir: "{folder}" }}
cluster {{ name: spectra, listen: {host}:{route_port}, routes: [{routes}] }}
mqtt {{ listen: {host}:{mqtt_port} }}
"""


def start_cluster(stage):
    """Returns the processes, and their ports for MQTT."""
    route_ports, mqtt_ports = ([stage.port() for _ in NODES] for _ in range(2))
    routes = ", ".join(f'"nats://{HOST}:{port}"' for port in route_ports)
    nodes = [
        stage.start_server("nats-server", f"node{i}", NODE_CONFIG.format(
            number=i, host=HOST, port=stage.port(), folder=stage.directory / f"store{i}",
            route_port=route_ports[i], routes=routes, mqtt_port=mqtt_ports[i],
        ), mqtt_ports[i])
        for i in NODES
    ]
    return nodes, mqtt_ports


def subscribe(stage, name, port, topics):
    """Returns a reader that has heard the state of every daemon."""
    def attempt():
        reader = stage.enter_context(Reader(stage.directory / name, HOST, port, "-t", topics))
        wait_until(lambda: reader.process.poll() is not None or len(
            {each.topic for each in reader.messages("state")}) == len(NODES), "every state")
        return reader.process.poll() is None and reader

    return wait_until(attempt, "the cluster to take a subscriber")


def start_daemons(stage, ports):
    """One after another, each once its own node takes connections, so that it stays there."""
    daemons = []
    for i in NODES:
        urls = [f"mqtt://{HOST}:{port}" for port in ports[i:] + ports[:i]]
        settings = section(",".join(urls), topic=f"spectrad/room{i}", fps=20, encoding="u8")

        def attempt():
            daemon = stage.serve("demo", settings=settings)
            wait_until(lambda: publisher(daemon)["connected"], "the cluster to form")
            if publisher(daemon)["broker"] == urls[0]:
                return daemon
            daemon.process.terminate()
            daemon.process.wait()

        daemons.append(wait_until(attempt, "a daemon on its own node"))
    return daemons


def hear(reader, room, since, until):
    """Of one daemon: frames received and missing, longest silence, median delay, last silence."""
    messages = [each for each in reader.messages("frames")
                if each.topic.startswith(f"spectrad/room{room}/") and since <= each.time < until]
    headers = [HEADER.unpack_from(each.payload) for each in messages]
    indices = [sample // STEP + i for _, count, sample, *_ in headers for i in range(count)]
    assert len(indices) == len(set(indices)), "a frame came twice"
    arrivals = [each.time for each in messages] + [until]
    delays = [each.time - start - (count * STEP - 512 + WINDOW) / RATE
              for each, (_, count, _, start, *_) in zip(messages, headers)]
    return (len(indices), max(indices) - min(indices) + 1 - len(indices),
            max(b - a for a, b in zip(arrivals, arrivals[1:])), statistics.median(delays),
            arrivals[-1] - arrivals[-2])


def run(stage, options):
    nodes, ports = start_cluster(stage)
    daemons = start_daemons(stage, ports)
    others = [i for i in NODES if i != options.node]
    readers = {i: subscribe(stage, f"reader{i}", ports[i], "spectrad/#") for i in others}
    began = time.time()
    time.sleep(options.seconds / 3)
    nodes[options.node].send_signal(signal.Signals[f"SIG{options.signal}"])
    stage.callback(nodes[options.node].kill)
    time.sleep(options.seconds * 2 / 3)

    ended = time.time()
    holds = True
    print("daemon  subscriber  frames  missing  longest silence  median delay  states")
    for room in NODES:
        for node, reader in readers.items():
            count, missing, silence, delay, quiet = hear(reader, room, began, ended)
            states = [each.payload.decode() for each in reader.messages("state")
                      if each.topic == f"spectrad/room{room}/state"]
            print(f"{room:6}  {node:10}  {count:6}  {missing:7}  {silence:13.2f} s  "
                  f"{1000 * delay:9.1f} ms  {' '.join(states)}")
            holds &= quiet < 3 and states[-1] == "running" and (room == options.node or not missing)
    moved = publisher(daemons[options.node])
    print(f"daemon {options.node}: {moved['connections']} connections, "
          f"{moved['dropped_frames']} frames and {moved['dropped_summaries']} summaries dropped")
    print(daemons[options.node].log if options.log else "", end="")

    late = subscribe(stage, "late", ports[others[0]], "spectrad/#")
    late.wait_for("format", len(NODES))
    print(f"a late subscriber finds {len(late.messages('format'))} formats and {late.states()}")
    return holds and late.states() == ["running"] * len(NODES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45, help="it stops after a third of them")
    parser.add_argument("--node", type=int, choices=NODES, default=0, help="the one to stop")
    parser.add_argument("--signal", choices=["KILL", "TERM"], default="KILL")
    parser.add_argument("--log", action="store_true", help="show that of the daemon that moves")
    options = parser.parse_args()
    with Stage() as stage:
        return run(stage, options)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
