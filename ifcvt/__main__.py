import sys

from ifcvt.cli.main import main

sys.exit(main())
