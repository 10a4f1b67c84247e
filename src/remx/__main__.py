"""`python -m remx` is the `remx` command."""

from remx.cli import main

raise SystemExit(main())
