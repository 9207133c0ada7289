"""JAX at its fastest: many unrolled steps in one jitted call on donated state.

On a GPU the products are bf16 on fp32 weights, and XLA makes the call one CUDA graph.
"""

import os
from functools import partial
from typing import Any

os.environ["XLA_FLAGS"] = f"--xla_gpu_graph_min_graph_size=1 {os.getenv('XLA_FLAGS', '')}".strip()
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the workers share the card

import jax
import jax.numpy as jnp
import numpy as np
import optax
from cases import DROPOUT, IMAGE_SIDE, Case
from problem import LEARNING_RATE, Problem
from timing import Job

Layers = list[tuple[jax.Array, jax.Array]]
Model = tuple[Layers, Layers]  # the Linears, and any LayerNorms
State = tuple[Model, Any, jax.Array]  # weights, the optimizer's state, the launch's summed loss


def forward(layers: Layers, x: jax.Array) -> jax.Array:
    """Computes in the type of `x`."""
    for index, (weight, bias) in enumerate(layers):
        x = jax.nn.relu(x) if index else x
        x = x @ weight.astype(x.dtype) + bias.astype(x.dtype)
    return x.astype(jnp.float32)


def modern_forward(model: Model, count: jax.Array, x: jax.Array) -> jax.Array:
    layers, norms = model
    keys = jax.random.split(jax.random.key(count), len(norms))
    for layer, (gain, bias), key in zip(layers, norms, keys, strict=False):
        hidden = jax.nn.standardize(forward([layer], x), epsilon=1e-5) * gain + bias
        kept = jax.random.bernoulli(key, 1 - DROPOUT, hidden.shape)
        x = jnp.where(kept, jax.nn.gelu(hidden, approximate=False) / (1 - DROPOUT), 0).astype(x.dtype)
    return forward(layers[-1:], x)


def batch_loss(model: Model, count: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    outputs = modern_forward(model, count, x) if model[1] else forward(model[0], x)
    if jnp.issubdtype(y.dtype, jnp.floating):
        return jnp.mean(jnp.square(outputs - y))
    return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(outputs, y))


def vae_loss(model: Model, count: jax.Array, x: jax.Array, _y: jax.Array) -> jax.Array:
    mean, log_variance = jnp.split(forward(model[0][:2], x), 2, 1)
    z = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(jax.random.key(count), mean.shape)
    logits = forward(model[0][2:], z.astype(x.dtype))
    divergence = 0.5 * jnp.sum(jnp.square(mean) + jnp.exp(log_variance) - 1 - log_variance)
    return (jnp.sum(optax.sigmoid_binary_cross_entropy(logits, x.astype(jnp.float32))) + divergence) / len(x)


def conv_loss(model: Model, count: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Channels come last, as tensor cores want them."""
    x = x.reshape(-1, IMAGE_SIDE, IMAGE_SIDE, 1)
    for weight, bias in model[0][:-2]:
        x = jax.lax.conv_general_dilated(
            x, weight.astype(x.dtype), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        images, side, _, channels = x.shape
        x = (
            jax.nn.relu(x + bias.astype(x.dtype))
            .reshape(images, side // 2, 2, side // 2, 2, channels)
            .max((2, 4))
        )
    return batch_loss((model[0][-2:], []), count, x.reshape(len(x), -1), y)


def pinn_loss(stacked: bool, model: Model, _count: jax.Array, x: jax.Array, f: jax.Array) -> jax.Array:
    """Carries the value, its slopes and its Laplacian forward, in one product for each layer or in three.

    The first layer's slopes are its weights, and the last layer needs only the Laplacian.
    """
    (weight, bias), *hidden, (last, _) = model[0]
    value, slopes, laplacian = x @ weight + bias, weight[:, None], jnp.zeros(())

    def through_tanh() -> tuple[jax.Array, jax.Array, jax.Array]:
        y = jnp.tanh(value)
        rate = 1 - y * y
        return y, rate * slopes, rate * (laplacian - 2 * y * jnp.sum(slopes * slopes, 0))

    for weight, bias in hidden:
        value, slopes, laplacian = through_tanh()
        if stacked:
            rows = jnp.concatenate([value[None], slopes, laplacian[None]]) @ weight
            value, slopes, laplacian = rows[0] + bias, rows[1:-1], rows[-1]
        else:
            value, slopes, laplacian = value @ weight + bias, slopes @ weight, laplacian @ weight
    return jnp.mean(jnp.square(through_tanh()[2] @ last - f))


# For each kind, its forms.
LOSSES: dict[str, dict[str, Any]] = {
    "": {"scan": batch_loss},
    "vae": {"scan": vae_loss},
    "conv": {"scan": conv_loss},
    "pinn": {"scan": partial(pinn_loss, False), "scan, stacked": partial(pinn_loss, True)},
}


def step(
    optimizer: Any, loss_of: Any, state: State, batch: tuple[jax.Array, jax.Array]
) -> tuple[State, None]:
    model, moments, total = state
    loss, gradients = jax.value_and_grad(loss_of)(model, moments[0].count, *batch)
    updates, moments = optimizer.update(gradients, moments, model)
    return (optax.apply_updates(model, updates), moments, total + loss), None


def train(optimizer: Any, loss_of: Any, state: State, batches: tuple[jax.Array, jax.Array]) -> State:
    model, moments, total = state
    state, _ = jax.lax.scan(
        partial(step, optimizer, loss_of), (model, moments, jnp.zeros_like(total)), batches, unroll=True
    )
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
        if case.inference:
            return [self._inference(problem)]
        return [self._training(problem, *form) for form in LOSSES[case.kind].items()]

    def _training(self, problem: Problem, form: str, loss_of: Any) -> Job:
        steps = len(problem.inputs)
        model = (self._layers(problem, jnp.float32), jax.device_put(problem.norms))
        optimizer = (
            optax.adamw(LEARNING_RATE, weight_decay=1e-2) if problem.norms else optax.adam(LEARNING_RATE)
        )
        dtype = jnp.float32 if problem.kind == "pinn" else self.dtype  # on a GPU, XLA multiplies it in tf32
        target_type = dtype if problem.targets.dtype.kind == "f" else jnp.int32
        batches = jax.device_put((problem.inputs.astype(dtype), problem.targets.astype(target_type)))
        start: Any = optimizer.init
        run: Any = partial(train, optimizer, loss_of)
        if problem.members:
            start, run = jax.vmap(start), jax.vmap(run, in_axes=(0, None))
        state = (model, jax.jit(start)(model), jax.device_put(np.zeros(problem.members or (), np.float32)))
        compiled = compile_in_place(run, state, batches)

        def launch() -> None:
            nonlocal state
            state = compiled(state, batches)

        def mean_loss() -> float:
            # Reads a copy: a host view of the buffer would keep it from being donated.
            return float(jnp.mean(jnp.copy(state[2]))) / steps

        launch()
        first_loss = mean_loss()
        return Job(
            form,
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
            (
                jax.device_put(
                    (weight.T if problem.kind == "conv" else weight.swapaxes(-1, -2)).astype(dtype, order="C")
                ),
                jax.device_put(bias.astype(dtype)),
            )
            for weight, bias in problem.layers
        ]
