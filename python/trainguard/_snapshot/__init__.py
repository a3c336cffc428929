"""Copy the training state into memory that the supervisor owns, and load it from there."""
