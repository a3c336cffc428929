"""Write a training log to stdout as fast as it is taken. Each line of stdin is a number of bytes to write."""

import random
import sys

random.seed(0)
block = "".join(
    f"2025-03-01 12:{step // 60 % 60:02}:{step % 60:02} INFO epoch {step // 500} step {step} "
    f"loss {random.random():.4f} grad_norm {random.random():.3f} lr 3.0e-04 {random.randrange(900)} it/s\n"
    for step in range(10_000)
).encode()

for turn in sys.stdin:
    for _ in range(-(-int(turn) // len(block))):
        sys.stdout.buffer.write(block)
    sys.stdout.buffer.flush()
    print("done", file=sys.stderr, flush=True)
