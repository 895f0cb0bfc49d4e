import sys

from hateful_memes.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
