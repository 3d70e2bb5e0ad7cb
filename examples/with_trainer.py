"""Audit, fix, compare and save a model that Hugging Face's Trainer trained. The lines that fix it end in `# +`.

It needs transformers, datasets and accelerate, and downloads SST-2 and an 18 MB model.
"""

from typing import Any

from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

from xilskorch import Words, XILClassifier, XILLoss, audit, compare
from xilskorch.datasets import load_decoy_sst2

set_seed(0)
name = "google/bert_uncased_L-2_H-128_A-2"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
train, test = load_decoy_sst2()
train, test = (Dataset.from_dict({"text": part.X, "label": part.y}) for part in (train[:3000], test[:500]))
tokenized = train.map(lambda rows: tokenizer(rows["text"]), batched=True)

arguments = TrainingArguments(
    "checkpoints", num_train_epochs=1, learning_rate=3e-4, per_device_train_batch_size=32, disable_tqdm=True
)
trainer = Trainer(model, arguments, train_dataset=tokenized, processing_class=tokenizer)
trainer.train()
trainer.save_model("trained")

model = AutoModelForSequenceClassification.from_pretrained("trained")
decoys = Words(["gamma", "sigma"])
before = XILClassifier(model, tokenizer=tokenizer).initialize()  # a copy of the model, which can read texts
print(audit(before, test, masks=decoys, explainers=["attention_rollout"]).round(3))

criterion = XILLoss(model, tokenizer=tokenizer)  # +


class XILTrainer(Trainer):  # +
    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **kwargs: Any) -> Any:  # +
        out = criterion(inputs, masks=decoys)  # +
        return (out.loss, {"logits": out.logits}) if return_outputs else out.loss  # +


trainer = XILTrainer(model, arguments, train_dataset=tokenized, processing_class=tokenizer)
trainer.train()

after = XILClassifier(model, tokenizer=tokenizer).initialize()
print(compare(before, after, test, masks=decoys).attrs["summary"])
trainer.save_model("fixed")
