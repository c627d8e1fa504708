from getpass import getpass, getuser
from typing import Any

from django.conf import settings
from django.contrib.auth.management.commands import changepassword
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser

from escalations.actions.settings.passwords import set_password
from loose_ends.core.refusals import Conflict
from loose_ends.ops.secret_key.guards import require_right_key
from reviewers.accounts import require_password_allowed
from reviewers.models import Reviewer


class Command(changepassword.Command):
    help = "Set a person's password. It signs them out, revokes their API tokens and tells them by mail."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--keep-tokens", action="store_true", help="leave their API tokens working")

    def handle(self, *args: Any, **options: Any) -> str:
        if settings.EMAIL_ENABLED:
            require_right_key()  # The worker could not open a mail that was sealed under another key.
        person, revoke = _find(options["username"] or getuser()), not options["keep_tokens"]
        if revoke and (count := person.working_tokens().count()):
            self.stdout.write(
                f"This also revokes their API tokens ({count}). To keep them, add --keep-tokens."
            )
        password = self._ask(person)
        set_password(person, password, revoke_tokens=revoke, how="on the server's command line", actor=None)
        return f"Password changed successfully for user '{person}'"

    def _ask(self, person: Reviewer) -> str:
        for _ in range(3):
            password = getpass()
            try:
                if password != getpass("Password (again): "):
                    raise ValidationError("The passwords do not match.")
                validate_password(password, person)
            except ValidationError as error:
                self.stderr.write("\n".join(error.messages))
            else:
                return password
        raise CommandError("Nothing was changed.")


def _find(email: str) -> Reviewer:
    try:
        person = Reviewer.objects.get_by_natural_key(email)
        require_password_allowed(person)
    except Reviewer.DoesNotExist:
        raise CommandError(f"Nobody here has the address {email}.") from None
    except Conflict as refusal:
        raise CommandError(refusal.detail) from None
    return person
