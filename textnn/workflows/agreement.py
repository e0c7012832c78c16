"""Whether all the ranks are about to train the same model on the same rows."""

import torch
import xxhash

from textnn.config.differences import differences
from textnn.errors import TextnnError
from textnn.ops.devices import choose_device
from textnn.training.ranks import Ranks
from textnn.workflows.resume import HARMLESS
from textnn.workflows.setup import Setup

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
