#!/usr/bin/env python
from escalations.project.cli import main

if __name__ == "__main__":
    main()
