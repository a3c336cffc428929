"""The one resume engine, under `trainguard.Run` and every adapter. `resume.Resume` states its contract."""
