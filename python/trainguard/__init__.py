"""trainguard's layer inside the job. `trainguard run` loads it; a script has no need to import it."""
