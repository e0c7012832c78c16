import math

from textnn.config.training import Anneal, Exponential, InverseTime, Plateau, ScheduleConfig, Step


def rate_at(schedule: ScheduleConfig, step: int, steps_per_epoch: int, epochs: int, plateaus: int) -> float:
    """What the learning rates are multiplied by, after `step` steps."""
    warmup = schedule.warmup_steps
    rate = min(1.0, (step + 1) / warmup) if warmup else 1.0
    match schedule:
        case Step():
            return rate * schedule.factor ** (step // (schedule.every * steps_per_epoch))
        case Exponential():
            return rate * schedule.factor ** (step / steps_per_epoch)
        case InverseTime():
            return rate / (1 + schedule.decay * step)
        case Plateau():
            return rate * schedule.factor**plateaus
        case Anneal():
            done = max(0, step - warmup) / max(1, epochs * steps_per_epoch - warmup)
            left = 1 - done if schedule.type == "linear" else (1 + math.cos(math.pi * done)) / 2
            return rate * (schedule.floor + (1 - schedule.floor) * left)
    return rate
