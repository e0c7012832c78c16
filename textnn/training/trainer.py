"""The training loop."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textnn.config.schema import Part
from textnn.models.ops.devices import Workspace
from textnn.models.table import Tape
from textnn.runtime.errors import Interrupted, RankLost, TextnnError
from textnn.runtime.ragged import Array
from textnn.training.checkpoint import Checkpoint, State
from textnn.training.optimizer import Optimizer
from textnn.training.process import deferred_signals, random_states, reseed, set_random_states
from textnn.training.ranks import Ranks, exchange
from textnn.training.schedule import batches, rate_at
from textnn.training.tasks import Task

_REPORT_SECONDS = 0.2
_DIVERGED = 1e9  # no loss or weight of a working model comes near it


@dataclass(frozen=True)
class Stepped:
    step: int
    epoch: int
    loss: float
    """The mean over this epoch so far."""


@dataclass(frozen=True)
class Evaluated:
    record: dict[str, Any]
    """A line of metrics.jsonl."""


class Trainer:
    """Trains a task's model, from its checkpoint if there is one, and leaves it with its best weights."""

    def __init__(
        self,
        task: Task,
        part: Part,
        seed: int,
        checkpoint: Checkpoint | None,
        ranks: Ranks,
        first: State | None,
        pace: float = 1.0,
    ) -> None:
        """With `first`, the state in which the validated fit ended, this is its refit. `pace` multiplies the rates."""
        self.task = task
        self.model = task.model
        self.config = config = part.train
        self.seed = seed
        self.checkpoint = checkpoint
        self.ranks = ranks
        self.device = next(self.model.parameters()).device
        self.optimizer = Optimizer(self.model, config, task.whole_tables)
        self.steps_per_epoch = -(-task.examples // task.batch_size)
        planned = (first.best_epoch if first else config.epochs) * self.steps_per_epoch
        self.last_step = min(planned, config.max_steps or planned)
        self.state = State()
        self._first, self._pace = first, pace
        self._best_weights = dict[str, Tensor]()
        self._workspace = Workspace(bfloat16=config.precision == "bfloat16")
        self._traffic: list[int] = []
        self._restore()
        self.state = State(**ranks.leaders(asdict(self.state)))
        self._health = _Health(part, self.state, self._rate)
        ranks.copy_leaders([*(p.detach() for p in self.model.parameters()), *self.optimizer.state_dict().values()])

    def run(self) -> Generator[Stepped | Evaluated, None, None]:
        state, first_step = self.state, self.state.step
        started = time.monotonic() - state.seconds
        saved_at = reported_at = state.seconds
        self.model.train()
        signal = 0
        with deferred_signals() as signals, self._saving_if_a_rank_is_lost():
            for examples in self._batches():
                self._step(examples)
                heard = self.ranks.gather(np.array([time.monotonic() - started, signals[0] if signals else 0]))
                state.seconds, signal = float(heard[0, 0]), int(heard[:, 1].max())  # so all stop at the same step
                if state.seconds - reported_at > _REPORT_SECONDS:
                    reported_at = state.seconds
                    yield Stepped(state.step, self._epoch, self._health.mean_loss())
                if state.step % self.steps_per_epoch == 0:
                    yield self._evaluate()
                if signal:
                    break
                if state.seconds - saved_at >= self.config.checkpoint_seconds:
                    self._save()
                    saved_at = time.monotonic() - started
            if state.step > first_step:
                self._save()
        if signal or signals:
            raise Interrupted(f"Stopped after step {state.step:,}.", signal or signals[0])
        if state.loss_steps:  # judged after the save, so that a resumed run goes on as an unbroken one would
            yield self._evaluate()
        self.model.eval().load_state_dict(self._best_weights, strict=False)

    @contextmanager
    def _saving_if_a_rank_is_lost(self) -> Iterator[None]:
        try:
            yield
        except RankLost:
            if self.state.step % self.steps_per_epoch:  # at an epoch's end, its evaluation may be half done
                self._save()
            raise

    @property
    def _epoch(self) -> int:
        return -(-self.state.step // self.steps_per_epoch)

    @property
    def _finished(self) -> bool:
        state, config = self.state, self.config
        out_of_time = config.max_minutes is not None and state.seconds >= 60 * config.max_minutes
        out_of_patience = config.patience is not None and state.stale >= config.patience
        return state.step >= self.last_step or out_of_time or out_of_patience

    def _batches(self) -> Iterator[Array]:
        while not self._finished:
            epoch, done = divmod(self.state.step, self.steps_per_epoch)
            for examples in batches(self.task.examples, self.task.batch_size, self.seed, epoch, skip=done):
                yield examples
                if self._finished:
                    return

    def _rate(self, step: int) -> float:
        config = self.config
        return self._pace * rate_at(config.schedule, step, self.steps_per_epoch, config.epochs, self.state.plateaus)

    def _step(self, examples: Array) -> None:
        tape = Tape(self.optimizer.sparse, self._workspace)
        loss = self._backward(examples, tape)[0] if self.ranks.size == 1 else self._backward_together(examples, tape)
        self.optimizer.step(tape, self._rate(self.state.step), self.state.step)
        self._health.unread.append(loss.detach())
        self.state.step += 1

    @torch.enable_grad()
    def _backward(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        loss, terms = self.task.loss(examples, tape)
        loss.backward()
        return loss, terms

    def _backward_together(self, examples: Array, tape: Tape) -> Tensor:
        """Each rank takes a slice of the batch. Its random numbers follow from the step, so none need be saved."""
        ranks = self.ranks
        reseed(int(np.random.SeedSequence([self.seed, self.state.step, ranks.rank]).generate_state(1)[0]), self.device)
        own = examples[ranks.rank :: ranks.size]
        loss, terms = self._backward(own if len(own) else examples[:1], tape)
        loss, sent = exchange(ranks, self.optimizer, tape, loss, terms if len(own) else 0)
        self._traffic.append(sent)
        return loss

    def _take_stock(self) -> float:
        """The mean loss, once it is sure that the weights are worth judging or saving."""
        loss = self._health.mean_loss()
        self._health.check_weights(self.optimizer.parameters.values())
        self.state.gradient_norms = self.optimizer.gradient_norms() or self.state.gradient_norms
        return loss

    def _evaluate(self) -> Evaluated:
        state = self.state
        config = self.config
        train_loss = self._take_stock()
        self.model.eval()
        valid = self.ranks.leaders(self.task.validate())
        self.model.train()
        record = {
            "epoch": self._epoch,
            "step": state.step,
            "seconds": round(state.seconds, 3),
            "lr": config.optimizer.lr * self._rate(state.step - 1),
            "train_loss": train_loss,
            "valid": valid,
            "gradient_norms": state.gradient_norms,
        }
        if self._traffic:
            record["bytes_per_step"] = sum(self._traffic) // len(self._traffic)
            self._traffic.clear()
        metric = self.task.metric if config.metric == "auto" else config.metric
        if state.judge(self._epoch, valid, metric, config):
            self._best_weights = {name: p.detach().clone() for name, p in self.optimizer.parameters.items()}
        if self._first:  # with no validation rows, the rate falls where it did then
            replayed = State()
            for then in self._first.history[: self._epoch]:
                replayed.judge(then["epoch"], then["valid"], metric, config)
            state.plateaus = replayed.plateaus
        state.history.append(record)
        state.loss_sum, state.loss_steps = 0.0, 0
        return Evaluated(record)

    def _live_tensors(self) -> dict[str, Tensor]:
        weights = {f"model.{name}": p.detach() for name, p in self.optimizer.parameters.items()}
        return weights | {f"optimizer.{name}": tensor for name, tensor in self.optimizer.state_dict().items()}

    def _save(self) -> None:
        self._take_stock()
        if self.checkpoint is not None:
            best = {f"best.{name}": tensor for name, tensor in self._best_weights.items()}
            random = {f"random.{name}": tensor for name, tensor in random_states(self.device).items()}
            self.checkpoint.save(self._live_tensors() | best | random, asdict(self.state))

    def _restore(self) -> None:
        if self.checkpoint is None or (saved := self.checkpoint.load()) is None:
            return
        tensors, facts = saved

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

        for name, tensor in self._live_tensors().items():
            tensor.copy_(tensors[name])
        self.state = State(**facts)
        self._best_weights = under("best.")
        set_random_states(under("random."), self.device)


class _Health:
    """Sums the losses, and stops a run that diverges."""

    def __init__(self, part: Part, state: State, rate_at: Callable[[int], float]) -> None:
        self._part, self._state, self._rate_at = part, state, rate_at
        self.unread: list[Tensor] = []
        """The latest steps' losses. Reading one makes the host wait for a GPU."""

    def mean_loss(self) -> float:
        """Since the last evaluation."""
        state = self._state
        losses = torch.stack(self.unread).tolist() if self.unread else []
        for step, loss in enumerate(losses, state.step - len(losses) + 1):
            if not loss < _DIVERGED:
                raise self._divergence(f"the loss is {loss:.3g}", step)
            state.loss_sum += loss
            state.loss_steps += 1
        self.unread.clear()
        return state.loss_sum / max(1, state.loss_steps)

    def check_weights(self, weights: Iterable[Tensor]) -> None:
        for weight in weights:
            if weight.numel() and not all(abs(float(end)) < _DIVERGED for end in weight.detach().aminmax()):
                raise self._divergence("the weights have blown up", self._state.step)

    def _divergence(self, finding: str, step: int) -> TextnnError:
        config, prefix = self._part.train, self._part.prefix
        rules = {"optimizer": config.optimizer, "table_optimizer": config.table_optimizer}
        lr, key = max((rule.lr, key) for key, rule in rules.items() if rule)
        return TextnnError(
            f"training diverged: {finding} at step {step:,}, with a learning rate of {lr * self._rate_at(step - 1):g}. "
            f"Lower {prefix}train.{key}.lr, or set {prefix}train.clip_norm."
        )
