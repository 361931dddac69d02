"""`python -m ortintrospect`."""

from ortintrospect.cli import main

if __name__ == "__main__":
    main()
