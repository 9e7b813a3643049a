import sys

from ifcvt.cli import main

sys.exit(main())
