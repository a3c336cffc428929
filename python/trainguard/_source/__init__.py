"""Read the user's script: its source, its frames and their variables."""
