"""Models beside their baselines on one dataset's test split, as means over seeds.

Usage: python benchmarks/study.py DATASET OUT MODEL... [--baselines pmip lambdamart]

The first model is tested against the rest. Runs are kept in OUT, as MODEL-SEED, so OUT can be the
folder of `nis ablate`, whose `full` is the paper preset.
"""

import argparse

from nis_jax.cli.console import ConsoleMonitor, print_tables
from nis_jax.dataset.data import Data
from nis_jax.evaluation import tables
from nis_jax.evaluation.ablation import over_seeds
from nis_jax.evaluation.evaluate import Options, predict, summarize
from nis_jax.runtime import devices
from nis_jax.training.config import DEFAULT, LARGE, LSTM_CHAR, PAPER
from nis_jax.training.run import train

MODELS = {
    "full": PAPER,
    "lstm-char": LSTM_CHAR,
    "default": DEFAULT,
    "no-transformer": DEFAULT.updated({"model": {"encoder": "none", "intent": False}}),
    "large": LARGE,
}


def main(given: argparse.Namespace) -> None:
    devices.configure_process()
    monitor, names = ConsoleMonitor(), {}
    for model in given.models:
        names[model] = [f"{model}-{seed}" for seed in given.seeds]
        for seed in given.seeds:
            config = MODELS[model].updated({"training": {"seed": seed}})
            train(Data([given.dataset]), f"{given.out}/{model}-{seed}", config, monitor)
    if given.train_only:
        return
    runs = [f"{given.out}/{name}" for own in names.values() for name in own]
    bert = {"bert_model": given.bert_model, "bert_steps": given.bert_steps}
    evaluation = predict(Options(runs, baselines=given.baselines, **bert), monitor)
    result = over_seeds(evaluation, names | {name: [name] for name in given.baselines})
    print_tables(tables.ablation_table(result), tables.slice_table(result, list(result["slices"])))
    print_tables(*tables.run_tables(summarize(evaluation))[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("out")
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--baselines", nargs="*", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--bert-model", default="cross-encoder/ms-marco-MiniLM-L6-v2")
    parser.add_argument("--bert-steps", type=int)
    parser.add_argument("--train-only", action="store_true")
    main(parser.parse_args())
