"""SetFit, and a plain fine-tuned classifier, each given so much processor time for its transformer."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import orjson
import torch
import transformers

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_BATCH, _HEAD_RATE = 64, 0.01  # At the rate of the layers, a head of many classes would hardly learn.
_MOST_PAIRED = 4000  # texts. SetFit lists every pair, and 24 GB is too little for those of 16,000.


def read(file: Path) -> tuple[list[str], list[str]]:
    records = list(map(orjson.loads, file.read_bytes().splitlines()))
    return [record["text"] for record in records], [" > ".join(record["path"]) for record in records]


def classifier(
    name: str, texts: list[str], labels: np.ndarray, asked: list[str], seconds: float, rate: float
) -> list[int]:
    """The library's own head, with batches of like length. The rate warms up and then decays, by the clock."""
    tokeniser, chance = transformers.AutoTokenizer.from_pretrained(name), np.random.default_rng(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=int(labels.max()) + 1)
    lengths = np.array(list(map(len, tokeniser(texts, truncation=True)["input_ids"])))
    groups = [{"params": part.parameters()} for part in (model.train().base_model, model.classifier)]
    optimiser, start, batches = torch.optim.AdamW(groups, fused=True), time.process_time(), list[np.ndarray]()
    while (done := (time.process_time() - start) / seconds) < 1:
        if not batches:
            order = np.argsort(lengths + 2 * chance.random(len(texts)))
            batches = [order[at : at + _BATCH] for at in chance.permutation(np.arange(0, len(texts), _BATCH))]
        rows, share = batches.pop(), min(10 * done, (1 - done) / 0.9)
        optimiser.param_groups[0]["lr"], optimiser.param_groups[1]["lr"] = share * rate, share * _HEAD_RATE
        inputs = tokeniser([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt")
        model(**inputs, labels=torch.tensor(labels[rows])).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    with torch.no_grad():
        parts = (
            tokeniser(asked[at : at + _BATCH], padding=True, truncation=True, return_tensors="pt")
            for at in range(0, len(asked), _BATCH)
        )
        return [answer for part in parts for answer in model.eval()(**part).logits.argmax(1).tolist()]


def setfit(name: str, texts: list[str], labels: np.ndarray, asked: list[str], seconds: float, rate: float) -> list[int]:
    """Its head is fitted after the time is up, and at a C that suits so many classes better than the default of 1."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    class Clock(transformers.TrainerCallback):
        def on_step_end(
            self, arguments: object, state: object, control: transformers.TrainerControl, **more: object
        ) -> None:
            control.should_training_stop = time.process_time() - start > seconds

    model = SetFitModel.from_pretrained(name, head_params={"C": 100, "max_iter": 200})
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, num_iterations=2, body_learning_rate=rate, save_strategy="no", report_to="none"
        )
        trainer = Trainer(model, settings, Dataset.from_dict({"text": texts, "label": labels}), callbacks=[Clock()])
        start = time.process_time()
        rows = np.random.default_rng(0).permutation(len(texts))[:_MOST_PAIRED]
        trainer.train_embeddings([texts[row] for row in rows], labels[rows].tolist(), args=settings)
        trainer.train_classifier(texts, labels.tolist(), settings)
    return list(map(int, model.predict(asked)))


@click.command(context_settings={"show_default": True})
@click.argument("peer", type=click.Choice(["classifier", "setfit"]))
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.option("--seconds", type=float, required=True, help="Of processor time, such as `train --fine-tune` took.")
@click.option("--rate", type=float, required=True, help="The learning rate.")
@click.option("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
def main(peer: str, train: Path, test: Path, seconds: float, rate: float, encoder: str) -> None:
    """TRAIN and TEST are JSON Lines, with one path each. SetFit needs: pip install setfit"""
    (texts, paths), (asked, truth) = read(train), read(test)
    classes, labels = np.unique(paths, return_inverse=True)
    torch.manual_seed(0)
    answers = {"classifier": classifier, "setfit": setfit}[peer](encoder, texts, labels, asked, seconds, rate)
    click.echo(f"{peer}: {100 * np.mean(classes[answers] == truth):.1f}% in {time.process_time():.0f} s in all")


if __name__ == "__main__":
    main()
