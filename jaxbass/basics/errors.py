"""The one exception that bad input raises."""


class InputError(ValueError):
    """Input that jaxbass cannot use. The message names the cause and, where there is one, the fix."""
