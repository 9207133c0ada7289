"""JAX at its fastest: many unrolled steps in one jitted call on donated state.

On a GPU the products are bf16 on fp32 weights, and XLA makes the call one CUDA graph.
"""

import os
from typing import Any

os.environ["XLA_FLAGS"] = f"--xla_gpu_graph_min_graph_size=1 {os.getenv('XLA_FLAGS', '')}".strip()
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the workers share the card

import jax
import jax.numpy as jnp
import numpy as np
import optax
from cases import Case
from problem import LEARNING_RATE, Problem
from timing import Job

Layers = list[tuple[jax.Array, jax.Array]]
State = tuple[Layers, Any, jax.Array]  # weights, Adam's state, the launch's summed loss

ADAM = optax.adam(LEARNING_RATE)


def forward(layers: Layers, x: jax.Array) -> jax.Array:
    """Computes in the type of `x`."""
    for index, (weight, bias) in enumerate(layers):
        x = jax.nn.relu(x) if index else x
        x = x @ weight.astype(x.dtype) + bias.astype(x.dtype)
    return x.astype(jnp.float32)


def batch_loss(layers: Layers, x: jax.Array, y: jax.Array) -> jax.Array:
    if jnp.issubdtype(y.dtype, jnp.floating):
        return jnp.mean(jnp.square(forward(layers, x) - y))
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(forward(layers, x), y))


def step(state: State, batch: tuple[jax.Array, jax.Array]) -> tuple[State, None]:
    layers, moments, total = state
    loss, gradients = jax.value_and_grad(batch_loss)(layers, *batch)
    updates, moments = ADAM.update(gradients, moments)
    return (optax.apply_updates(layers, updates), moments, total + loss), None


def train(state: State, batches: tuple[jax.Array, jax.Array]) -> State:
    layers, moments, total = state
    state, _ = jax.lax.scan(step, (layers, moments, jnp.zeros_like(total)), batches, unroll=True)
    return state


def predict(_outputs: list[jax.Array], layers: Layers, inputs: list[jax.Array]) -> list[jax.Array]:
    """Returns every batch's output, so that none is dead code, in `_outputs`' buffers."""
    return [forward(layers, x) for x in inputs]


def compile_in_place(function: Any, *arguments: Any) -> Any:
    """Donates the first argument: with no address changing, XLA never patches its graph."""
    return jax.jit(function, donate_argnums=0, keep_unused=True).lower(*arguments).compile()


class Peer:
    def __init__(self, device: str) -> None:
        jax.config.update("jax_platforms", device)
        self.dtype = jnp.bfloat16 if device == "cuda" else jnp.float32
        self.version = f"JAX {jax.__version__}"

    def prepare(self, case: Case) -> list[Job]:
        jax.clear_caches()
        problem = Problem(case)
        return [self._inference(problem) if case.inference else self._training(problem)]

    def _training(self, problem: Problem) -> Job:
        steps = len(problem.inputs)
        layers = self._layers(problem, jnp.float32)
        target_type = self.dtype if problem.targets.dtype.kind == "f" else jnp.int32
        batches = jax.device_put((problem.inputs.astype(self.dtype), problem.targets.astype(target_type)))
        state = (layers, jax.jit(ADAM.init)(layers), jax.device_put(np.float32(0)))
        compiled = compile_in_place(train, state, batches)

        def launch() -> None:
            nonlocal state
            state = compiled(state, batches)

        def mean_loss() -> float:
            # Reads a copy: a host view of the buffer would keep it from being donated.
            return float(jnp.copy(state[2])) / steps

        launch()
        first_loss = mean_loss()
        return Job(
            "scan",
            steps,
            launch,
            lambda: jax.block_until_ready(state),
            lambda: {"first_loss": first_loss, "last_loss": mean_loss()},
        )

    def _inference(self, problem: Problem) -> Job:
        layers = self._layers(problem, self.dtype)
        inputs = jax.device_put(list(problem.inputs.astype(self.dtype)))
        outputs = [jnp.zeros((len(x), len(problem.layers[-1][1])), jnp.float32) for x in inputs]
        compiled = compile_in_place(predict, outputs, layers, inputs)

        def launch() -> None:
            outputs[:] = compiled(outputs, layers, inputs)

        def finish() -> dict[str, Any]:
            problem.check_predictions(jax.device_get(outputs))
            return {}

        return Job("jit", len(inputs), launch, lambda: jax.block_until_ready(outputs), finish)

    @staticmethod
    def _layers(problem: Problem, dtype: Any) -> Layers:
        return [
            (jax.device_put(weight.T.astype(dtype, order="C")), jax.device_put(bias.astype(dtype)))
            for weight, bias in problem.layers
        ]
