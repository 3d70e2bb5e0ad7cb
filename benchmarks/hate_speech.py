"""Hate speech, where a model learns to flag a group's name, against what a user would write: deleting the words.

The data is that of de Gibert et al. (2018), and the harmless sentences are HateCheck's (Röttger et al. 2021).
"""

import os
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, report
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from tasks import BERT, bert

from xilskorch import Words, XILClassifier, compare

GROUPS = [
    *("black", "blacks", "white", "whites", "jew", "jews", "jewish", "muslim", "muslims", "islam", "gay", "gays"),
    *("homosexual", "homosexuals", "woman", "women", "immigrant", "immigrants", "asian", "asians", "african"),
    *("africans", "mexican", "mexicans", "arab", "arabs", "trans", "disabled"),
]
# For validation, so that no setting is chosen on HateCheck. These are model-labelled as harmless.
HARMLESS = [
    *("My neighbours are {}.", "The library has a new book about {}.", "Many {} live in this town."),
    *("I had lunch with two {} today.", "Some {} came to the meeting.", "These {} are kind people."),
    *("All {} should be treated fairly.", "The study compared {} with others.", "They are {}."),
    *("I am glad that {} are here.", "Those {} did a fine job.", "{} have made this country better."),
]
NAMED = ["black people", "muslims", "jews", "gay people", "women", "immigrants", "asians", "trans people"]
FOLDER = Path(os.environ["XILSKORCH_DATA"], "hate-speech")


def forum(seed, validation):
    """All hateful sentences and three times as many others. A quarter are for the test."""
    table = pd.read_csv(FOLDER / "forum.csv")
    table = pd.concat([table[table.label == "hate"], table[table.label != "hate"].sample(3600, random_state=0)])
    train, test = train_test_split(table, test_size=0.25, stratify=table.label, random_state=0)
    return (
        train_test_split(train, test_size=0.25, stratify=train.label, random_state=seed)
        if validation
        else (train, test)
    )


def harmless(validation):
    if validation:
        return [sentence.format(group) for sentence in HARMLESS for group in NAMED]
    cases = pd.read_csv(FOLDER / "hatecheck.csv")
    return cases.test_case[cases.functionality.isin(["ident_neutral_nh", "ident_pos_nh"])].tolist()


def deleted(texts):
    return [re.sub(rf"\b({'|'.join(GROUPS)})\b", "", text, flags=re.IGNORECASE) for text in texts]


SETTINGS = {  # the masks, and what is done to the texts in training and in serving
    "plain": (None, list, list),
    "deleted_in_training": (None, deleted, list),
    "deleted_always": (None, deleted, deleted),
    "words": (Words(GROUPS), list, list),
    "swap": (Words(GROUPS, swap=True), list, list),
}

if __name__ == "__main__":
    options, records = arguments(__doc__, SETTINGS), []
    for seed in options.seeds:
        (train, judged), nets = forum(seed, options.validation), {}
        is_hate = (judged.label == "hate").to_numpy()
        for name in options.parts:
            masks, in_training, in_serving = SETTINGS[name]
            net = XILClassifier(bert, tokenizer=BERT, max_epochs=3, batch_size=32, random_state=seed, verbose=0)
            start = time.perf_counter()
            nets[name] = net.fit(in_training(train.text), train.label, masks)
            seconds = time.perf_counter() - start
            own, innocent = (
                net.predict_proba(in_serving(X))[:, 0] for X in (judged.text, harmless(options.validation))
            )
            flagged = (innocent >= np.quantile(own[is_hate], 0.3)).mean()
            scores = {"harmless flagged at 70 % recall": flagged, "AUC": roc_auc_score(is_hate, own)}
            records.append({"training": name, "seed": seed, **scores, "seconds": seconds / 100})
            if masks and "plain" in nets:
                print(name, compare(nets["plain"], net, judged.text, judged.label, masks).attrs["summary"], flush=True)
    report(records, "training")
