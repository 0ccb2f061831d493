"""Cross-validate a recurrent network on text, tokens or numeric sequences."""

from cvkernel_adapters.networks.rnn.adapter import RNNAdapter

__all__ = ["RNNAdapter"]
