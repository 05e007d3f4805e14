"""Molecules as graphs."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from collatelab.learn.data._files import locate, read_table

ELEMENTS = ("C", "N", "O", "S", "P", "F", "Cl", "Br", "I", "Sn")


def molecules() -> list[dict[str, Any]]:
    """1,282 molecules and how well each dissolves in water, already shuffled. Each is a dict:

    "x"           float32 [N, 12], a row for each atom other than hydrogen: a one-hot element
                  (in the order of data.ELEMENTS), its number of hydrogens, and 1 if aromatic
    "edge_index"  int64 [2, E], a column for each bond in each direction
    "y"           float, the measured solubility: log10 of moles per litre
    "name"        str
    """
    return [
        {
            "x": torch.from_numpy(x.copy()),
            "edge_index": torch.from_numpy(edges.copy()),
            "y": solubility,
            "name": name,
        }
        for x, edges, solubility, name in _read(locate("molecules/molecules.tsv"))
    ]


@cache
def _read(path: Path) -> list[tuple[np.ndarray, np.ndarray, float, str]]:
    one_hot = np.eye(len(ELEMENTS))
    graphs = []
    for name, solubility, _, elements, hydrogens, aromatic, bonds in read_table(path):
        kinds = one_hot[[ELEMENTS.index(element) for element in elements.split()]]
        x = np.column_stack([kinds, list(map(int, hydrogens)), list(map(int, aromatic))])
        ends = np.array(bonds.replace("-", " ").split(), np.int64).reshape(-1, 2)
        both_ways = np.hstack([ends, ends[:, ::-1]]).reshape(-1, 2).T
        graphs.append((x.astype(np.float32), both_ways, float(solubility), name))
    return graphs
