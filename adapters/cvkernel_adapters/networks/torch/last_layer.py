"""Tell what a module's outputs mean: from `output=`, a plain last layer or the loss."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from cvkernel_adapters.networks.torch.feeding import Caller, Source

Meaning = Literal["logits", "probabilities", "log_probabilities", "log_rate", "values"]

_PROBED_ROWS = 16
_PLAIN_LAYERS: dict[type[nn.Module], Meaning] = {
    **dict.fromkeys((nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d), "logits"),
    **dict.fromkeys((nn.Sigmoid, nn.Softmax), "probabilities"),
    **dict.fromkeys((nn.LogSigmoid, nn.LogSoftmax), "log_probabilities"),
}
_SQUASHES: tuple[tuple[Callable[[Tensor], Tensor], Meaning], ...] = (
    (torch.sigmoid, "probabilities"),
    (lambda scores: scores.softmax(1), "probabilities"),
    (nn.functional.logsigmoid, "log_probabilities"),
    (lambda scores: scores.log_softmax(1), "log_probabilities"),
)


@dataclass(frozen=True, eq=False)
class Ending:
    """A module's `output` for its first rows, and what its last layer says that it means.

    `linear` names the layer if the output always comes straight from a linear one that is used
    nowhere else.
    """

    output: Tensor
    in_training: Meaning | None
    in_eval: Meaning | None
    linear: str | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row's output."""
        return tuple(self.output.shape[1:])

    @property
    def squashes_in_eval(self) -> bool:
        """Whether the module trains on logits, and does more to them only in eval mode."""
        return self.in_training == "logits" != self.in_eval

    @property
    def sums_to_one(self) -> bool:
        """Whether each row's outputs are shares of a whole."""
        totals = self.output.reshape(len(self.output), -1).sum(1)
        return bool(((totals - 1).abs() < 0.01).all())


def find_ending(call: Caller, source: Source) -> Ending:
    """Run the module on a few rows in both modes, which also gives lazy layers their weights."""
    module, rows = call.module, np.arange(min(source.n_rows, _PROBED_ROWS))
    module.eval()
    output, in_eval, linear = _probe(call, source, rows)
    if not any(weight.requires_grad for weight in module.parameters()):
        raise ValueError("The module has no trainable weights.")
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    module.train()
    for layer in module.modules():
        # Without these, the two outputs can be compared.
        if isinstance(layer, nn.modules.batchnorm._BatchNorm | nn.modules.dropout._DropoutNd):
            layer.eval()
    trained, in_training, trained_linear = _probe(call, source, rows)
    if in_eval is None and (squashed := _squashed(trained, output)):
        in_training, in_eval = "logits", squashed
    module.eval()
    with torch.no_grad():
        for buffer, value in buffers:
            buffer.copy_(value)
    return Ending(output, in_training, in_eval, linear if linear == trained_linear else None)


def _probe(call: Caller, source: Source, rows: Any) -> tuple[Tensor, Meaning | None, str | None]:
    """Return the output, its meaning, and the linear layer that alone gives it."""
    names: list[str] = []
    last: list[Any] = []
    layers = dict(call.module.named_modules())

    def note(name: str, given: Tensor) -> None:
        names.append(name)
        last[:] = given, given.clone(), _version(given)  # what follows may change it in place

    hooks = [
        layer.register_forward_hook(lambda _, __, given, name=name: note(name, given))
        for name, layer in layers.items()
        if _plain_kind(layer) is not None
    ]
    try:
        with torch.no_grad():
            output = call(source, rows)
    finally:
        for hook in hooks:
            hook.remove()
    meaning: Meaning | None = "logits" if call.names_logits else None
    if not last or last[0].numel() != output.numel():
        return output, meaning, None
    name, (given, value, version) = names[-1], last
    layer, flat = layers[name], output.reshape(len(rows), -1)
    value, kind = value.reshape(flat.shape).to(flat), _plain_kind(layer)
    is_untouched = given.data_ptr() == output.data_ptr() and _version(given) == version
    if is_untouched and torch.equal(value, flat):
        is_alone = names.count(name) == 1 and _owns_weights(layer, call)
        return output, kind, name if is_alone else None
    return output, (_squashed(value, flat) if kind == "logits" else None) or meaning, None


def _version(tensor: Tensor) -> int:
    """Count the changes in place. No layer that is trained gives an inference tensor."""
    return 0 if tensor.is_inference() else tensor._version


def _squashed(scores: Tensor, output: Tensor) -> Meaning | None:
    """Tell what an output is, if it is a sigmoid or softmax of the scores, or the log of one."""
    scores, output = scores.reshape(len(scores), -1), output.reshape(len(output), -1)
    if scores.shape != output.shape or torch.allclose(scores, output):
        return None
    matches = (
        kind for squash, kind in _SQUASHES if torch.allclose(squash(scores), output, 1e-5, 1e-6)
    )
    return next(matches, None)


def _plain_kind(layer: nn.Module) -> Meaning | None:
    """Tell what a layer gives if it computes as one of torch's own. Lazy layers do."""
    forward = inspect.getattr_static(layer, "forward")
    return next((kind for own, kind in _PLAIN_LAYERS.items() if own.forward is forward), None)


def _owns_weights(layer: nn.Module, call: Caller) -> bool:
    """Tell whether a linear layer trains a weight and a bias that no other layer has."""
    if type(layer) is not nn.Linear or layer.bias is None or layer._forward_hooks:
        return False
    everywhere = [id(p) for _, p in call.module.named_parameters(remove_duplicate=False)]
    own = (layer.weight, layer.bias)
    return all(weight.requires_grad and everywhere.count(id(weight)) == 1 for weight in own)


def read_scores(
    ending: Ending, said: Meaning | None, by_loss: Meaning | None, one_of: bool
) -> Meaning:
    """Return what a classifier's outputs mean. With `one_of`, they choose one class of several."""
    if said is not None:
        return said
    if ending.in_eval in ("probabilities", "log_probabilities"):
        return ending.in_eval
    is_shares = one_of and ending.sums_to_one and ending.output.min() >= 0
    is_in_doubt = ending.in_training is not None or (is_shares and by_loss != "probabilities")
    if ending.in_eval is not None or not is_in_doubt:
        if found := by_loss or ending.in_eval:
            return found
        if one_of and ending.output.min() < 0:  # a softmax reads log-probabilities rightly too
            return "logits"
    raise ValueError(
        "The module doesn't end in a plain layer in eval mode, so its outputs could be logits or "
        'probabilities. Pass output="logits", "probabilities" or "log_probabilities".'
    )
