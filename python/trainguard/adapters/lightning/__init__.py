"""The adapter for PyTorch Lightning."""
