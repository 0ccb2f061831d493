"""Print the declared lower bounds as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
for group in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in group:
        if ";" in requirement:  # a higher bound for another system
            continue
        name, version = re.fullmatch(r"([\w-]+)(?:\[.*\])?>=(.+)", requirement).groups()
        print(f"{name}=={version}")
        if name == "xgboost":
            print(f"xgboost-cpu=={version}")
print("pyarrow<18")  # for the tests: later ones need a newer NumPy
