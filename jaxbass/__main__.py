"""`python -m jaxbass`."""

from jaxbass.cli import main

if __name__ == "__main__":
    main(prog_name="jaxbass")
