"""The ways in which a sample transaction goes wrong, and what its reviewer does about it."""

from loose_ends.demo.history.sample_case import Posted, Stage, attempt, check

_TIMED_OUT = "Read timed out after 30 s"


def _unanswered(stage: Stage, error: str, **more: object) -> None:
    tried: Posted = {"attempts": [attempt("timeout" if error == _TIMED_OUT else "error", 30, error=error)]}
    if "key" not in stage.workflow.lacks:
        tried["idempotency"] = {"key": stage.key}
    if "checks" not in stage.workflow.lacks:
        tried["checks"] = [check("inconclusive", "The lookup failed too.")]
    stage.hand_over(f"no clear answer from {stage.workflow.system}", tried, None, **more)
    stage.claim()


def _looked(stage: Stage, result: str) -> None:
    found = "One record, for the right amount." if result == "present" else "No record under this reference."
    stage.remediate("verify").ends("succeeded", {"id": "write", "checks": [check(result, found)]})


def _done(step_id: str) -> Posted:
    return {
        "id": step_id,
        "attempts": [attempt("succeeded", 1)],
        "checks": [check("present", "It is listed.")],
    }


def lost_answer(stage: Stage, error: str = _TIMED_OUT) -> None:
    _unanswered(stage, error)
    _looked(stage, "present")
    stage.remediate("confirm").ends("succeeded", _done("message"), total=stage.amount)
    stage.judge("too_early" if "checks" in stage.workflow.lacks else "rightly")


def lost_request(stage: Stage, error: str = "Connection reset by peer") -> None:
    _unanswered(stage, error)
    _looked(stage, "absent")
    stage.remediate("retry").ends("succeeded", _done("write"), _done("message"), total=stage.amount)


def retry_refused(stage: Stage, error: str = "Connection reset by peer") -> None:
    _unanswered(stage, error)
    _looked(stage, "absent")
    running = stage.remediate("retry")
    refused = attempt("rejected", status_code=429, error="Too many requests")
    running.ends("failed", {"id": "write", "attempts": [refused]})
    stage.wait(20)
    stage.remediate("retry").ends("succeeded", _done("write"), _done("message"), total=stage.amount)


def nothing_to_verify(stage: Stage) -> None:
    _unanswered(stage, _TIMED_OUT, expects=False)
    stage.check_by_hand("present", "It is in the provider's dashboard, once.")
    stage.remediate("confirm").ends("succeeded")


def never_established(stage: Stage) -> None:
    _unanswered(stage, "The provider's status page gave no answer")
    stage.remediate("verify").ends("unknown")
    stage.close_by_hand("unknown", "The provider has no log for that hour. Finance will watch the statement.")


def declined(stage: Stage) -> None:
    refused = {"attempts": [attempt("rejected", 5, status_code=402, error="The account is closed")]}
    stage.hand_over(f"refused by {stage.workflow.system}", refused, reason="rejected")
    stage.claim()
    stage.remediate("abort", "The customer will send other details.").ends("succeeded")


def settled_itself(stage: Stage) -> None:
    stage.hand_over("could not connect", {"attempts": [attempt("not_sent", 5, error="Name lookup failed")]})
    stage.wait(3)
    stage.withdraw("The customer cancelled before anything was sent.")


def wrong_amount(stage: Stage) -> None:
    more = stage.amount + 5
    written = {
        "attempts": [attempt("succeeded", 20)],
        "checks": [check("differs", f"It records {more}: the delivery fee was added twice.")],
    }
    stage.hand_over("the recorded amount differs", written, reason="reconciliation_failed", total=str(more))
    stage.claim()
    stage.remediate("compensate", "The fee was added twice.").ends("succeeded", _done("write:undo"))


def done_twice(stage: Stage) -> None:
    twice = {"attempts": [attempt("succeeded", 50), attempt("succeeded", 20)]}
    total = str(2 * stage.amount)
    stage.hand_over("it went through twice", twice, reason="reconciliation_failed", total=total)
    stage.claim()
    stage.close_by_hand("attested", "Reversed the second one in the provider's dashboard, and wrote to them.")
    stage.judge("too_late")


def told_too_soon(stage: Stage) -> None:
    unanswered = {"attempts": [attempt("timeout", 40, error=_TIMED_OUT)]}
    stage.hand_over("the message went before the money", unanswered, {"attempts": [attempt("succeeded", 10)]})
    stage.claim()
    _looked(stage, "absent")
    stage.remediate("retry").ends("succeeded", _done("write"), total=stage.amount)
    stage.judge("too_late")


def went_quiet(stage: Stage) -> None:
    stage.go_quiet("paid, with no message sent", {"attempts": [attempt("succeeded", 1)]})
    stage.claim()
    stage.wait(3)
    looking = stage.remediate("verify")
    looking.ends("succeeded", {"id": "message", "checks": [check("absent", "Nothing was sent to them.")]})
    stage.remediate("retry").ends("succeeded", _done("message"))
