"""--on-event: a command of the user's hears of what happens to a run."""

import http.server
import json
import os
import re
import shlex
import shutil
import signal
import sys
import threading
import urllib.parse
from pathlib import Path

import pytest

from support import ROOT, is_alive, python, status, trainguard, wait_until
from support.runs import CONTROLS, HOSTILE, start_stepping, stepping

pytestmark = [pytest.mark.windows, pytest.mark.sanitized]

COLLECT = f"'{sys.executable}' -S -c \"import sys; open('events', 'ab').write(sys.stdin.buffer.read())\""
RAISES = "import os; raise ValueError(os.environ['WORDS'])"


def events():
    lines = Path("events").read_text().splitlines(keepends=True) if Path("events").exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def kinds():
    return [event["event"] for event in events()]


@pytest.mark.slow
@pytest.mark.wine
def test_a_failure_and_its_recovery_are_told_in_order_before_we_exit():
    Path("end").touch()
    done = trainguard("run", "--on-event", COLLECT, "--", *stepping(failures=1))
    assert (done.returncode, kinds()) == (0, ["start", "failure", "resume", "finish"]), done.stderr
    _, failure, resume, finish = events()
    assert failure["verdict"] == status()["attempts"][0]["verdict"]
    assert (failure["attempt"], failure["step"], failure["exit_code"]) == (1, 1, 137)
    assert resume["message"].startswith("restarting from zero")
    assert re.fullmatch(r"finished at step 1 after .* and 2 attempts", finish["message"])
    assert Path(finish["folder"]).samefile(status()["folder"])
    released = json.loads((ROOT / "tests/fixtures/event-1.json").read_text())
    assert {name: type(failure[name]) for name in released} == {
        name: type(released[name]) for name in released
    }


@pytest.mark.slow
def test_a_jobs_words_stay_text_and_the_command_is_never_stored_or_passed_on(monkeypatch):
    # PyTorch may have set this in an earlier test. Printed beside the error, it suggests the compiler.
    monkeypatch.delenv("TORCHINDUCTOR_CACHE_DIR", raising=False)
    job = python("import os; print(dict(os.environ)); " + RAISES)
    env = {"WORDS": HOSTILE, "TRAINGUARD_ON_EVENT": COLLECT + " https://hook/T0PSECRET"}
    done = trainguard("run", "--keep-env", "TRAINGUARD_*", "--", *job, env=env)
    assert kinds() == ["start", "failure", "give-up"]
    failure = events()[1]
    assert "<!channel> $(touch pwned) `touch pwned`" in failure["message"]
    assert ("&lt;!channel&gt;" in failure["text"], "<" in failure["text"]) == (True, False)
    assert not (CONTROLS | {"\n"}) & set(failure["message"] + failure["verdict"]["evidence"][0]["text"])
    assert not Path("pwned").exists()
    stored = b"".join(path.read_bytes() for path in Path(".trainguard").rglob("*") if path.is_file())
    assert "T0PSECRET" not in stored.decode(errors="replace") + done.stdout + done.stderr

    assert "this run had --on-event" in trainguard("resume", env={"WORDS": ""}).stderr
    assert len(events()) == 3
    journal = Path(status()["folder"], "journal.0.jsonl")
    journal.write_text(journal.read_text().replace("import os;", r"\u001b[2J\u001b]0; $(touch pwned)"))
    trainguard("resume", env=env)
    assert kinds()[3:] == ["start", "failure", "give-up"]
    assert not re.search(r"\\u00[019]", Path("events").read_text())


