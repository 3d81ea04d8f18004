"""`python -m tilerun` is the `tilerun` command."""

from _tilerun_command import main

main()
