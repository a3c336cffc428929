"""Hooks in Python and PyTorch that `_bootstrap` installs, and that no other package calls."""
