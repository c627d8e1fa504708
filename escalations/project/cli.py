from loose_ends.ops.cli import main as main
