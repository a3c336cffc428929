"""What every other package stands on: the C library, and the ways to hook Python and its modules."""
