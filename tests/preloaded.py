"""What the processes of `forking` start with."""

import gc
from importlib import import_module

for name in (
    *("torch._dynamo", "torch.distributed.run", "sklearn.ensemble", "captum.attr", "matplotlib.figure", "scipy.stats"),
    *("transformers.models.bert.modeling_bert", "transformers.models.auto.tokenization_auto"),
    *("xilskorch.annotate.server", "xilskorch.estimators.classifier", "xilskorch.experiments.runner"),
):
    import_module(name)

gc.freeze()  # a collection in a child would copy every page of the heap
