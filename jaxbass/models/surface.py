"""A fitted BASS regression."""

from dataclasses import dataclass

from jaxbass.models.inputs import InputSpace
from jaxbass.models.outputs import OutputMap
from jaxbass.models.storage import Saveable
from jaxbass.spline.chain import Draws


@dataclass(eq=False)
class Surface(Saveable):
    inputs: InputSpace
    outputs: OutputMap
    degree: int
    parts: list[Draws]  # their outputs, side by side, are the latent outputs
