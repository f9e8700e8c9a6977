"""Lets launchers such as torchrun start the command with `-m kgml.cli`."""

from .main import main

if __name__ == "__main__":
    main()
