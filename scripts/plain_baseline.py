"""The benchmark's three models in plain PyTorch: float32, padded batches of like length, and fused Adam."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import harness
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

Batches = list[tuple[Tensor, Tensor]]
PADDING, UNSEEN = 0, 1


@dataclass
class Numbering:
    """Numbers strings as it meets them, until it is closed."""

    first: int
    numbers: dict[str, int] = field(default_factory=dict)
    closed: bool = False

    def __len__(self) -> int:
        return self.first + len(self.numbers)

    def __call__(self, strings: list[str]) -> list[int]:
        if not self.closed:
            for string in strings:
                self.numbers.setdefault(string, len(self))
        return [self.numbers.get(string, UNSEEN) for string in strings]


class Convolutions(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.ModuleList(nn.Conv1d(300, 100, width) for width in (3, 4, 5))

    def forward(self, vectors: Tensor) -> Tensor:
        channels = F.pad(vectors, (0, 0, 0, 4)).mT
        return torch.cat([conv(channels).max(2).values for conv in self.filters], 1).relu()


class Baseline:
    def __init__(self, kind: str, train: Path, seed: int) -> None:
        torch.manual_seed(seed)
        self.kind, self.random = kind, random.Random(seed)
        self.words = Numbering(2)
        self.labels = Numbering(0)
        self.batches = self._read(train)
        self.words.closed = True
        self.model = self._build(len(self.words), len(self.labels))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-3, fused=True)

    def plan(self, epochs: int) -> Batches:
        return [batch for _ in range(epochs) for batch in self.random.sample(self.batches, len(self.batches))]

    def train(self, chosen: Batches) -> float:
        """Take these steps, and return the seconds that an epoch takes at their pace. Batching is not counted."""
        self.model.train()
        start = time.perf_counter()
        for inputs, targets in chosen:
            self.optimizer.zero_grad()
            F.cross_entropy(self.model(inputs), targets).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 5.0)
            self.optimizer.step()
        return (time.perf_counter() - start) * len(self.batches) / len(chosen)

    @torch.no_grad()
    def quality(self, test: Path) -> float:
        """A language model's perplexity, or a classifier's accuracy."""
        self.model.eval()
        measure: Callable[[Tensor, Tensor], Tensor] = lambda logits, y: (logits.argmax(1) == y).float()  # noqa: E731
        if self.kind == "ngram_lm":
            measure = nn.CrossEntropyLoss(reduction="none")
        mean = torch.cat([measure(self.model(x), y) for x, y in self._read(test)]).double().mean()
        return float(mean.exp() if self.kind == "ngram_lm" else mean)

    def _build(self, words: int, labels: int) -> nn.Module:
        table: nn.Embedding | nn.EmbeddingBag
        if self.kind == "dan":
            table = nn.EmbeddingBag(words, 300, padding_idx=PADDING)
            rest = [nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, labels)]
        elif self.kind == "cnn":
            table = nn.Embedding(words, 300, padding_idx=PADDING)
            rest = [Convolutions(), nn.Dropout(0.5), nn.Linear(300, labels)]
        else:
            table = nn.Embedding(words, 128)
            rest = [nn.Flatten(), nn.Linear(4 * 128, 256), nn.Tanh(), nn.Linear(256, words)]
        nn.init.uniform_(table.weight[self.kind != "ngram_lm" :], -0.1, 0.1)
        return nn.Sequential(table, *rest)

    def _read(self, path: Path) -> Batches:
        lines = harness.lines(path)
        return self._windows(lines) if self.kind == "ngram_lm" else self._texts(lines[1:])

    def _windows(self, lines: list[str]) -> Batches:
        rows = [torch.tensor([PADDING] * 4 + self.words([*line.split(), "\n"])).unfold(0, 5, 1) for line in lines]
        windows = torch.cat(rows)
        return [(w[:, :4].contiguous(), w[:, 4].contiguous()) for w in windows[torch.randperm(len(windows))].split(512)]

    def _texts(self, lines: list[str]) -> Batches:
        rows = []
        for line in self.random.sample(lines, len(lines)):
            label, _, text = line.partition("\t")
            ids = self.words(re.findall(r"\w+|[^\w\s]", text.lower()))
            rows.append((torch.tensor(ids, dtype=torch.long), self.labels([label])[0]))
        order = sorted(range(len(rows)), key=lambda i: (i // 2500, len(rows[i][0])))
        groups = [[rows[i] for i in order[first : first + 50]] for first in range(0, len(order), 50)]
        return [
            (pad_sequence([ids for ids, _ in group], batch_first=True), torch.tensor([y for _, y in group]))
            for group in groups
        ]
