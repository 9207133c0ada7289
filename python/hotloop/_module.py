"""Layers that are their forward pass alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hotloop import _core
from hotloop._checks import listed, string
from hotloop._layers import Link, make_layer
from hotloop._var import Var, of_var
from hotloop.init import Initializer

if TYPE_CHECKING:
    from hotloop._layers import AnyLayer


class Module(Link, ABC):
    """The base of layers that are written in Python.

    `forward` is called when the module is put into a model, and its operations are recorded. The backward
    pass, files and exports follow from that record, and no Python runs in a step. Like any layer, a module is
    a description: each place that it has in a model gets parameters of its own.
    """

    input_width: int | None = None
    """A model's first layer must state this. It then takes [rows, input_width], wherever it stands."""

    @abstractmethod
    def forward(self, x: Var) -> Var:
        """Takes and gives Vars whose first axis is the rows. `x` is shaped as the layer before left it."""

    @staticmethod
    def parameter(
        name: str, shape: int | Sequence[int], init: Initializer | None = None, fixed: bool = False
    ) -> Var:
        """A parameter of the Module or the Objective that is being traced. One name is one set of weights.

        Args:
            init: Without it, a vector starts at 0, and any other shape uniform in +-1 / sqrt(n), where n
                terms meet in the product that it is part of.
            fixed: Whether training leaves it alone.
        """
        return _core.parameter(string(name, "a parameter's name"), listed(shape), init, fixed)

    @staticmethod
    def layer(name: str, layer: AnyLayer, x: Var) -> Var:
        """Applies a layer, a module or a model, whose parameters get that name before their own.

        It takes the last axis of `x`, or each whole row if that is the width that it needs. One name is one
        set of weights.
        """
        string(name, "a layer's name")
        return _core.apply_layer(name, make_layer(layer), of_var(x, "a layer's input")._native)

    def _make(self) -> _core.Layer:
        name = type(self).__name__
        return _core.traced_layer(
            name, self.input_width, lambda x: of_var(self.forward(x), f"the result of {name}.forward")._native
        )
