"""Resume a hand-written loop that goes through `trainguard.Run`."""
