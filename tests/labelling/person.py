"""What a person does to the sheets, with the standard library's reader rather than the package's."""

import csv

import pandas as pd
from sklearn.datasets import load_digits

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SMALL = [f"--config.{setting}" for setting in ("network.hidden=32", "al.draws=8", "train.epochs=500")]


def digits():
    data = load_digits()
    frame = pd.DataFrame(data.data.astype(int), columns=data.feature_names)
    frame.insert(0, "id", [f"{index:05}" for index in range(len(frame))])
    return frame.assign(label=[NAMES[target] for target in data.target])


def read(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def save(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def fill(path, labels, column="label", delimiter=","):
    """Types the `labels`, given by id, beside the rows that the sheet has."""
    rows = [row | {column: labels.get(row["id"], row[column])} for row in read(path, delimiter)]
    save(path, rows, delimiter)


def ids(path):
    return [row["id"] for row in read(path)]


def known(folder):
    return {row["id"]: row["known_label"] for row in read(folder / "predictions.csv") if row["known_label"]}
