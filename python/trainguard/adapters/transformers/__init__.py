"""The adapter for the Hugging Face Trainer."""
