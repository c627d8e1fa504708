from django.apps import AppConfig


class ReviewersConfig(AppConfig):
    name = "reviewers"

    def ready(self) -> None:
        # Importing them connects their signal receivers.
        from reviewers import recent_sign_in, two_factor  # noqa: F401, PLC0415
