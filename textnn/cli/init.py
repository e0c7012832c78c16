"""`textnn init`."""

from typing import Annotated

from typer import Option

from textnn.cli.output import emit


def init(
    model: Annotated[
        str,
        Option(
            metavar="TYPE",
            help="linear, dan, cnn, rnn, attention, naive_bayes, fasttext, transformer or one of your own; or for a "
            "language model ngram_lm, rnn_lm, class_lm or kneser_ney.",
        ),
    ] = "dan",
    every_key: Annotated[bool, Option("--all", help="Also list every other key, at its default.")] = False,
) -> None:
    """Print a commented config to start from.

    \b
      textnn init --model cnn > cnn.yaml
      textnn train cnn.yaml data.train=reviews.csv
    """
    from textnn.config.starters import commented_config

    emit(commented_config(model, every_key).rstrip())
