from loose_ends.config.settings import *  # noqa: F403
