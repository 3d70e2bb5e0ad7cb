"""Reward masks from IMDb reviews that were edited to flip their label (Kaushik, Hovy and Lipton 2020)."""

import os
import warnings
from pathlib import Path

import pandas as pd
from common import arguments, report
from tasks import BERT, bert
from transformers import AutoTokenizer

from xilskorch import Edits, Reward, XILClassifier
from xilskorch.callbacks import OneCycle

SETTINGS = {
    "plain": [],
    "auto": "auto",
    "attention_rollout": [Reward("attention_rollout", "energy")],
    "both_versions": [],
}


def pairs(part):
    """The original reviews, and their edited copies."""
    table = pd.read_csv(Path(os.environ["XILSKORCH_DATA"], "counterfactual-imdb", f"{part}_paired.tsv"), sep="\t")
    return table[::2], table[1::2]


options, records = arguments(__doc__, SETTINGS), []
warnings.filterwarnings("ignore", ".*lost to truncation")
(original, edited), judged = pairs("train"), pairs("dev" if options.validation else "test")
tokenizer = AutoTokenizer.from_pretrained(BERT, model_max_length=128)
for seed in options.seeds:
    for name in options.parts:
        params = {"max_epochs": 4, "batch_size": 16, "callbacks": [OneCycle()], "tokenizer": tokenizer}
        net = XILClassifier(bert, xil=SETTINGS[name], random_state=seed, verbose=0, **params)
        rows = pd.concat([original, edited]) if name == "both_versions" else original
        net.fit(rows.Text, rows.Sentiment, reward_masks=Edits(edited.Text) if SETTINGS[name] else None)
        scores = {
            key: net.score(part.Text, part.Sentiment) for key, part in zip(("original", "edited"), judged, strict=True)
        }
        records.append({"training": name, "seed": seed, "edited": scores["edited"], "original": scores["original"]})
report(records, "training")
