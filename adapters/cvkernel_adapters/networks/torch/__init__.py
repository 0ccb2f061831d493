"""Cross-validate any `torch.nn.Module`."""

from cvkernel_adapters.networks.torch.adapter import TorchAdapter

__all__ = ["TorchAdapter"]
