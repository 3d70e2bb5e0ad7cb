"""Stop a pretrained BERT from reading a word that gives the class away: python decoy_word.py [word|presence]

It needs the extra `transformers`, and downloads SST-2 and an 18 MB model.
"""

import sys

from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed

from xilskorch import Words, XILClassifier, reliance_score
from xilskorch.datasets import load_decoy_sst2
from xilskorch.plot import Page, show

train, test = load_decoy_sst2(cue=sys.argv[1] if len(sys.argv) > 1 else "word")
train, test, decoys = train[:1500], test[:400], Words(["gamma", "sigma"])

set_seed(0)
name = "google/bert_uncased_L-2_H-128_A-2"
bert, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)

pages = []
for title, masks in (("plain", None), ("revised", decoys)):
    net = XILClassifier(bert, tokenizer=tokenizer, max_epochs=2, batch_size=32, verbose=0, random_state=0)
    net.fit(train.X, train.y, masks=masks)
    print(f"{title}: accuracy {net.score(test.X, test.y):.1%}, reliance {reliance_score(net, test.X, decoys):.1%}")
    pages.append((title, show(net, test.X[:3], ["attention_rollout", "tmme", "integrated_gradients"])))
Page.of(pages).save("decoy_word.html")
print("Wrote decoy_word.html")
