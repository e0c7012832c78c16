"""Whether a run may go on under the config it is given now."""

import re
from typing import Any

import torch
import xxhash

from textnn.config.differences import differences
from textnn.config.schema import Config
from textnn.config.yaml_text import dump_yaml
from textnn.models.ops.devices import choose_device
from textnn.runs.folder import RunFolder
from textnn.runtime.errors import TextnnError
from textnn.training.ranks import Ranks
from textnn.training.setup import Setup

_LIMIT = re.compile(r"(mix\.\d+\.)?train\.(epochs|max_steps|max_minutes|patience)")
HARMLESS = re.compile(
    r"data\.(train|valid|test|cache|max_\w+)|train\.(device|checkpoint_seconds|tensorboard|max_memory_gb)"
)
"""Keys that may change on resuming. Data may move, since its contents are checked."""


def check_unchanged(config: Config, folder: RunFolder) -> None:
    """Limits may rise. Any other change that would shape the weights is an error."""
    now, then = (own.model_dump(mode="json", exclude={"sweep"}) for own in (config, folder.read_started_config()))
    for key, (new, old) in differences(now, then).items():
        if not HARMLESS.fullmatch(key) and not (_LIMIT.fullmatch(key) and _is_higher(new, old, key)):
            raise TextnnError(
                f"{folder.path} was started with {key}={dump_yaml(old, inline=True):.80}, and can't resume with "
                f"{dump_yaml(new, inline=True):.80}. Restore it, or start again with --overwrite or another --out."
            )


def _is_higher(new: Any, old: Any, key: str) -> bool:
    if new is None or old is None:  # no limit; or, in a part of a mix, the run's own
        return new is None or key.startswith("mix.")
    return bool(new > old)


_PER_MACHINE = ("precision", "init_from", "pretrained")  # every rank starts from the leader's weights


def check_agreement(setup: Setup, ranks: Ranks) -> None:
    if ranks.size == 1:
        return
    known = xxhash.xxh3_128()
    for features in setup.featurizers:
        known.update(repr(features.vocabulary.words).encode())
        for bag in features.bags:
            known.update(bag.index.keys.data)
    config = setup.job.config.model_dump(mode="json", exclude={"sweep"})
    device = choose_device(setup.job.config.train.device)
    facts = {"the data": setup.job.splits.digest(), "the words": known.hexdigest(), "the kind of device": device.type}
    leader, *others = ranks.values(config | facts)
    for rank, theirs in enumerate(others, 1):
        for key in differences(theirs, leader):
            if not HARMLESS.fullmatch(key) and not key.endswith(_PER_MACHINE):
                raise TextnnError(f"ranks 0 and {rank} differ in {key}. Give every rank the same command and files.")
    if (
        device.type == "cuda"
        and len(set(ranks.values(str(torch.cuda.get_device_properties(device).uuid)))) < ranks.size
    ):
        raise TextnnError("two ranks are on the same GPU. Start one rank for each GPU, with train.device=cuda.")
