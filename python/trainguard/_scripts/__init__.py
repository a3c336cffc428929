"""Scripts that the `trainguard` command runs in the user's Python. Nothing imports them."""
