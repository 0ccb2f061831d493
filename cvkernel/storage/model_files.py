"""Store fitted models: natively where the adapter can, and otherwise as pickles that need trust."""

import importlib
import pickle
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cloudpickle

from cvkernel.contract.capabilities import OwnFit, is_built_in, learner_of
from cvkernel.contract.plugins import is_adapter_package
from cvkernel.data.schema import Schema
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor

_PICKLE = "model.pickle"


class UntrustedError(ValueError):
    """Loading would run code from the folder."""


@dataclass
class ModelWriter:
    """Writes each model once, into a numbered folder. `entries` describes them."""

    folder: Path
    entries: list[dict[str, Any]] = field(default_factory=list)
    _numbers: dict[FoldModel, int] = field(default_factory=dict)

    def number(self, model: FoldModel) -> int:
        """Write a model unless that is done, and return its number."""
        if model not in self._numbers:
            self._numbers[model] = len(self.entries)
            adapter = _write(model, self.folder / f"model-{len(self.entries)}")
            self.entries.append({"adapter": adapter, "seen": model.seen, "columns": model.columns})
        return self._numbers[model]

    def describe(self, predictor: Predictor) -> dict[str, Any]:
        """Write a predictor's models, and describe it."""
        members = [
            self.describe(m) if isinstance(m, Predictor) else self.number(m)
            for m in predictor.members
        ]
        return vars(predictor) | {
            "members": members,
            "schema": predictor.schema and _flatten(predictor.schema),
        }


def _write(model: FoldModel, folder: Path) -> str | None:
    """Return the class that reads the folder, or None for a pickle."""
    folder.mkdir()
    kind = type(model.learner.adapter)
    if model.learner.save_fitted is not None:
        try:
            model.learner.save_fitted(model.fitted, folder)
        except NotImplementedError:
            shutil.rmtree(folder)
            folder.mkdir()
        else:
            return f"{kind.__module__}:{kind.__qualname__}"
    try:
        (folder / _PICKLE).write_bytes(cloudpickle.dumps((model.learner.adapter, model.fitted)))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"A fitted model can't be pickled ({error}). Give its adapter save_fitted and "
            "load_fitted, or evaluate with keep_models=False."
        ) from error
    return None


def read_model(entry: dict[str, Any], folder: Path, trust: bool) -> FoldModel:
    """Read a model. Without `trust`, only an installed adapter package's own loader is run."""
    module, _, name = (entry["adapter"] or "").partition(":")
    if not trust and not is_adapter_package(module):
        raise UntrustedError("they run code when they load, which needs trust=True")
    if entry["adapter"] is None:
        adapter, fitted = pickle.loads((folder / _PICKLE).read_bytes())
    else:
        adapter, fitted = getattr(importlib.import_module(module), name).load_fitted(folder, trust)
    if not is_built_in(adapter) and not isinstance(fitted, OwnFit):
        fitted = OwnFit(adapter, fitted)
    return FoldModel(learner_of(adapter), fitted, entry["seen"], entry["columns"])


def read_predictor(description: dict[str, Any], models: list[FoldModel]) -> Predictor:
    """Undo `ModelWriter.describe`."""
    members = tuple(
        models[m] if isinstance(m, int) else read_predictor(m, models)
        for m in description["members"]
    )
    schema = description["schema"] and _rebuild(description["schema"])
    return replace(Predictor(**description), members=members, schema=schema)


def _flatten(schema: Schema) -> dict[str, Any]:
    parts = schema.parts
    return vars(schema) | {
        "parts": None if parts is None else {k: _flatten(p) for k, p in parts.items()}
    }


def _rebuild(flat: dict[str, Any]) -> Schema:
    return replace(
        Schema(**flat), parts=flat["parts"] and {k: _rebuild(p) for k, p in flat["parts"].items()}
    )
