"""Events in the archive: across restarts and crashes, and when the disk is away."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from harness import signals
from harness.events import QUICK_RULE, RATE, beeps, get_events, silence, tone, wait_for_ended
from harness.faults import SystemFaults
from harness.waiting import wait_until

KEEP = "keep_overview = 1d"
RULE = f"[rule.beep]\n{QUICK_RULE}"


def on_disk(archive, query):
    rows = []
    for path in archive.folder.glob("overview/main/????-??.db"):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'events'").fetchone():
                rows += database.execute(query).fetchall()
    return rows


@pytest.mark.sanitize
def test_events_and_their_ids_outlast_a_restart_and_come_once(archive):
    daemon = archive.serve(KEEP, rest=RULE)
    daemon.feed(np.concatenate([beeps(3), tone(0.5)]))
    wait_until(lambda: len(on_disk(archive, "SELECT id FROM events")) == 4)
    before = get_events(daemon)
    assert [(event["id"], event["end"] is None) for event in before] == [
        (1, False), (2, False), (3, False), (4, True)]
    daemon.stop()

    daemon = archive.serve(KEEP, rest=RULE)
    after = get_events(daemon)
    assert after[:3] == before[:3]
    assert after[3]["end"] - after[3]["start"] == pytest.approx(0.5, abs=0.02)
    daemon.feed(np.concatenate([silence(2), beeps(2)]))
    assert [event["id"] for event in wait_for_ended(daemon, 6)] == [1, 2, 3, 4, 5, 6]
    assert [event["id"] for event in get_events(daemon, "limit=3&rule=beep")] == [4, 5, 6]
    assert len(daemon.get("/v1/events?format=csv&source=MAIN").text.splitlines()) == 7


def test_an_event_that_a_crash_left_open_ends_at_the_last_stored_second(archive):
    daemon = archive.serve(KEEP, rest=RULE)
    daemon.feed(np.concatenate([tone(1, db=-20), tone(4, db=-10)]))
    wait_until(lambda: on_disk(archive, "SELECT id FROM events WHERE level > -11"))
    wait_until(lambda: len(on_disk(archive, "SELECT id FROM periods_1")) >= 4)
    daemon.kill()
    last_ms = max(on_disk(archive, "SELECT to_ms FROM stretches"))[0]

    daemon = archive.serve(KEEP, rest=RULE)
    [event] = get_events(daemon)  # even the first answer
    assert last_ms / 1000 <= event["end"] <= event["start"] + 5
    assert event["level"] == pytest.approx(-10, abs=0.1)
    daemon.feed(np.concatenate([silence(6), beeps(1)]))
    assert wait_for_ended(daemon, 2)[1]["id"] > event["id"]


def test_without_an_overview_only_a_rule_with_a_keep_is_stored_as_far_as_it_came(archive):
    rules = f"{RULE}keep = 1d\n[rule.other]\n{QUICK_RULE}"
    daemon = archive.serve("", rest=rules)
    daemon.feed(tone(5))
    wait_until(lambda: on_disk(archive, "SELECT id FROM events WHERE last_seen > start_time + 3"))
    daemon.kill()
    [event] = wait_for_ended(archive.serve("", rest=rules), 1)
    assert event["rule"] == "beep" and 3 < event["end"] - event["start"] <= 5
    assert not on_disk(archive, "SELECT id FROM periods_1")


def test_ids_go_on_when_one_source_takes_the_place_of_another(archive):
    ids = []
    for name in ("yard", "shed"):
        daemon = archive.serve(KEEP, rest=RULE, name=name)
        daemon.feed(beeps(2))
        ids += [event["id"] for event in wait_for_ended(daemon, 2)]
        daemon.stop()
    assert ids == [1, 2, 3, 4]


def test_memory_answers_while_the_disk_hangs_and_no_id_comes_twice(archive, tmp_path_factory):
    archive.folder = tmp_path_factory.mktemp("other_disk") / "archive"
    daemon = archive.serve(KEEP, rest=RULE)
    daemon.feed(beeps(2))
    wait_for_ended(daemon, 2)
    daemon.stop()

    faults = SystemFaults.create(archive.sandbox.directory)
    daemon = archive.serve("", rest=RULE, env=faults.env)
    faults.spared = bytes(archive.sandbox.directory)
    faults.disk_hangs = True
    try:
        daemon.reload(archive.config(KEEP, rest=RULE))
        daemon.feed(np.concatenate([silence(2), beeps(1)]))
        [new] = wait_for_ended(daemon, 1)
        assert new["id"] > 2
        assert daemon.get("/v1/events").headers["spectrad-incomplete"] == "true"
    finally:
        faults.disk_hangs = False
    wait_until(lambda: len(on_disk(archive, "SELECT id FROM events")) == 3)
    assert [event["id"] for event in wait_for_ended(daemon, 3)] == [1, 2, new["id"]]
    assert "spectrad-incomplete" not in daemon.get("/v1/events").headers


def test_a_folders_events_join_the_live_ones_and_count_back_from_its_last_file(archive, tmp_path):
    (tmp_path / "cards").mkdir()
    sound = np.concatenate([silence(1), beeps(1), silence(3), beeps(1), silence(1)])
    signals.write_wav(tmp_path / "cards" / "20200301_120000.wav", sound, RATE)
    rest = (f"{RULE}[source.cards]\ninput = folder:{tmp_path}/cards\n"
            f"[rule.call]\nsource = cards\n{QUICK_RULE}")
    daemon = archive.serve("", rest=rest)
    daemon.feed(beeps(2))
    events = wait_for_ended(daemon, 4)
    assert [event["source"] for event in events] == ["cards", "cards", "main", "main"]
    assert len({event["id"] for event in events}) == 4
    assert get_events(daemon, "source=cards&from=-2s") == [events[1]]
    assert get_events(daemon, "rule=call&to=2s") == [events[0]]
