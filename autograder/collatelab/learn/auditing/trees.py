"""Any sample or batch as a tree of dicts and lists, whose leaves are NumPy copies of its values."""

import dataclasses
import numbers
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from collatelab.core.values.alignment import Pair
from collatelab.core.values.compare import unequal
from collatelab.core.values.symptoms import symptom

Path = tuple[Any, ...]
DEEPEST = 8
MOST_DENSE_VALUES = 1_000_000


class Each:
    """In a path, stands for every position of a list that holds one item for each sample."""

    def __repr__(self) -> str:
        return "i"


EACH = Each()


def to_tree(value: Any, depth: int = 0, copy: bool = True) -> Any:
    """Whatever cannot be looked into becomes None."""
    if value is None or depth > DEEPEST:
        return None
    if isinstance(value, torch.Tensor):
        return _from_tensor(value, copy)
    if isinstance(value, str | bytes):
        return np.array(value, dtype=object)
    if isinstance(value, np.ndarray | np.generic | int | float | complex | Image.Image):
        array = np.array(value) if copy else np.asarray(value)
        if array.dtype.kind == "O" and array.ndim:
            return to_tree(array.tolist(), depth + 1)
        return array if array.dtype.kind in "biufc" else array.astype(str).astype(object)
    if isinstance(value, PackedSequence):
        return _from_tensor(pad_packed_sequence(value, batch_first=True)[0])
    if (fields := fields_of(value)) is not None:
        return {key: to_tree(item, depth + 1, copy) for key, item in fields.items()}
    if isinstance(value, list | tuple):
        # A short tuple is a record, as (x, y) is; a list is a sequence.
        if isinstance(value, list) or len(value) > 16:
            types = set(map(type, value))
            if all(issubclass(each, numbers.Real | np.bool_) for each in types):
                return np.array(value)
            if types == {str}:
                return np.array(value, dtype=object)
        return [to_tree(item, depth + 1, copy) for item in value]
    return None


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, list | tuple) or (callable(value) and not hasattr(value, "stores")):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(value, "stores") and hasattr(value, "to_dict"):  # A PyTorch Geometric graph.
        return value.to_dict()
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return public or None


def _from_tensor(tensor: torch.Tensor, copy: bool = True) -> Any:
    if tensor.is_nested:
        return [_from_tensor(part) for part in tensor.unbind()]
    try:
        tensor = tensor.detach().cpu()
        if tensor.layout != torch.strided:
            if tensor.numel() > MOST_DENSE_VALUES:
                return None
            tensor = tensor.to_dense()
        if tensor.dtype == torch.bfloat16:
            return tensor.float().numpy().view(BFLOAT16)
        return tensor.numpy(force=True).copy() if copy else tensor.numpy(force=True)
    except (RuntimeError, TypeError):  # Meta and quantised tensors, among others.
        return None


# NumPy has no bfloat16, so it travels as float32 with a label.
BFLOAT16 = np.dtype(np.float32, metadata={"rough": True})


def leaves(tree: Any, lists: Container[Path] = (), path: Path = ()) -> dict[Path, Any]:
    """Arrays by path. A list named in `lists` gives, for each path within it, a list of arrays."""
    if isinstance(tree, np.ndarray):
        return {path: tree}
    found: dict[Path, Any] = {}
    if isinstance(tree, list) and path in lists:
        items = [leaves(item, path=(*path, EACH)) for item in tree]
        for inner in dict.fromkeys(inner for item in items for inner in item):
            found[inner] = [item.get(inner) for item in items]
    else:
        for key, item in children(tree):
            found |= leaves(item, lists, (*path, key))
    return found


def children(tree: Any) -> list[tuple[Any, Any]]:
    if isinstance(tree, dict):
        return list(tree.items())
    return list(enumerate(tree)) if isinstance(tree, list) else []


def list_lengths(tree: Any, path: Path = ()) -> dict[Path, int]:
    found = {path: len(tree)} if isinstance(tree, list) else {}
    for key, item in children(tree):
        found |= list_lengths(item, (*path, key))
    return found


def agree(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Equality cell by cell. Two floats may differ by rounding; whole numbers may not."""
    if left.dtype.kind == right.dtype.kind == "f":
        rough = any(each.itemsize < 4 or each.dtype.metadata for each in (left, right))
        return ~unequal(left, right, 1e-2 if rough else 1e-5)
    return np.asarray(left == right)


def same(left: np.ndarray, right: np.ndarray) -> bool:
    if left.shape != right.shape:
        return False
    differing = np.asarray(left != right)
    if not differing.any():
        return True
    # Most arrays that differ do so plainly, and one cell is much cheaper to judge than all.
    first = differing.argmax()
    if not left.dtype.kind == right.dtype.kind == "f":
        return False
    one, other = float(left.flat[first]), float(right.flat[first])
    return not abs(one - other) > 0.02 * (1 + abs(one)) and bool(agree(left, right).all())


def how_it_differs(place: str, want: np.ndarray | None, got: np.ndarray | None) -> str:
    """A sentence that takes `want` to be right, or nothing."""
    if want is None or got is None or not {want.dtype.kind, got.dtype.kind} <= set("biuf"):
        return ""
    if same(want, got) or not (want.size and got.size):
        return ""
    return symptom(Pair(place, want, got, 1e-5)).replace("`", "")  # a report is plain text


def differences(left: Any, right: Any, path: Path = ()) -> list[Path]:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return [] if left.dtype == right.dtype and same(left, right) else [path]
    if type(left) is not type(right):
        return [path]
    ours, theirs = dict(children(left)), dict(children(right))
    found = [(*path, key) for key in ours | theirs if (key in ours) != (key in theirs)]
    for key in ours:
        if key in theirs:
            found += differences(ours[key], theirs[key], (*path, key))
    return found


def spell(root: str, path: Path) -> str:
    return root + "".join(f'["{key}"]' if isinstance(key, str) else f"[{key!r}]" for key in path)


def name_of(path: Path) -> str:
    """A field's own key in lower case, or nothing for a position in a tuple."""
    keys = [key for key in path if key is not EACH]
    return keys[-1].lower() if keys and isinstance(keys[-1], str) else ""
