import inspect

import jaxbass
from jaxbass import report


def public_objects():
    """What `jaxbass` and `jaxbass.report` export, and the public methods that jaxbass gives those classes."""
    for module in (jaxbass, report):
        for name in module.__all__:
            exported = getattr(module, name)
            if callable(exported):
                yield name, exported
            for owner in getattr(exported, "__mro__", ()):
                if owner.__module__.startswith("jaxbass."):
                    yield from public_methods(owner)


def public_methods(owner):
    for name, member in vars(owner).items():
        inner = getattr(member, "fget", None) or getattr(member, "func", None) or member
        function = inspect.unwrap(inner)  # also takes the function out of a classmethod
        # scikit-learn adds methods of its own to its subclasses, so the function's module is checked too.
        if name[0] != "_" and inspect.isfunction(function) and function.__module__.startswith("jaxbass."):
            yield f"{owner.__name__}.{name}", function


def test_every_public_name_and_method_has_a_docstring_with_an_example():
    found = dict(public_objects())
    assert {"fit", "Emulator.calibrate", "Provenance.of", "Slurm.minutes"} < found.keys()
    lacking = sorted(name for name, each in found.items() if ">>>" not in (each.__doc__ or ""))
    assert not lacking, ", ".join(lacking)
