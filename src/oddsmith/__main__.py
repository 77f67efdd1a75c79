"""`python -m oddsmith` is the `oddsmith` command."""

from oddsmith.cli.main import main

main(prog_name="oddsmith")
