"""A small CNN on handwritten digits, trained four ways on the same folds.

    python examples/digit_images.py

`TorchAdapter` reads a Dataset, shifts its training images, balances the classes and stops on AUC.
The same network then runs as a plain function of the fold, a skorch net and a Lightning module.
The last two need `pip install skorch lightning`.
"""

import lightning
import numpy as np
import torch
from sklearn.datasets import load_digits
from skorch import NeuralNetClassifier
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

import cvkernel as cvk
from cvkernel.adapters import TorchAdapter

RATE = 0.01


def load(n_rows=None):
    digits = load_digits()
    return (digits.images[:n_rows, None] / 16).astype(np.float32), digits.target[:n_rows]


def cnn():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(256, 10)
    )


def shift(image):
    """Move half of the images by up to a pixel each way."""
    if torch.rand(()) < 0.5:
        return image
    top, left = torch.randint(3, (2,)).tolist()
    return nn.functional.pad(image, (1, 1, 1, 1))[:, top : top + 8, left : left + 8]


def balanced(fold):
    codes = fold.encode(fold.y)
    return {"sampler": WeightedRandomSampler(1 / np.bincount(codes)[codes], len(codes))}


def batches(fold):
    rows = TensorDataset(torch.from_numpy(fold.X), torch.from_numpy(fold.y))
    return DataLoader(rows, batch_size=32, shuffle=True)


def predictor(module, fold):
    """The module has an output for each digit, and a fold's probabilities for those that it saw."""
    seen = fold.classes.tolist()
    module.eval()
    return lambda X: module(torch.tensor(X))[:, seen].softmax(1)


def own_loop(fold, epochs):
    module = cnn()
    optimizer = torch.optim.Adam(module.parameters(), RATE)
    for _ in range(epochs):
        for images, digits in batches(fold):
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(images), digits).backward()
            optimizer.step()
    return predictor(module, fold)


class Digits(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.cnn = cnn()

    def training_step(self, batch):
        images, digits = batch
        return nn.functional.cross_entropy(self.cnn(images), digits)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), RATE)


def with_lightning(fold, epochs):
    module = Digits()
    lightning.Trainer(max_epochs=epochs, accelerator="cpu", barebones=True).fit(
        module, batches(fold)
    )
    return predictor(module.cnn, fold)


def main(n_rows=None, epochs=10, n_folds=3):
    images, digits = load(n_rows)
    adapter = TorchAdapter(
        cnn,
        learning_rate=RATE,
        epochs=2 * epochs,
        augment=shift,
        loader=balanced,
        monitor="roc_auc_ovr",
        patience=5,
    )
    net = NeuralNetClassifier(
        cnn,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=RATE,
        max_epochs=epochs,
        batch_size=32,
        iterator_train__shuffle=True,
        train_split=None,
        verbose=0,
    )
    runs = {
        "TorchAdapter": (
            adapter,
            TensorDataset(torch.from_numpy(images), torch.from_numpy(digits)),
        ),
        "function": (lambda fold: own_loop(fold, epochs), images),
        "skorch": (net, images),
        "Lightning": (lambda fold: with_lightning(fold, epochs), images),
    }
    results = {}
    for name, (model, X) in runs.items():
        results[name] = cvk.evaluate(model, X, digits, cv=n_folds, scoring="accuracy")
        print(f"{name}: accuracy {results[name].pooled.item():.3f}")
    return results


if __name__ == "__main__":
    main()
