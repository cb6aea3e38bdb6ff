import sys

from pytest_warden.cli.main import main

sys.exit(main())
