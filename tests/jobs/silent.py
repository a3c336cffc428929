"""A tiny resumable job that goes silent in the ways named: healthy ones, or hangs.

    python silent.py OUTPUT_FOLDER SECONDS WAY... [--resume PATH]

It saves every 10 steps. The first way strikes at step 15, the next at 25, and so on; each only once.
"""

import argparse
import asyncio
import concurrent.futures
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import torch

import faults

parser = argparse.ArgumentParser()
parser.add_argument("out", type=Path)
parser.add_argument("seconds", type=float)
parser.add_argument("ways", nargs="+")
parser.add_argument("--resume")
arguments = parser.parse_args()
SECONDS, DEVICE = arguments.seconds, "cuda" if arguments.ways[0].startswith("gpu-") else "cpu"


def compute():
    values, until = torch.rand(200, 200), time.monotonic() + SECONDS
    while time.monotonic() < until:
        values = torch.linalg.qr(values + torch.rand(200, 200)).Q


def poll():
    for _ in range(int(SECONDS * 4)):
        time.sleep(0.25)


def scan():
    until = time.monotonic() + SECONDS
    while time.monotonic() < until:
        Path(__file__).read_bytes()
        time.sleep(0.005)


def download():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        threading.Timer(SECONDS, server.accept()[0].close).start()
        client.recv(1)


def in_a_thread(work):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(work).result()


def await_child():
    code = f"import time\nend, n = time.monotonic() + {SECONDS}, 0\nwhile time.monotonic() < end: n += 1"
    subprocess.run([sys.executable, "-c", code], check=True)


def compile_model():
    def slow_backend(graph, inputs):
        compute()
        return graph

    torch.compile(lambda x: x.sin() + 1, backend=slow_backend)(torch.ones(3))


def validate():
    until = time.monotonic() + SECONDS
    with torch.no_grad():
        while time.monotonic() < until:
            model.layer(torch.ones(4, 4))
            time.sleep(0.01)


class SlowToSave:
    def __reduce__(self):
        poll()
        return int, ()


def python_spin():
    while True:
        pass


def deadlock_beside_a_logger():
    def log():
        while True:
            print("still here", flush=True)
            time.sleep(0.1)

    threading.Thread(target=log, daemon=True).start()
    threading.Event().wait()


def gpu_work():
    values, until = torch.rand(8192, 8192, device="cuda"), time.monotonic() + SECONDS
    while time.monotonic() < until:
        (values @ values).softmax(1).sum().item()


def gpu_graph():
    graph, until = torch.cuda.CUDAGraph(), time.monotonic() + SECONDS
    with torch.cuda.graph(graph):
        torch.cuda._sleep(10**8)
    while time.monotonic() < until:
        graph.replay()
        torch.cuda.synchronize()


def gpu_spin():
    torch.cuda._sleep(2**62)
    torch.ones(1, device="cuda").item()


BETWEEN_STEPS = {
    "sleep": lambda: time.sleep(SECONDS),
    "timed-wait": lambda: threading.Event().wait(SECONDS),
    "poll": poll,
    "compute": compute,
    "scan": scan,
    "download": download,
    "thread": lambda: in_a_thread(compute),
    "thread-download": lambda: in_a_thread(download),
    "asyncio": lambda: asyncio.run(asyncio.sleep(SECONDS)),
    "child": await_child,
    "validate": validate,
    "save": lambda: torch.save(SlowToSave(), arguments.out / "slow.pt"),
    "debugger": lambda: breakpoint(),
    "input": input,
    "result-deadlock": faults.deadlock,
    "logger-deadlock": deadlock_beside_a_logger,
    "gpu-work": gpu_work,
    "gpu-graph": gpu_graph,
    "gpu-spin": gpu_spin,
}
IN_FORWARD = {
    "compile": compile_model,
    "compiler-child": await_child,
    "deadlock": faults.deadlock,
    "spin": python_spin,
    "native-spin": faults.spin,
    "stop": faults.stop,
}
IN_WORKER = {"slow-worker": poll, "stuck-worker": faults.deadlock}


def strike(ways, step):
    index, remainder = divmod(step - 15, 10)
    if remainder or not 0 <= index < len(arguments.ways) or arguments.ways[index] not in ways:
        return
    struck = arguments.out / f"{step}.struck"
    if not struck.exists():
        struck.touch()
        ways[arguments.ways[index]]()


class Steps(torch.utils.data.Dataset):
    def __getitem__(self, step):
        strike(IN_WORKER, step)
        return step


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, step):
        strike(IN_FORWARD, step)
        return self.layer(torch.full((4,), step / 100, device=DEVICE))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    arguments.out.mkdir(exist_ok=True)
    if "start" in arguments.ways:
        scan()
    model = Model().to(DEVICE)
    optimizer = torch.optim.Adam(model.parameters())
    first = 1
    if arguments.resume:
        state = torch.load(arguments.resume)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["step"] + 1

    steps = range(first, 10 * len(arguments.ways) + 11)
    workers = int(any(way in IN_WORKER for way in arguments.ways))
    for step in torch.utils.data.DataLoader(Steps(), None, sampler=steps, num_workers=workers):
        optimizer.zero_grad()
        model(step).square().backward()
        optimizer.step()
        faults.record_step(arguments.out, step)
        strike(BETWEEN_STEPS, step)
        if step % 10 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, arguments.out / "last.pt")

    print("final weights", model.layer.weight.detach().sum().item().hex(), flush=True)
    if "exit" in arguments.ways:
        threading.Thread(target=threading.Event().wait).start()
