"""Whether a run may go on under the config it is given now."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import xxhash

import textnn
from textnn.config.checking import check
from textnn.config.loading import Settings, differences, overridden
from textnn.config.models import embedding_of
from textnn.config.schema import RECORDED, Config
from textnn.config.yaml_text import dump_yaml
from textnn.models.ops.devices import choose_device
from textnn.runs.folder import Origin, RunFolder
from textnn.runs.format import load_run
from textnn.runs.upgrade import conventions_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run
from textnn.training.checkpoint import data_changed
from textnn.training.plan import Plan
from textnn.training.ranks import Ranks
from textnn.training.recipes.choice import with_what_they_imply
from textnn.training.setup import Setup

_LIMIT = re.compile(r"(mix\.\d+\.)?train\.(epochs|max_steps|max_minutes|patience)")
_SOURCE = re.compile(r"(mix\.\d+\.)?model\.(embedding\.pretrained|encoder)|train\.init_from")
_PER_MACHINE = ("precision", "init_from", "pretrained", "encoder")  # every rank starts from the leader's weights
_NEVER_IN_A_RECIPE = ("max_steps", "max_minutes", "patience")
HARMLESS = re.compile(
    r"data\.(train|valid|test|unlabelled|cache|max_\w+)"
    r"|train\.(device|checkpoint_seconds|tensorboard|max_memory_gb|teacher)"
)
"""Keys that may change on resuming. Data and a teacher may move, since the rows and their labels are checked."""


def origin_of(plan: Plan, setup: Setup, resumed: RunFolder | None) -> Origin:
    digest = xxhash.xxh3_128()
    for vectors in filter(None, setup.vectors):
        digest.update(repr(vectors.words).encode())
        digest.update(vectors.table.tobytes())
    earlier = [part.arrays for part in setup.job.earlier.parts] if setup.job.earlier else []
    for weights in (*earlier, *(encoder.weights for encoder in setup.encoders.values())):
        for name in sorted(weights):
            digest.update(weights[name].tobytes())
    recorded = resumed and resumed.read_origin()
    release = recorded.textnn if recorded else "" if resumed else textnn.__version__
    return Origin(plan.source, digest.hexdigest(), release, setup.job.budgeted_epochs)


def as_begun(plan: Plan, folder: RunFolder | None, ranks: Ranks) -> Plan:
    """With what was chosen when the run in `folder` began. If an earlier release began it, that includes the recipe."""
    origin = folder and folder.read_origin()
    begun = ranks.leaders(folder and folder.read_started_config().model_dump(mode="json"))
    plan = replace(
        plan,
        begun=begun and check(Config, begun, "the run's config", RECORDED),
        conventions=conventions_of(ranks.leaders(origin.textnn if origin else "" if folder else textnn.__version__)),
        budgeted_epochs=ranks.leaders(origin and origin.budgeted_epochs),
    )
    if (settings := ranks.leaders(_earlier_recipe(plan, folder))) is None:
        return plan
    progress.note("Recipe: the config that the run was started with")
    settings = overridden(settings, with_what_they_imply(plan.overrides, settings))
    config = check(Config, settings, "the run's config, with your overrides", RECORDED)
    moved = dict.fromkeys(_pretrained_keys(config), plan.pretrained)
    return replace(plan, config=check(Config, overridden(settings, moved), "the run's config", RECORDED))


def _earlier_recipe(plan: Plan, folder: RunFolder | None) -> Settings | None:
    if folder is None or plan.config or plan.encoder:
        return None
    if (origin := folder.read_origin()) and origin.textnn == textnn.__version__:
        return None
    config = folder.read_started_config()
    other_task = plan.task == ("classify" if config.is_language else "lm")
    if other_task or bool(plan.pretrained) != bool(_pretrained_keys(config)):
        return None
    settings = config.model_dump(mode="json")
    for part in (settings, *settings["mix"]):
        own = {key: value for key, value in part.pop("train").items() if key not in _NEVER_IN_A_RECIPE}
        part |= {"train": own} if own else {}
    return settings


def _pretrained_keys(config: Config) -> list[str]:
    embeddings = {part.prefix: embedding_of(part.model) for part in config.parts}
    return [f"{prefix}model.embedding.pretrained" for prefix, own in embeddings.items() if own and own.pretrained]


def left_alone(config: Config, origin: Origin, digest: str, folder: RunFolder) -> Run | None:
    """The finished run, unless there is more to do. It is an error if the run can't go on as it began."""
    run = load_run(folder.path, config.train.device) if folder.is_finished else None
    if run is not None and run.data_digest != digest:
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
