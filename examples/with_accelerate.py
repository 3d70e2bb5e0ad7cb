"""One fit of the estimator on several processes: accelerate launch --multi_gpu --num_processes 2 with_accelerate.py"""

import torch
from accelerate import Accelerator
from skorch.hf import AccelerateMixin

from xilskorch import XILClassifier
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP


class AcceleratedClassifier(AccelerateMixin, XILClassifier):
    pass


accelerator = Accelerator(cpu=not torch.cuda.is_available())
train, test = load_decoy_digits()
net = AcceleratedClassifier(MLP, accelerator=accelerator, max_epochs=5, batch_size=32, random_state=0)
net.fit(train.X, train.y, masks=train.masks)
accelerator.print(f"accuracy {net.score(test.X, test.y):.1%}")  # all processes must score together
if accelerator.is_main_process:
    net.save("digits.safetensors")
accelerator.end_training()
