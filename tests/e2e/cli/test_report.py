"""`trainguard report`: what it tells, that a job's text stays text, and that secrets stay out."""

import base64
import hashlib
import json
import os
import re
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import BUILD, JOBS, ROOT, python, status, trainguard, wait_until

pytestmark = pytest.mark.windows

FIXTURES = ROOT / "tests" / "fixtures"
HOSTILE = [
    '</pre></code><script>alert(1)</script><img src=x onerror="alert(2)"> &amp; <!--',
    "\x1b[31mred\x1b[0m \x1b]0;title\x07 \u202egnp.exe\u202c",
    "``` ```` `a` ``b *bold* _it_ ~~gone~~ [link](https://example.invalid) ![i](x) </details> | a | b |",
    "@someone @org/team #123 GH-45 :smile: www.example.invalid $x^2$ \\* (`@a`) `@b`_c_",
    "$(touch made) `touch made` ; touch made",
]
# In pieces, so that no scanner takes them for real ones.
TOKEN, PASSWORD = "hf_" + "aB3" * 12, "hunter2" + "hunter2"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.elements, self.text, self.outside_code, self.style, self.open = [], "", "", "", []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "style" in self.open:
            self.style += data
            return
        self.text += data
        self.outside_code += "" if {"code", "pre"} & set(self.open) else data

    def having(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def write(name, run="run", **options):
    done = trainguard("report", run, "-o", name, **options)
    assert (done.returncode, done.stdout.strip()) == (0, name), done.stderr
    return Path(name).read_bytes().decode()


def render(markdown):
    parser = pytest.importorskip("markdown_it").MarkdownIt
    return Page(parser("commonmark").enable(["table", "strikethrough"]).render(markdown))


def copy_run(fixture="run-samples-1", change=lambda record: None, **files):
    shutil.copytree(FIXTURES / fixture, "run")
    journal = Path("run/journal.0.jsonl")
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    for record in records:
        change(record)
    journal.write_text("".join(json.dumps(record) + "\n" for record in records))
    Path("run/attempt-1").mkdir()
    for name, text in files.items():
        Path("run/attempt-1", name.replace("_", ".")).write_bytes(text.encode(errors="surrogateescape"))


def say_everywhere(lines):
    """Puts the lines into each field that a job can fill."""
    line = " ".join(lines)

    def change(record):
        if record["record"] == "run":
            record.update(command=["python", *lines], working_folder=lines[0], variables=[f"A={line}"])
        elif record["record"] == "platform":
            record.update(system=lines[0], gpus=lines[2], software="\n".join(lines))
        elif record["record"] == "end":
            record["reason"] = line
        elif record["record"] == "outcome":
            evidence = [{"line": at or None, "text": each, "meaning": each} for at, each in enumerate(lines)]
            others = [{"cause": "code.error", "experiment": each} for each in lines]
            record["verdict"].update(evidence=evidence, alternatives=others, next_steps=lines)
            record["saving"] = "\n".join(lines)

    text = "\n".join([*lines, "```", "~~~", *lines])
    copy_run(change=change, output_log=text, crash_txt=text, reproducer_py=text)


@pytest.mark.slow
@pytest.mark.wine
def test_a_job_is_sampled_and_its_report_shows_the_spike_the_nan_and_the_gpu():
    nvml = {"TRAINGUARD_NVML": str(next((BUILD / "tests").glob("*fake_nvml.*"))), "FAKE_NVML": "gpu"}
    assert trainguard("run", "--", sys.executable, JOBS / "plotted.py", env=nvml).returncode == 1
    folder = Path(status()["folder"])
    version, *samples = map(json.loads, (folder / "samples.0.jsonl").read_text().splitlines())
    highest = {name: max(each.get(name, 0) for each in samples) for sample in samples for name in sample}
    assert version == {"version": 1}
    assert [sum(each.get(name, 0) for each in samples) for name in ("losses", "nans")] == [19, 1]
    assert (highest["step"], highest["loss_high"]) == (20, 50)
    assert (highest["gpu_memory"], highest["gpu_load"], highest["gpu_celsius"]) == (9e9, 73, 66)
    assert 0 < highest["job_memory"] < highest["memory_limit"]

    assert Path(trainguard("report").stdout.strip()) == folder / "report.html"
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert re.search("The run failed at step 20 after .*: an error in the job's code", page.text)
    assert "Loss over time, between 0.05 and 50, and at times not finite" in page.having("aria-label")
    markdown = write("bug.md", folder)
    for fact in ("ValueError: the last batch is empty", "Fake GPU", "999.01", sys.version.split()[0]):
        assert fact in markdown


@pytest.mark.slow
@pytest.mark.posix
def test_the_plotted_loss_is_pytorchs_without_the_scalers_factor_and_versions_are_recorded():
    job = python("""
        import torch
        weight = torch.ones(1, requires_grad=True)
        optimizer, scaler = torch.optim.SGD([weight], lr=0), torch.amp.GradScaler("cpu", growth_interval=10)
        for step in range(50):
            scaler.scale((weight * 0.75).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() > 65536
        print(torch.__version__)
    """)
    done = trainguard("run", "--dir", "run", "--", *job)
    assert (done.returncode, done.stderr) == (0, "")
    samples = [json.loads(line) for line in Path("run/samples.0.jsonl").read_text().splitlines()]
    assert {each[end] for each in samples if "loss" in each for end in ("loss_low", "loss_high")} == {0.75}
    assert sum(each.get("losses", 0) for each in samples) >= 4
    assert f"**PyTorch:** `{done.stdout.strip()}`" in write("bug.md")


@pytest.mark.posix
def test_versions_are_read_from_lazy_modules_without_waking_them():
    Path("deepspeed.py").write_text("open('woken', 'w').close()")
    job = python("""
        import importlib.util, sys
        from types import ModuleType, SimpleNamespace
        from trainguard._core import versions
        spec = importlib.util.spec_from_file_location("deepspeed", "deepspeed.py")
        sys.modules["deepspeed"] = importlib.util.module_from_spec(spec)
        importlib.util.LazyLoader(spec.loader).exec_module(sys.modules["deepspeed"])
        sys.modules["transformers"] = ModuleType("transformers")
        sys.modules["transformers"]._objects = {"__version__": "5.1"}
        sys.modules["torch"] = SimpleNamespace(__version__="2.9", version=SimpleNamespace(cuda=None), _C=None)
        versions.send()
        del sys.modules["torch"], sys.modules["deepspeed"]
    """)
    assert trainguard("run", "--dir", "run", "--", *job).returncode == 0
    assert "**transformers:** `5.1`" in write("bug.md")
    assert not Path("woken").exists()


def test_a_run_without_steps_is_reported_while_it_goes_and_afterwards(start):
    job = python(
        "import os, time\nopen('began', 'w').close()\nwhile not os.path.exists('end'): time.sleep(0.05)"
    )
    process = start("run", "--dir", "run", "--", *job)
    wait_until(Path("began").exists)
    assert re.search("The run is still going after .* with no failure", Page(write("now.html")).text)
    Path("end").touch()
    process.communicate()
    page = Page(write("now.html"))
    assert "The run finished after" in page.text
    assert not [label for label in page.having("aria-label") if label.startswith(("Steps", "Loss"))]


@pytest.mark.parametrize(
    ("fixture", "words"),
    [
        ("run-1", ["finished at step 120 after 13 s, through 1 crash and 1 hang.", "waiting for a lock"]),
        ("run-remedies-1", ["one-compile-worker worked", "clear-compile-cache did not help"]),
        ("run-samples-1", ["failed at step 20", "Fake GPU", "999.01", "3.12.15"]),
    ],
)
def test_released_run_folders_are_reported_in_both_forms(fixture, words):
    page, markdown = Page(write("r.html", FIXTURES / fixture)), write("r.md", FIXTURES / fixture)
    assert [each for each in words if each not in page.text or each not in markdown] == []
    plots = [label.split(" over time")[0] for label in page.having("aria-label")]
    assert ("GPU temperature" in plots, "Loss" in plots) == (fixture == "run-samples-1",) * 2
    assert {link[1:] for link in page.having("href")} <= set(page.having("id"))


def test_the_page_runs_and_fetches_nothing_whatever_the_job_wrote():
    say_everywhere(HOSTILE)
    markup = write("r.html")
    page = Page(markup)
    assert not page.open
    assert not {tag for tag, _ in page.elements} & {"script", "img", "link", "iframe"}
    assert not [
        name for _, found in page.elements for name in found if name.startswith(("on", "src", "style"))
    ]
    assert all(link.startswith("#") for link in page.having("href"))
    digest = base64.b64encode(hashlib.sha256(page.style.encode()).digest()).decode()
    assert page.having("content")[0].startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not re.search("[\x00-\x08\x0b-\x1f\u202a-\u202e]", markup)
    for line in (HOSTILE[0], "red ?]0;title? [U+202E]gnp.exe[U+202C]", *HOSTILE[2:]):
        assert f"\n{line}\n" in page.text
    assert not Path("made").exists()


def test_in_markdown_whatever_the_job_wrote_is_code_or_plain_words():
    say_everywhere(HOSTILE)
    markdown = write("r.md")
    page = render(markdown)
    ours = {"h2", "p", "ul", "li", "strong", "code", "pre", "details", "summary"}
    assert {tag for tag, _ in page.elements} == ours
    assert not re.search(r"[@#$<>*_~|\[]|GH-\d|:\w+:|www\.|://", page.outside_code)
    assert not re.search("[\x00-\x08\x0b-\x1f\u202a-\u202e]", markdown)
    assert page.text.count(f"\n```\n~~~\n{HOSTILE[0]}\n") == 3
    assert page.outside_code.rstrip().endswith(f"Made by {trainguard('--version').stdout.strip()}.")


def test_secrets_are_in_neither_form_and_people_and_machines_are_not_in_the_markdown():
    secrets = [f"{TOKEN[:9]}\x1b[1m{TOKEN[9:]}", f"--password {PASSWORD}", "only-in-a-variable"]
    people = [
        "/home/student/data",
        "student@bench-7",
        r"C:\Users\Jo Doe\runs",
        "on bench-7.lab.example.invalid",
    ]
    say_everywhere([*secrets, *people])
    variables = {"MY_API_KEY": "only-in-a-variable"}
    page, markdown = write("r.html", env=variables), write("r.md", env=variables)
    assert not re.search(f"{TOKEN[9:]}|{PASSWORD}|only-in-a", page + markdown)
    assert not re.search("student|bench-7|Doe|lab.example", markdown)
    assert "~/data" in markdown
    assert "/home/student/data" in page
    assert "before you share it" in page
    assert "before you share it" in markdown.splitlines()[0]


def test_the_markdown_fits_in_an_issue_however_much_there_is():
    say_everywhere(["`" * 390 + " @x" * 3] * 8)
    for name in ("output.log", "crash.txt", "reproducer.py"):
        Path("run/attempt-1", name).write_bytes(b"\xe2\x80\xae`" * 40 * 3000 + b"\n\xff\0 the last words\n")
    markdown = write("r.md")
    assert len(markdown.replace("\n", "\r\n")) < 65536
    assert "?? the last words" in markdown
    assert "`" * 81 not in markdown  # GitHub would not take it for the start of code


def test_the_log_is_shown_as_a_terminal_left_it_and_the_reproducer_whole():
    script = "import torch\n\n" + "torch.ones(1)\n" * 500
    log = "early\n" * 30000 + "".join(f"\r{share}% done" for share in range(101)) + "\r\nlast\r\n"
    copy_run(output_log=log, reproducer_py=script)
    markdown = write("r.md")
    assert "\nearly\n100% done\nlast\n```" in markdown
    assert f"\n{script}```" in markdown


def test_only_a_report_that_nobody_edited_is_replaced():
    copy_run()
    first = write("bug.md")
    assert write("bug.md") == first
    for text in ("My notes", first.replace("## Summary", "## What I saw")):
        Path("bug.md").write_bytes(text.encode())
        done = trainguard("report", "run", "-o", "bug.md")
        assert (done.returncode, Path("bug.md").read_bytes().decode()) == (125, text)
        assert "bug.md is there already" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "-o", "report.pdf"], "must end in .html"),
        (["run", "-o", "nowhere/r.md"], "nowhere"),
        (["run", "r.md"], "name the file with -o"),
        ([], "there is no run"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(arguments, words):
    copy_run()
    done = trainguard("report", *arguments)
    assert (done.returncode, os.listdir()) == (125, ["run"])
    assert words in done.stderr


def test_samples_of_a_later_format_cost_only_the_plots():
    copy_run()
    Path("run/samples.0.jsonl").write_text('{"version":2}\n')
    assert "from a later trainguard" in Page(write("r.html")).text