@pytest.mark.slow
@pytest.mark.posix
def test_a_hang_is_warned_of_and_ctrl_c_does_not_end_the_command_that_tells_of_it(start):
    process = start(
        *("run", "--hang-after", 0.6, "--max-restarts", 0, "--on-event", "sh -c 'cat /dev/stdin >> events'"),
        *("--", "sleep", 600),
    )
    process.wait()
    assert kinds() == ["start", "hang-warning", "failure", "give-up"]

    Path("events").unlink()
    gated = "sh -c 'touch begun; until test -e gate; do sleep 0.05; done; cat >> events'"
    options = ("--on-event", gated, "--event-timeout", 600)
    process = start_stepping(start, *options, start_new_session=True)
    wait_until(Path("begun").exists)
    os.killpg(process.pid, signal.SIGTERM)
    wait_until(lambda: status()["state"] == "interrupted")
    Path("gate").touch()
    assert (process.wait(), kinds()) == (143, ["start", "interrupt"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "timeout", "complaint"),
    [
        ("no-such-program", 600, "no-such-program cannot be started"),
        (f"'{sys.executable}' -S -c \"import sys; print('noise'); sys.exit('refused')\"", 600, "1: refused"),
        pytest.param(
            f"'{sys.executable}' -S -c \"import time; time.sleep(600)\"",
            0.3,
            "took over 0.3 s",
            marks=pytest.mark.wine,
        ),
    ],
    ids=["missing", "failing", "stuck"],
)
def test_a_broken_command_is_told_of_once_and_the_job_is_not_affected(command, timeout, complaint):
    options = ("--on-event", command + " https://hook/T0PSECRET", "--event-timeout", timeout)
    done = trainguard("run", *options, "--", *python("print('trained')"))
    assert (done.returncode, done.stdout.split(), done.stderr.count("--on-event:")) == (0, ["trained"], 1)
    assert (complaint in done.stderr, "T0PSECRET" in done.stderr) == (True, False)


@pytest.mark.slow
@pytest.mark.posix
def test_a_stuck_command_holds_up_no_restart_and_a_signal_ends_it_with_its_children(start):
    Path("end").touch()
    options = (
        "--on-event",
        "sh -c 'sleep 600 & echo $! > next; mv next child; wait'",
        "--event-timeout",
        600,
    )
    process = start_stepping(start, *options, failures=1)
    wait_until(lambda: status()["state"] == "finished" and Path("child").exists())

    def has_given_up():
        process.terminate()
        return process.poll() is not None

    wait_until(has_given_up)
    assert process.returncode == 0
    wait_until(lambda: not is_alive(int(Path("child").read_text())))


def test_shell_syntax_in_the_command_is_refused():
    done = trainguard("run", "--on-event", "cat >> events", "--", "train")
    assert (done.returncode, "no shell reads it" in done.stderr) == (125, True)


@pytest.fixture
def server():
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((urllib.parse.urlsplit(self.path), self.headers, body))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", requests
        listener.shutdown()


def run_documented(service, server):
    """The docs' own example for a service, sent to our server. Returns the request for the failure."""
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    (line,) = re.findall(rf"trainguard run .*{service}.*", (ROOT / "docs/guide.md").read_text())
    address, requests = server
    words = shlex.split(line.replace(service, address))
    assert "https:" not in " ".join(words)
    Path("train.py").write_text(RAISES)
    done = trainguard(*words[1:-2], sys.executable, words[-1], env={"WORDS": HOSTILE, "no_proxy": "*"})
    assert (len(requests), "--on-event" in done.stderr) == (3, False), done.stderr
    return requests[1]


@pytest.mark.slow
@pytest.mark.posix
def test_the_ntfy_example_fills_its_templates(server):
    address, _, body = run_documented("https://ntfy.sh", server)
    query = dict(urllib.parse.parse_qsl(address.query))
    assert (address.path, query.pop("tpl"), len(body) < 4096) == ("/YOUR-TOPIC", "1", True)
    filled = {name: json.loads(body)[re.fullmatch(r"{{\.(\w+)}}", query[name])[1]] for name in query}
    assert filled["title"].startswith(Path.cwd().name + " on ")
    assert re.match(r"attempt 1 failed.*cause: .*ValueError: <img", filled["message"])


@pytest.mark.slow
@pytest.mark.posix
def test_the_slack_example_posts_escaped_text(server):
    _, headers, body = run_documented("https://hooks.slack.com", server)
    posted = json.loads(body)
    assert (headers["Content-Type"], posted["mrkdwn"]) == ("application/json", False)
    assert re.search(r"attempt 1 failed.*&lt;!channel&gt;", posted["text"])
    assert not {"channel", "username", "blocks", "attachments", "thread_ts"} & set(posted)
