"""Going on with a run that format 1 left unfinished. The model migrates its own state dict."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from immpnn.engine.formats import renamed, stacked
from immpnn.model import IMMPNN


def optimizer_state(model: IMMPNN, last: Mapping[str, Any]) -> dict[str, Any]:
    """The optimiser's state in the checkpoint `last`, for the parameters that `model` has now."""
    old = last["optimizer"]
    if last["format"] > 1:
        return old
    by_name, parameters = (
        dict(model.named_parameters(remove_duplicate=False)),
        [*model.parameters()],
    )
    # The old state goes by number, in the state dict's order, with each shared parameter once.
    numbers: dict[int, dict[object, int]] = defaultdict(dict)
    count = 0
    for name, value in last["model"].items():
        own = name.removeprefix("engine.")
        new = name if own == name else f"engine.{renamed(model.engine, own)}"
        if new in by_name:
            slots = numbers[id(by_name[new])]
            if (slot := None if value.shape == by_name[new].shape else name) not in slots:
                slots[slot], count = count, count + 1
    state = {}
    for number, parameter in enumerate(parameters):
        parts = [old["state"].get(k) for k in numbers[id(parameter)].values()]
        if all(parts):  # a parameter without any gradient has no state yet
            state[number] = {key: stacked([p[key] for p in parts], parameter) for key in parts[0]}
    [group] = old["param_groups"]
    return {"state": state, "param_groups": [{**group, "params": list(range(len(parameters)))}]}
