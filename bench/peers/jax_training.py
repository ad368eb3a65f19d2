"""Trains a job with JAX, and prints the outcome as JSON.

A step is one compiled call, which takes its batch from the arrays and updates donated state in
place. With --scan a call makes up to an epoch's steps. Loading, compiling, warming up and
evaluating are outside the timing.
"""

import functools
import itertools
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.peers.jax_models import LOSSES, MODELS, Columns, Model, Weights
from bench.peers.workload import ADAM_BETAS, EPSILON, FIRST_ACCUMULATOR, Job, Workload

State = dict[str, Any]


def optimizer_of(job: Job) -> dict[str, Any]:
    return {"type": "adam", "learning_rate": 0.001, **job.get("optimizer", {})}


def rate_at(job: Job, step: Any) -> Any:
    rate = optimizer_of(job)["learning_rate"]
    if isinstance(rate, float):
        return rate
    return rate["initial"] * (1 + jnp.cos(jnp.pi * step / rate["decay_steps"])) / 2


def first_state(model: Model) -> State:
    def slots(tensor: Any) -> Any:
        return jnp.zeros_like(tensor), jnp.full_like(tensor, FIRST_ACCUMULATOR)

    state = {
        "step": np.uint32(0),
        "weights": model.weights,
        "slots": jax.tree.map(slots, model.weights),
        "statistics": model.statistics,
    }
    if model.table is not None:
        state |= {"table": model.table, "squares": np.full_like(model.table, FIRST_ACCUMULATOR)}
    return dict(jax.tree.map(jnp.array, state))


def update(job: Job, step: Any, weight: Any, gradient: Any, slots: Any) -> tuple[Any, Any]:
    m, v = slots
    if weight.ndim > 1:
        gradient += 2 * job["model"].get("l2", 0) * weight
    rate = rate_at(job, step)
    if optimizer_of(job)["type"] == "adagrad":
        v += gradient * gradient
        return weight - rate * gradient * jax.lax.rsqrt(v + EPSILON), (m, v)
    first, second = ADAM_BETAS
    m, v = m + (gradient - m) * (1 - first), v + (gradient * gradient - v) * (1 - second)
    rate *= jnp.sqrt(1 - second ** (step + 1.0)) / (1 - first ** (step + 1.0))
    return weight - rate * m / (jnp.sqrt(v) + EPSILON), (m, v)


def with_rows(state: State, batch: Columns) -> Weights:
    if "table" not in state:
        return dict(state["weights"])
    return {**state["weights"], "rows": state["table"].at[batch[0]].get(mode="promise_in_bounds")}


def train_step(job: Job, model: Model, state: State, columns: Columns, examples: Any) -> State:
    batch = [column.at[examples].get(mode="promise_in_bounds") for column in columns]
    step = state["step"]

    def loss(weights: Weights) -> tuple[Any, Weights]:
        outputs, statistics = model.apply(weights | state["statistics"], batch, step)
        return LOSSES[job["model"]["loss"]["type"]](outputs, batch[-1]).mean(), statistics

    gradients, statistics = jax.grad(loss, has_aux=True)(with_rows(state, batch))
    result = {"step": step + 1, "statistics": statistics}
    if (rows := gradients.pop("rows", None)) is not None:
        # Each occurrence of an id adds its own square, which spares finding the distinct ids.
        squares = state["squares"].at[batch[0]].add(rows * rows, mode="promise_in_bounds")
        scales = jax.lax.rsqrt(squares.at[batch[0]].get(mode="promise_in_bounds") + EPSILON)
        changes = -rate_at(job, step) * rows * scales
        table = state["table"].at[batch[0]].add(changes, mode="promise_in_bounds")
        result |= {"table": table, "squares": squares}
    tensors, tree = jax.tree.flatten(gradients)
    if limit := optimizer_of(job).get("clip_norm"):
        norm = jnp.sqrt(sum(jnp.vdot(each, each) for each in tensors))
        tensors = [each * (limit / jnp.maximum(norm, limit)) for each in tensors]
    old = tree.flatten_up_to(state["weights"]), tensors, tree.flatten_up_to(state["slots"])
    weights, slots = zip(*map(functools.partial(update, job, step), *old), strict=True)
    return result | {"weights": tree.unflatten(weights), "slots": tree.unflatten(slots)}


def predict(model: Model, state: State, work: Workload) -> Any:
    def outputs(state: State, batch: Columns) -> Any:
        return model.apply(with_rows(state, batch) | state["statistics"], batch, None)[0]

    edges = range(work.batch_size, len(work.eval[0]), work.batch_size)
    batches = zip(*(np.split(column, edges) for column in work.eval), strict=True)
    return np.concatenate(list(map(functools.partial(jax.jit(outputs), state), batches)))


def train_steps(job: Job, model: Model, state: State, columns: Columns, examples: Any) -> State:
    """`examples` is one batch, or a row for each of several."""
    if examples.ndim == 1:
        return train_step(job, model, state, columns, examples)

    def step(state: State, batch: Any) -> tuple[State, None]:
        return train_step(job, model, state, columns, batch), None

    return dict(jax.lax.scan(step, state, examples)[0])


def calls_for(batches: list[Any], scans: bool) -> list[Any]:
    if scans:
        batches = [np.stack(list(run)) for _, run in itertools.groupby(batches, len)]
    return list(jax.device_put([batch.astype(np.int32) for batch in batches]))


def main() -> None:
    parser = Workload.make_parser(__doc__)
    parser.add_argument("--scan", action="store_true")
    args = parser.parse_args()
    work = Workload.load(args)
    model = MODELS[work.name](work.job, work.train, np.random.default_rng(work.job["seed"]))
    state, columns = first_state(model), jax.device_put(work.train)
    warm_up = calls_for(work.batches()[: work.warm_up_steps], args.scan)
    timed = calls_for(work.batches()[work.warm_up_steps :], args.scan)
    train = jax.jit(functools.partial(train_steps, work.job, model), donate_argnums=0)
    for examples in {each.shape: each for each in timed}.values():
        jax.block_until_ready(train(jax.tree.map(jnp.copy, state), columns, examples))

    for examples in warm_up:
        state = train(state, columns, examples)
    jax.block_until_ready(state)
    began = time.monotonic()
    for examples in timed:
        state = train(state, columns, examples)
    jax.block_until_ready(state)
    work.report(time.monotonic() - began, predict(model, state, work))


if __name__ == "__main__":
    main()
