"""Give a restarted job the same files, folders and names as an undisturbed one would have."""
