"""The tests' settings, but with passwords hashed as an installation hashes them."""

from django.conf.global_settings import PASSWORD_HASHERS as USUAL_HASHERS

from tests.settings import *  # noqa: F403

PASSWORD_HASHERS = USUAL_HASHERS
