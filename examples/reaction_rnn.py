"""Predict a reaction's yield from its SMILES strings, with a stacked bidirectional RNN.

    python examples/reaction_rnn.py [round1_train_data.csv [round1_test_data.csv]]

The paths are the files of the Datawhale and Tianchi contest on reaction yields. Without them, the
data is generated. The run is made twice: with a module and a collate function of our own in
TorchAdapter, and with RNNAdapter, which brings the tokens, the batches and the network.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import cvkernel as cvk
from cvkernel.adapters import RNNAdapter, TorchAdapter


class YieldRNN(nn.Module):
    def __init__(self, vocabulary_size=128, hidden_size=32, num_layers=2, dropout=0.2):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 32, padding_idx=0)
        self.rnn = nn.RNN(
            32, hidden_size, num_layers, batch_first=True, dropout=dropout, bidirectional=True
        )
        self.head = nn.Sequential(
            nn.Linear(2 * num_layers * hidden_size, 64),
            nn.Sigmoid(),
            nn.Linear(64, 1),
            nn.Sigmoid(),
        )

    def forward(self, tokens):
        _, last_states = self.rnn(self.embedding(tokens))
        return self.head(torch.cat(tuple(last_states), dim=1))[:, 0]


def characters(reactions):
    """Number characters by their ASCII code, which needs no vocabulary from any rows."""
    codes = [torch.tensor(list(reaction.encode("ascii"))) for reaction in reactions]
    return nn.utils.rnn.pad_sequence(codes, batch_first=True)


def generated(n_rows, seed):
    rng = np.random.default_rng(seed)
    yields = {"I": 0.85, "Br": 0.6, "Cl": 0.3}
    halogens = rng.choice(list(yields), n_rows)
    chains = pd.Series(["C" * length for length in rng.integers(1, 9, n_rows)])
    return pd.DataFrame(
        {
            "Reactant1": halogens + chains,
            "Reactant2": "NC",
            "Product": chains + "NC",
            "Yield": [yields[halogen] for halogen in halogens] + rng.uniform(-0.1, 0.1, n_rows),
        }
    )


def reactions(table):
    return table["Reactant1"] + "." + table["Reactant2"] + ">" + table["Product"]


def main(path=None, test_path=None, epochs=8, cv=3):
    if path is None:
        train, test = generated(600, 0), generated(50, 1)
    else:
        train = pd.read_csv(path)
        test = pd.read_csv(test_path or Path(path).with_name("round1_test_data.csv"))
    settings = {"loss": nn.L1Loss(), "epochs": epochs, "batch_size": 128 if path else 32}
    adapters = {
        "TorchAdapter": TorchAdapter(
            YieldRNN, collate_fn=characters, learning_rate=0.005, clip_norm=1.0, **settings
        ),
        "RNNAdapter": RNNAdapter(
            cell="rnn", tokenizer="smiles", hidden_size=32, num_layers=2, dropout=0.2, **settings
        ),
    }
    results = {}
    for name, adapter in adapters.items():
        results[name] = result = cvk.evaluate(
            adapter, reactions(train), train["Yield"], cv=cv, scoring="mae", X_test=reactions(test)
        )
        print(f"{name}\n{result.summary()}\nFirst test predictions:\n{result.test_pred[:3]}\n")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
