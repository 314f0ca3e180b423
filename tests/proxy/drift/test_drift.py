import json
import random
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from standardwebhooks import Webhook

from nl2sql_lab.drift import has_dropped
from nl2sql_lab.sqlas.quality import JUDGED
from tests.support.scripted_model import Held, ScriptedModel
from tests.support.servers import eventually
from tests.support.web import HTTP, ok, signed_in

SECRET = "whsec_" + "c2VjcmV0" * 4
RIGHT, WRONG = "SELECT count(*) FROM books", "SELECT count(*) FROM authors"
SMALL = {"drift_enabled": True, "drift_share": 1, "drift_baseline": 6, "drift_window": 5}


class Receiver(BaseHTTPRequestHandler):
    """It fails the first delivery."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append((body, dict(self.headers)))
        self.send_response(204 if self.server.received[1:] else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received = []
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def grades(request):
    is_right = "books\n" in request["messages"][-1]["content"]
    return json.dumps(dict.fromkeys(JUDGED, 5 if is_right else 1))


def test_wrong_answers_trip_the_webhook_once_and_steady_ones_do_not(
    start_proxy, database, model, receiver
):
    hook = {
        "drift_webhook": f"http://127.0.0.1:{receiver.server_port}/",
        "drift_webhook_secret": SECRET,
    }
    own = {"source_name": "drifting", "http_admins": "admin"}
    with (
        ScriptedModel() as judge,
        start_proxy(*HTTP, judge_url=judge.url, **SMALL, **hook, **own) as proxy,
        signed_in(proxy, database) as api,
    ):
        judge.script(grades)

        def status_after(count, *replies):
            before = len(api.read("admin/drift")["judgements"])
            for number in range(before, before + count):
                model.script(replies[number % len(replies)])
                api.call("ask", question=f"count the books, take {number}")
            eventually(lambda: len(api.read("admin/drift")["judgements"]) == before + count)
            return api.read("admin/drift")

        steady = status_after(20, *[RIGHT] * 9, WRONG)
        assert (steady["baseline"], steady["incidents"], receiver.received) == (1, [], [])
        assert len(status_after(9, WRONG)["incidents"]) == 1
        eventually(lambda: api.read("admin/drift")["incidents"][0]["delivered_at"])
        first, retry = (headers["webhook-id"] for _, headers in receiver.received)
        assert first == retry
        event = Webhook(SECRET).verify(*receiver.received[1])
        assert event["data"]["recent"] < 0.6 < event["data"]["baseline"]
        assert status_after(5, RIGHT)["incidents"][0]["closed_at"]
        assert len(status_after(5, "I would rather not.")["incidents"]) == 2
        eventually(lambda: len(receiver.received) == 3)
        ok(api.call("admin/drift/reset"))
        judge.script("I cannot grade this.")
        model.script(RIGHT)
        api.ask("count the books once more")
        eventually(lambda: "the judge gave no grades" in proxy.log)
        assert api.read("admin/drift")["needed"] == 11


def test_a_question_takes_a_small_model_from_the_judge(start_proxy, database, model):
    model.script(RIGHT, judging := Held())
    settings = SMALL | {"model_small": True, "answer_strategy": "direct", "source_name": "small"}
    with start_proxy(**settings) as proxy, proxy.connect(database) as connection:
        connection.execute("count the books")
        assert judging.arrived.wait(30)
        model.script(answering := Held(RIGHT), grades)
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(connection.execute, "count the books again")
            was_taken = judging.hung_up.wait(10)
            answering.release.set()
        assert was_taken
        assert answer.result().fetchall() == [(3,)]
        eventually(lambda: sum(p.startswith("Grade") for p in model.prompts) == 3)


def test_noise_is_no_drift_but_a_real_drop_is():
    def alarms(seed, later_share):
        chance = random.Random(seed)

        def scores(count, share):
            return [chance.uniform(0.8, 1) * (chance.random() < share) for _ in range(count)]

        baseline, later = scores(100, 0.8), scores(300, later_share)
        return any(has_dropped(baseline, later[n - 30 : n], 0.1) for n in range(30, 300, 3))

    assert sum(alarms(seed, 0.8) for seed in range(40)) <= 1
    assert all(alarms(seed, 0.3) for seed in range(40))


def test_eval_replays_what_was_verified(connection, postgres, database, nl2sql, model):
    replay = ("eval", "--verified", "--databases", postgres.url(database))
    assert "no verified example" in nl2sql(*replay).stderr
    for question, sql in {"count books": RIGHT, "count writers": WRONG}.items():
        connection.execute("SELECT nl2sql_teach(%s, %s)", [question, sql])
    model.script(RIGHT)
    report = nl2sql(*replay, "--fresh").stdout
    assert "changes: count writers" in report
    assert "changes: count books" not in report
    assert connection.execute("count writers").fetchall() == [(4,)]
