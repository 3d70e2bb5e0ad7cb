"""Train without the shortcut in Lightning. The lines that xilskorch adds end in `# +`."""

import lightning
import torch
from torch.utils.data import DataLoader, StackDataset

from xilskorch import XILLoss
from xilskorch.datasets import load_decoy_digits
from xilskorch.models import MLP


class Classifier(lightning.LightningModule):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.criterion = XILLoss(model)  # +

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        x, y, masks = batch
        out = self.criterion(x, y, masks=masks)  # +
        self.log_dict(out.terms)  # +
        return out.loss

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        x, y = batch
        self.log("accuracy", (self.criterion.model(x).argmax(1) == y).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


lightning.seed_everything(0)
train, test = load_decoy_digits()
classifier = Classifier(MLP(n_classes=10))
trainer = lightning.Trainer(max_epochs=8, devices=1, logger=False, enable_progress_bar=False)
trainer.fit(classifier, DataLoader(StackDataset(train.X, train.y, train.masks), batch_size=64, shuffle=True))  # +
(scores,) = trainer.validate(classifier, DataLoader(StackDataset(test.X, test.y), batch_size=256), verbose=False)
print(f"accuracy {scores['accuracy']:.1%}")
