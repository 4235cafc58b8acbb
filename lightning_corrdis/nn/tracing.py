"""Record what a function of tensors computes, and run many such records as one.

A record holds torch's own operations, so it does not matter how a model spells them: with its own
autograd functions, branches on its arguments, or random draws.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten
Function = Callable[..., Sequence[Tensor]]
_OUT_OF_SIGHT = {"numpy", "tolist", "item", "data", "__array__", "__dlpack__"}
_OUT_OF_SIGHT |= {"__bool__", "__int__", "__float__", "__index__"}


class Trace:
    """The operations of one call of `function(*inputs)`.

    Attributes:
        form: Equal for traces that differ at most in their numbers and constant tensors.
        numbers: The plain numbers in its elementwise operations, such as a regularizer's strength.
        constants: The tensors that it read besides its inputs.
    """

    def __init__(self, function: Function, inputs: Sequence[Tensor]) -> None:
        self._module = make_fx(_in_sight(function))(*inputs)
        nodes = self._nodes = list(self._module.graph.nodes)
        self._numbered = [(node, at) for node in nodes for at in _numbers_in(node)]
        self._read = [node for node in nodes if node.op == "get_attr"]
        self._random = [node for node in nodes if _has_tag(node, torch.Tag.nondeterministic_seeded)]
        self._draws = [*map(_draw_of, self._random)]
        self.numbers = [node.args[at] for node, at in self._numbered]
        self.constants = [getattr(self._module, node.target) for node in self._read]
        shapes = [(tensor.shape, tensor.dtype) for tensor in (*inputs, *self.constants)]
        self.form = repr([shapes, *map(_form_of, nodes)])

    def draw(self) -> list[Tensor]:
        """The noise that a call would draw from torch's generator as it now stands."""
        return [draw() for draw in self._draws]

    def merged(
        self, traces: Sequence["Trace"], example: Sequence[Tensor]
    ) -> tuple[Function, list[Tensor]]:
        """One function for all traces of this form, and its first arguments. This trace is spent.

        Its other arguments are the inputs and then the noise, as in the `example`. They and its
        results have the traces along their first axis, and no trace's values reach another's.
        """
        graph, device = self._module.graph, example[0].device
        constants = zip(*(trace.constants for trace in traces), strict=True)
        fixed = dict(zip(self._read, map(torch.stack, constants), strict=True))
        numbers = zip(*(trace.numbers for trace in traces), strict=True)
        for (node, at), values in zip(self._numbered, numbers, strict=True):
            if len(set(values)) > 1:
                with graph.inserting_before(node):
                    node.update_arg(at, lifted := graph.call_function(torch.empty, ((),)))
                node.target = getattr(node.target, "overloadpacket", node.target)
                fixed[lifted] = torch.tensor(values, device=device)
        given = [*fixed, *(node for node in self._nodes if node.op == "placeholder"), *self._random]

        def replay(*values: Tensor) -> Any:
            known = dict(zip(given, values, strict=True))
            return fx.Interpreter(self._module).run(initial_env=known, enable_io_processing=False)

        # `vmap` lays tensors out in its own way, so nothing may ask for a layout or be a view.
        examples = [value.detach().clone() for value in (*fixed.values(), *example)]
        pure = make_fx(
            torch.func.functionalize(replay), {aten.as_strided_scatter.default: _scatter}
        )
        one = pure(*(value[0].clone() for value in examples))
        for node in one.graph.nodes:
            node.kwargs = {k: v for k, v in node.kwargs.items() if k != "memory_format"}
            if node.target in (aten.view.default, aten._unsafe_view.default):
                node.target = aten.reshape.default
        one.recompile()
        # Tracing once more leaves plain batched operations, with none of `vmap`'s overhead.
        module = make_fx(torch.vmap(one))(*examples)
        module.graph.eliminate_dead_code()
        module.recompile()
        return module, list(fixed.values())


class _InSight(TorchFunctionMode):
    """Refuses the calls by which values leave torch's operations, and so a record of them."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_accessor = func.__name__ in ("__get__", "__set__")
        name = getattr(func.__self__, "__name__", "") if is_accessor else func.__name__
        if name in _OUT_OF_SIGHT:
            raise ValueError(f"its forward reads a tensor's value, by {name}")
        return func(*args, **kwargs or {})


def _in_sight(function: Function) -> Function:
    def watched(*inputs: Tensor) -> Sequence[Tensor]:
        with _InSight():
            return function(*inputs)

    return watched


def _scatter(base: Tensor, values: Tensor, size: Any, stride: Any, offset: int = 0) -> Tensor:
    """`as_strided_scatter`, which `vmap` lacks. The gradient of `x[0] = y` has one."""
    if not base.is_contiguous():
        return NotImplemented
    places = torch.arange(base.numel(), device=base.device).as_strided(size, stride, offset)
    return base.flatten().scatter(0, places.flatten(), values.flatten()).view_as(base)


def _has_tag(node: fx.Node, tag: torch.Tag) -> bool:
    return tag in getattr(node.target, "tags", ())


def _numbers_in(node: fx.Node) -> list[int]:
    arguments = enumerate(node.args if _has_tag(node, torch.Tag.pointwise) else ())
    return [at for at, value in arguments if type(value) in (int, float)]


def _form_of(node: fx.Node) -> tuple[Any, ...]:
    numbered = _numbers_in(node)
    return node.target, [v for at, v in enumerate(node.args) if at not in numbered], node.kwargs


def _draw_of(node: Any) -> Callable[[], Tensor]:
    """A random operation by itself. It may take the shape of a tensor, but not its values."""
    name, tensors = node.target.overloadpacket.__name__, node.all_input_nodes
    if not tensors:
        return partial(node.target, *node.args, **node.kwargs)
    if tensors != [node.args[0]] or not name.endswith(("_like", "_")):
        raise ValueError(f"the noise of {name} depends on the values that it is given")
    like = tensors[0].meta["val"]
    blank = partial(torch.empty_strided, like.shape, like.stride())
    blank = partial(blank, dtype=like.dtype, device=like.device)
    return lambda: node.target(blank(), *node.args[1:], **node.kwargs)
