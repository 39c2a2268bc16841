"""8-bit linear layers for x86 CPUs.

Weights have one scale for each output channel, and activations one for each token, so quantization does not depend on
the rest of the batch. Both are first multiplied by a block Hadamard matrix. It is orthogonal, so it leaves their
product unchanged, and it spreads the outlier channels that would otherwise take up the whole integer range.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from transformers.activations import GELUTanh

from cycleprompt.providers.local.int8_kernels import MAX_WEIGHT, Int8Kernel

BLOCK_SIZE = 32
# Sibling layers that receive the same input, and can therefore share one matrix product.
FUSABLE_LAYERS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


@cache
def _build_hadamard_matrix() -> Any:
    matrix = torch.ones(1, 1, dtype=torch.float32)
    while len(matrix) < BLOCK_SIZE:
        matrix = torch.kron(matrix, torch.tensor([[1, 1], [1, -1]]))
    return matrix / BLOCK_SIZE**0.5


def _rotate_rows(rows: Any) -> tuple[Any, Any]:
    """Return the rotated matrix, and the largest magnitude in each of its rows."""
    rotated = (rows.reshape(-1, BLOCK_SIZE) @ _build_hadamard_matrix()).view(-1, rows.shape[-1])
    return rotated, torch.maximum(rotated.amax(-1, keepdim=True), rotated.amin(-1, keepdim=True).neg_()).add_(1e-12)


class Int8Product:
    """The outputs of one or more linear layers that have the same input."""

    def __init__(self, layers: Sequence[Any], kernel: type[Int8Kernel]) -> None:
        weight, maxima = _rotate_rows(torch.cat([layer.weight.detach() for layer in layers]).float())
        self._kernel = kernel(weight.mul_(MAX_WEIGHT / maxima).round_().to(torch.int8), maxima.flatten() / MAX_WEIGHT)
        self._widths = [layer.out_features for layer in layers]
        self._pending: tuple[Any, dict[int, Any]] = (None, {})

    def compute_output(self, inputs: Any, layer_index: int) -> Any:
        pending_inputs, outputs = self._pending
        if inputs is not pending_inputs or layer_index not in outputs:
            outputs = dict(enumerate(self._multiply(inputs).split_with_sizes(self._widths, -1)))
        output = outputs.pop(layer_index)
        self._pending = (inputs if outputs else None, outputs)
        return output

    def _multiply(self, inputs: Any) -> Any:
        rotated, maxima = _rotate_rows(inputs)
        return self._kernel.multiply(rotated.div_(maxima)).mul_(maxima).view(*inputs.shape[:-1], -1)


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """A replacement for `layer`, which is the layer at `layer_index` in `product`."""

    def __init__(self, layer: Any, product: Int8Product, layer_index: int) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self._bias = None if layer.bias is None else layer.bias.detach().float()
        self._product, self._layer_index = product, layer_index

    def forward(self, inputs: Any) -> Any:
        output = self._product.compute_output(inputs, self._layer_index)
        return output if self._bias is None else output.add_(self._bias)


def quantize_model(model: Any, kernel: type[Int8Kernel]) -> None:
    """Replace the linear layers of `model` in place, and convert its other weights to float32."""
    for parent in [module for module in model.modules() if type(module) is not torch.nn.Linear]:
        layers = {
            name: child
            for name, child in parent.named_children()
            if type(child) is torch.nn.Linear and child.in_features % BLOCK_SIZE == 0
        }
        groups: list[tuple[str, ...]] = [names for names in FUSABLE_LAYERS if layers.keys() >= set(names)]
        groups += [(name,) for name in layers if not any(name in names for names in groups)]
        for names in groups:
            product = Int8Product([layers[name] for name in names], kernel)
            for index, name in enumerate(names):
                parent.register_module(name, Int8Linear(layers[name], product, index))
        for name, child in list(parent.named_children()):
            if type(child) is GELUTanh:  # the exact function is four times as fast, and differs by less than 0.001
                parent.register_module(name, torch.nn.GELU())
    model.float()
