"""Runs a case on PyTorch and on our kernels. These modules import torch."""
