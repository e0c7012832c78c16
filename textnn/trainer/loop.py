"""The training loop."""

import time

import numpy as np
import torch

from textnn.config.schema import Part
from textnn.ops.devices import Workspace
from textnn.ops.table import Tape
from textnn.runtime.errors import Interrupted, RankLost
from textnn.trainer.checkpoint import Checkpoint
from textnn.trainer.context import Context
from textnn.trainer.distributed import backward
from textnn.trainer.divergence import LossWatch
from textnn.trainer.early_stopping import plateaus_in
from textnn.trainer.optimizer import Optimizer, add_l2_penalty, clip, constrain_norms
from textnn.trainer.process import deferred_signals
from textnn.trainer.schedule import batches_from, rate_at
from textnn.trainer.tasks import Task


@torch.no_grad()
def update(optimizer: Optimizer, tape: Tape, rate: float, steps_done: int) -> None:
    """From the gradients of a backward pass. `rate` multiplies the learning rates."""
    config, gradients = optimizer.config, optimizer.gradients(tape)
    add_l2_penalty(gradients, config.l2)
    clip(gradients, config.clip_value, config.clip_norm)
    optimizer.step(gradients, rate, steps_done)  # with any weight decay
    constrain_norms(gradients, optimizer.tables, config.max_norm)


def train(task: Task, part: Part, context: Context, pace: float = 1.0, more_epochs: int | None = None) -> int:
    """Train the task's model, from its checkpoint if there is one. `pace` multiplies the learning rates.

    A model that goes on from trained weights runs through its whole schedule in `more_epochs`.
    It leaves the model with its best weights, and gives their epoch.
    """
    model, config, ranks, seed = task.model, part.train, context.ranks, context.config.seed
    metric = task.metric if config.metric == "auto" else config.metric
    steps_per_epoch = -(-task.examples // task.batch_size)
    epochs = scheduled_epochs = more_epochs or config.epochs
    if context.first and not more_epochs:  # a refit stops where the validated fit was best
        epochs = int(context.first.parts[part.number].best_epoch or 0)
    last_step = min(epochs * steps_per_epoch, config.max_steps or epochs * steps_per_epoch)
    last_second = 60 * (config.max_minutes or np.inf)

    optimizer = Optimizer(model, config, task.whole_tables)
    workspace = Workspace(bfloat16=config.precision == "bfloat16")
    checkpoint = Checkpoint(part, context, model, optimizer, goes_on=bool(more_epochs))
    state, stopping = checkpoint.restore()

    def rate(step: int) -> float:
        return pace * rate_at(config.schedule, step, steps_per_epoch, scheduled_epochs, stopping.plateaus)

    watch = LossWatch(part, optimizer, state, rate)
    log = context.log.of_part(part, context.phase, model, state, steps_per_epoch, last_step, ranks.size)

    def end_epoch() -> None:
        epoch = -(-state.step // steps_per_epoch)
        train_loss = watch.checked_loss()
        model.eval()
        valid = ranks.broadcast(task.validate())
        model.train()
        log.epoch(epoch, config.optimizer.lr * rate(state.step - 1), train_loss, valid)
        if stopping.judge(epoch, valid, metric, config):
            checkpoint.keep_as_best()
        if context.first:
            stopping.plateaus = plateaus_in(context.log.history("fit", part.number)[:epoch], metric, config)
        state.loss_sum, state.loss_steps = 0.0, 0

    def save() -> None:
        watch.checked_loss()
        checkpoint.save(state, stopping)

    batches = batches_from(state.step, task.examples, task.batch_size, seed)
    started, saved_at, first_step, signal = time.monotonic() - state.seconds, state.seconds, state.step, 0
    model.train()
    with log:
        with deferred_signals() as signals:
            try:
                while (
                    state.step < last_step and state.seconds < last_second and not stopping.is_out_of_patience(config)
                ):
                    tape = Tape(optimizer.sparse, workspace)
                    loss, bytes_sent = backward(task, next(batches), tape, optimizer, ranks, seed, state.step)
                    update(optimizer, tape, rate(state.step), state.step)
                    watch.add(loss)
                    state.step += 1

                    state.seconds, signal = ranks.clock_and_signal(time.monotonic() - started, signals)
                    log.step(watch.mean_loss, bytes_sent)
                    if state.step % steps_per_epoch == 0:
                        end_epoch()
                    if signal:
                        break
                    if state.seconds - saved_at >= config.checkpoint_seconds:
                        save()
                        saved_at = time.monotonic() - started
            except RankLost:
                if state.step % steps_per_epoch:  # at an epoch's end, its evaluation may be half done
                    save()
                raise
            if state.step > first_step:
                save()
        if signal or signals:
            raise Interrupted(f"Stopped after step {state.step:,}.", signal or signals[0])
        if state.loss_steps:  # judged after the save, so that a resumed run goes on as an unbroken one would
            end_epoch()
    checkpoint.load_best()
    model.eval()
    return stopping.best_epoch
