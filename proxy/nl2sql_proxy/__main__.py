"""Runs the command line as `python -m nl2sql_proxy`."""

import sys

from nl2sql_proxy.cli import main

sys.exit(main())
