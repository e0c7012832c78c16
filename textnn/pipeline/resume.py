"""Whether a run may go on under the config it is given now."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import xxhash

import textnn
from textnn.config.checking import check
from textnn.config.loading import differences
from textnn.config.models import embedding_of
from textnn.config.schema import Config
from textnn.config.section import RECORDED
from textnn.config.yaml_text import dump_yaml
from textnn.corpus.inputs import Data
from textnn.ops.devices import choose_device
from textnn.pipeline.request import Request
from textnn.pipeline.resolve import recorded_recipe
from textnn.runs.folder import BEST_RUN, Origin, RunFolder
from textnn.runs.format import load_run
from textnn.runs.upgrade import conventions_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run
from textnn.runtime.tensors import add_to_digest
from textnn.trainer.checkpoint import data_changed
from textnn.trainer.context import Context
from textnn.trainer.distributed import Ranks

_LIMIT = re.compile(r"(mix\.\d+\.)?train\.(epochs|max_steps|max_minutes|patience)")
_SOURCE = re.compile(r"(mix\.\d+\.)?model\.(embedding\.pretrained|encoder)|train\.init_from|data\.pair_vectors")
_PER_MACHINE = (
    "precision",
    "init_from",
    "pretrained",
    "encoder",
    "pair_vectors",
)  # every rank starts from the leader's weights
HARMLESS = re.compile(
    r"data\.(train|valid|test|unlabelled|encoding|cache|max_\w+)"
    r"|train\.(device|checkpoint_seconds|tensorboard|max_memory_gb|teacher)"
)
"""Keys that may change on resuming. Data and a teacher may move, since the rows and their labels are checked."""


def as_begun(request: Request, folder: RunFolder | None, ranks: Ranks) -> Request:
    """With what was chosen when the folder's run began: its recipe too, unless this release has finished it."""
    facts = folder and [folder.read_started_config().model_dump(mode="json"), folder.read_release(), folder.is_finished]
    if (facts := ranks.broadcast(facts)) is None:
        return request
    settings, release, is_finished = facts
    begun = check(Config, settings, "the run's config", RECORDED)
    request = replace(request, begun=begun, conventions=conventions_of(release))
    if request.config or (is_finished and release == textnn.__version__):
        return request
    if (config := recorded_recipe(request, begun)) is None:
        return request
    progress.detail("Recipe: the config that the run was started with")
    return replace(request, config=config, common=config, task="lm" if config.is_language else "classify")


def origin_of(request: Request, data: Data, context: Context, resumed: RunFolder | None) -> Origin:
    digest = xxhash.xxh3_128()
    for vectors in (own.vectors for own in context.data if own.vectors):
        digest.update(repr(vectors.words).encode())
        digest.update(vectors.table.tobytes())
    inherited = [part.arrays for part in context.parent.parts] if context.parent else []
    for weights in (*inherited, *(own.frozen.weights for own in context.data if own.frozen)):
        add_to_digest(digest, weights)
    release = resumed.read_release() if resumed else textnn.__version__
    return Origin(request.source, digest.hexdigest(), release, contents_of(request, data))


def contents_of(request: Request, data: Data) -> str | None:
    """What rows in memory are known by, having no name."""
    return data.train.digest.hex() if "train" in request.objects else None


def finished_run(context: Context, origin: Origin, folder: RunFolder | None) -> Run | None:
    """The run in the folder, unless there is more to do. It is an error if the run can't go on as it began."""
    if folder is None:
        return None
    config = context.config
    run = load_run(folder.path, config.train.device) if folder.is_finished else None
    if run is not None and not run.data_digest.startswith(context.digest):
        raise data_changed(folder.path)
    _check_unchanged(config, origin, folder)
    if run is None:
        return None
    if [part.limits for part in run.parts] == [part.train.limits for part in config.parts]:
        progress.note(f"{folder.path} has finished. Raise train.epochs to train it further.")
        return run
    if not folder.has_checkpoint:
        raise TextnnError(f"{folder.path} has no checkpoint to go on from. Start from it with train.init_from.")
    return None


def refuse_to_replace_a_source(config: Config, out: Path) -> None:
    tables = [embedding.pretrained for part in config.parts if (embedding := embedding_of(part.model))]
    for source in filter(None, (config.train.init_from, config.train.teacher, *tables)):
        if Path(source).resolve() in (out.resolve(), (out / BEST_RUN).resolve()):
            raise TextnnError(f"{out} holds the run that this one starts from. Choose another --out.")


def _check_unchanged(config: Config, origin: Origin, folder: RunFolder) -> None:
    """Limits may rise, and sources may move. Any other change that would shape the weights is an error."""
    advice = "Restore it, or start again with --overwrite or another --out."
    recorded = folder.read_origin()
    now, then = (own.model_dump(mode="json", exclude={"sweep"}) for own in (config, folder.read_started_config()))
    for key, (new, old) in differences(now, then).items():
        moved = _SOURCE.fullmatch(key) and new and old and (recorded or Path(new).name == Path(old).name)
        if not (moved or HARMLESS.fullmatch(key) or (_LIMIT.fullmatch(key) and _is_higher(new, old, key))):
            raise TextnnError(
                f"{folder.path} was started with {key}={dump_yaml(old, inline=True):.80}, and can't resume with "
                f"{dump_yaml(new, inline=True):.80}. {advice}"
            )
    if recorded and recorded.pretrained != origin.pretrained:
        raise TextnnError(
            f"{folder.path} was started with another pretrained source or train.init_from, or with other data, "
            f"so it can't resume. {advice}"
        )


def _is_higher(new: Any, old: Any, key: str) -> bool:
    if new is None or old is None:  # no limit; or, in a part of a mix, the run's own
        return new is None or key.startswith("mix.")
    return bool(new > old)


def check_agreement(context: Context) -> None:
    """Of several ranks."""
    ranks = context.ranks
    if ranks.size == 1:
        return
    known = xxhash.xxh3_128()
    for features in (own.featurizer for own in context.data):
        known.update(repr(features.vocabulary.words).encode())
        for bag in features.bags:
            known.update(bag.index.keys.data)
    config = context.config.model_dump(mode="json", exclude={"sweep"})
    device = choose_device(context.config.train.device)
    facts = {"the data": context.digest, "the words": known.hexdigest(), "the kind of device": device.type}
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
