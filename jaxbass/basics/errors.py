"""The one exception that bad input raises."""


class InputError(ValueError):
    """Input that jaxbass cannot use. The message names the cause and, where there is one, the fix.

    >>> import jaxbass
    >>> try:
    ...     jaxbass.Study("study.csv", conditions=["x1"])
    ... except InputError as error:
    ...     print(error)
    Study takes a DataFrame, not a str; read_study reads files.
    """
