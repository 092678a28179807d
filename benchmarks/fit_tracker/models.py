"""The tracker's network in torch, and the critic that is trained beside it."""

import numpy as np
import torch
from critic import CRITIC_LAYERS, HORIZON_SECRET, USUAL_VALUE
from torch import nn

from linkpilot.policies.tracker.learnt import BUMP_UNITS
from linkpilot.policies.tracker.network import (
    FEATURES_AT,
    HIDDEN,
    HIDDEN_AT,
    LAYERS,
    MOST_INPUT,
    SPACE,
    TRAITS_AT,
)

# The worth of news has a far noisier gradient, so it trains only the last few units of each layer.
FIRST_FORECASTING, SECOND_FORECASTING = 112, 96

_FIRST_OUTPUTS = [
    *(0, 0, 0, 0, 0, -1, -2, -3, *[-5] * 8),  # shares
    *(1, 0.5, 0, -0.3, -0.7, -1.3, -2.5, -5, *[0] * 8),  # centres
    *(1.3, 1.8, 2, 1.8, 1.4, 1, 0.3, -0.3, 0.3, 0.3, *[1] * 6),  # slopes
    *(0.2, 0.4, 0.6, 0.4, 0.2, 0.2, *[0] * 10),  # heights, and the floor
]
_OUTPUT_SCALE = 0.5


def _matrix(layer: nn.Linear, offsets: torch.Tensor | None = None) -> np.ndarray:
    """As `layers.packed` takes it, for inputs that do not have `offsets` taken off."""
    weight, bias = layer.weight.detach(), layer.bias.detach()
    return torch.vstack([weight.T, bias if offsets is None else bias - weight @ offsets]).numpy()


def _widened(matrix: np.ndarray, inputs: int) -> np.ndarray:
    return np.insert(matrix, [-1] * (inputs + 1 - len(matrix)), 0, axis=0)


class Network(nn.Module):
    """Inputs are a lesson's space, less `offsets`: with their means gone they train faster."""

    def __init__(self) -> None:
        super().__init__()
        inputs, traits = LAYERS["first"][0], LAYERS["scaling"][0]
        self.forecasting = nn.ModuleDict(
            {
                "surveying": nn.Linear(*LAYERS["surveying"]),
                "characterising": nn.Linear(*LAYERS["characterising"]),
                "scaling": nn.Linear(traits, FIRST_FORECASTING),
                "first": nn.Linear(inputs, FIRST_FORECASTING),
                "second": nn.Linear(FIRST_FORECASTING, SECOND_FORECASTING),
                "last": nn.Linear(SECOND_FORECASTING, LAYERS["last"][1]),
            }
        )
        self.daring = nn.ModuleDict(
            {
                "first": nn.Linear(inputs, HIDDEN - FIRST_FORECASTING),
                "second": nn.Linear(HIDDEN, HIDDEN - SECOND_FORECASTING),
                "last": nn.Linear(*LAYERS["last"]),
            }
        )
        self.register_buffer("offsets", torch.zeros(SPACE + CRITIC_LAYERS["last"][1]))
        self._is_height = torch.tensor([0] * 3 * len(BUMP_UNITS) + [*BUMP_UNITS]) > 0
        with torch.no_grad():
            self.forecasting["scaling"].bias.fill_(1)
            for last in (self.forecasting["last"], self.daring["last"]):
                last.weight.mul_(0.05)
                last.bias.copy_(torch.tensor(_FIRST_OUTPUTS) / _OUTPUT_SCALE)

    def forward(self, space: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs, and the critic's inputs."""
        own, daring = self.forecasting, self.daring
        traits = own["characterising"](own["surveying"](space[:, :TRAITS_AT]).relu_())
        traits = nn.functional.hardtanh(traits, -MOST_INPUT, MOST_INPUT)
        inputs = torch.cat([traits, space[:, FEATURES_AT:HIDDEN_AT]], 1)
        first = (own["first"](inputs) * own["scaling"](traits)).relu_()
        second, inputs = own["second"](first).relu_(), inputs.detach()
        first = torch.cat([first.detach(), daring["first"](inputs).relu_()], 1)
        hidden = torch.cat([second.detach(), daring["second"](first).relu_()], 1)
        outputs = torch.where(self._is_height, daring["last"](hidden), own["last"](second))
        return outputs * _OUTPUT_SCALE, torch.cat([inputs, hidden.detach(), space[:, SPACE:]], 1)

    def layers(self) -> dict[str, np.ndarray]:
        own, daring, offsets = self.forecasting, self.daring, self.offsets[TRAITS_AT:HIDDEN_AT]
        unscaled = np.zeros((LAYERS["scaling"][0] + 1, HIDDEN - FIRST_FORECASTING), np.float32)
        unscaled[-1] = 1
        lasts = _matrix(daring["last"]), _widened(_matrix(own["last"]), HIDDEN)
        seconds = _widened(_matrix(own["second"]), HIDDEN), _matrix(daring["second"])
        return {
            "surveying": _matrix(own["surveying"], self.offsets[:TRAITS_AT]),
            "characterising": _matrix(own["characterising"]),
            "scaling": np.hstack([_matrix(own["scaling"]), unscaled]),
            "first": np.hstack([_matrix(each["first"], offsets) for each in (own, daring)]),
            "second": np.hstack(seconds),
            "last": np.where(self._is_height, *lasts) * _OUTPUT_SCALE,
        }


class Critic(nn.ModuleDict):
    """As `critic.criticise`."""

    def __init__(self) -> None:
        super().__init__({name: nn.Linear(*shape) for name, shape in CRITIC_LAYERS.items()})

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = self["second"](self["first"](inputs).relu_()).relu_()
        with torch.autocast("cpu", enabled=False):
            passing, lasting = self["last"](hidden.float())[:, :2].T
        horizon = inputs[:, HORIZON_SECRET - CRITIC_LAYERS["last"][1]].float()
        return passing - USUAL_VALUE * (lasting.clamp(-5, 3) + horizon).exp()

    def layers(self, offsets: torch.Tensor) -> dict[str, np.ndarray]:
        rest = {name: _matrix(layer) for name, layer in self.items()}
        return rest | {"first": _matrix(self["first"], offsets[TRAITS_AT:])}
