import sys

from nl2sql_proxy.cli import main

sys.exit(main())
