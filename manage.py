#!/usr/bin/env python
from loose_ends.ops.cli import main

if __name__ == "__main__":
    main()
