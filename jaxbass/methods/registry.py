"""The methods that jaxbass knows. A new one is a folder beside these, and one entry here."""

from collections.abc import Iterable, Mapping
from typing import Any

from jaxbass.basics.errors import InputError
from jaxbass.basics.names import listing
from jaxbass.methods.joint.method import Joint
from jaxbass.methods.particle.method import Particle, Product
from jaxbass.methods.protocol import Method

_REGISTERED: list[Method] = [Joint(), Particle(), Product()]
METHODS = {method.name: method for method in _REGISTERED}


def options_of(name: str) -> tuple[str, ...]:
    """The options that a method takes; none for a name that is not registered, such as a baseline's."""
    return (*METHODS[name].training_options, *METHODS[name].calibration_options) if name in METHODS else ()


def given_options(options: Mapping[str, Any], methods: Iterable[str]) -> dict[str, Any]:
    """The options that are not None. One that none of `methods` takes is refused."""
    given, methods = {name: value for name, value in options.items() if value is not None}, list(methods)
    for option in given:
        takers = [name for name in METHODS if option in options_of(name)]
        if not set(takers) & set(methods):
            raise InputError(
                f"{option} is an option of method {' or '.join(takers)}, not of {listing(methods)}."
            )
    return given
