"""Follow PyTorch's steps, and the losses and weights that they lead to."""
