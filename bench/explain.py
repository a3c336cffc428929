"""How fast `trainguard explain` reads, beside `grep -i` for five common error strings. About a minute."""

from __future__ import annotations

import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import PROGRAM, ROOT, describe_machine, print_table

GREP = ["grep", "-ciE", "error|traceback|killed|segmentation fault|out of memory"]
FAILURE = b"Traceback (most recent call last):\nRuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR\n"
MB = 1_000_000


def training_output() -> bytes:
    """A megabyte of progress bars, metrics and warnings."""
    generator = random.Random(0)
    lines = []
    for step in range(4000):
        loss = generator.random()
        lines += [
            f"Epoch 3: {step % 100}%|████▌     | {step}/4000 [01:12<02:40, 3.71it/s, loss={loss:.3f}]\r",
            f"10:{step % 60:02}:07,120 INFO [rank0]: iter: {step} total_loss: {loss:.4f} lr: 0.00125 ",
            f"time: {generator.random():.4f} data_time: 0.0074 max_mem: 14728M\n",
            f"{{'loss': {loss:.4f}, 'grad_norm': {generator.random()}, 'epoch': 0.52}}\n",
        ]
        if step % 200 == 0:
            lines.append(
                "/env/lib/site-packages/torch/nn/functional.py:12: UserWarning: this is deprecated\n"
            )
    return "".join(lines).encode()


def rule_samples() -> bytes:
    """The worst that a log can be: every line matches a rule."""
    lines = [
        line for path in sorted(ROOT.glob("rules/*.rules")) for line in path.read_bytes().splitlines(True)
    ]
    return b"".join(line[8:] for line in lines if line.startswith(b"sample "))


def write(path: Path, block: bytes, size: int) -> None:
    with path.open("wb") as file:
        for at in range(0, size, len(block)):
            file.write(block[: size - at])
        file.write(FAILURE)


def seconds(command: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, capture_output=True, check=True, env={"LC_ALL": "C", "PATH": "/usr/bin:/bin"})
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_memory(path: Path) -> str:
    """Read while the program waits for more input: a child's ru_maxrss would count this Python too."""
    with subprocess.Popen(
        [PROGRAM, "explain", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as child:
        subprocess.run(["cat", str(path)], stdout=child.stdin, check=True)
        status = Path(f"/proc/{child.pid}/status").read_text()
    return f"{int(status.split('VmHWM:')[1].split()[0]) / 1000:.1f} MB"


def main() -> None:
    output = training_output()
    one_line = output.replace(b"\n", b" ").replace(b"\r", b" ")
    logs = [
        ("training output", output, MB // 5),
        ("training output", output, 100 * MB),
        ("training output", output, 1000 * MB),
        ("one endless line", one_line, 100 * MB),
        ("one endless line", one_line, 400 * MB),
        ("every line an error", rule_samples(), 20 * MB),
        ("every line an error", rule_samples(), 80 * MB),
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        for name, block, size in logs:
            write(path, block, size)
            runs = 21 if size < MB else 3
            ours, grep = (seconds([*command, str(path)], runs) for command in ([PROGRAM, "explain"], GREP))
            rate = f"{size / MB / ours:.0f} MB/s"
            rows.append(
                [name, f"{size / MB:g} MB", f"{ours:.3f} s", rate, peak_memory(path), f"{grep:.3f} s"]
            )
    print_table(describe_machine(), ["Log", "Size", "explain", "Rate", "Peak memory", "grep"], rows)


if __name__ == "__main__":
    main()
