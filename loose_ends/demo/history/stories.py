"""The ways in which a sample transaction goes wrong, and what its reviewer does about it."""

from loose_ends.demo.history.sample_case import Posted, SampleCase, attempt, check

_TIMED_OUT = "Read timed out after 30 s"


def _hand_over_unanswered(case: SampleCase, error: str, **more: object) -> None:
    tried: Posted = {"attempts": [attempt("timeout" if error == _TIMED_OUT else "error", 30, error=error)]}
    if "key" not in case.workflow.lacks:
        tried["idempotency"] = {"key": case.key}
    if "checks" not in case.workflow.lacks:
        tried["checks"] = [check("inconclusive", "The lookup failed too.")]
    case.hand_over(f"no clear answer from {case.workflow.system}", tried, None, **more)
    case.claim()


def _request_check(case: SampleCase, result: str) -> None:
    found = "One record, for the right amount." if result == "present" else "No record under this reference."
    case.remediate("verify").ends("succeeded", {"id": "write", "checks": [check(result, found)]})


def _done(step_id: str) -> Posted:
    return {
        "id": step_id,
        "attempts": [attempt("succeeded", 1)],
        "checks": [check("present", "It is listed.")],
    }


def lost_answer(case: SampleCase, error: str = _TIMED_OUT) -> None:
    _hand_over_unanswered(case, error)
    _request_check(case, "present")
    case.remediate("confirm").ends("succeeded", _done("message"), total=case.amount)
    case.judge("too_early" if "checks" in case.workflow.lacks else "rightly")


def lost_request(case: SampleCase, error: str = "Connection reset by peer") -> None:
    _hand_over_unanswered(case, error)
    _request_check(case, "absent")
    case.remediate("retry").ends("succeeded", _done("write"), _done("message"), total=case.amount)


def retry_refused(case: SampleCase, error: str = "Connection reset by peer") -> None:
    _hand_over_unanswered(case, error)
    _request_check(case, "absent")
    running = case.remediate("retry")
    refused = attempt("rejected", status_code=429, error="Too many requests")
    running.ends("failed", {"id": "write", "attempts": [refused]})
    case.wait(20)
    case.remediate("retry").ends("succeeded", _done("write"), _done("message"), total=case.amount)


def nothing_to_verify(case: SampleCase) -> None:
    _hand_over_unanswered(case, _TIMED_OUT, expects=False)
    case.check_by_hand("present", "It is in the provider's dashboard, once.")
    case.remediate("confirm").ends("succeeded")


def never_established(case: SampleCase) -> None:
    _hand_over_unanswered(case, "The provider's status page gave no answer")
    case.remediate("verify").ends("unknown")
    case.close_by_hand("unknown", "The provider has no log for that hour. Finance will watch the statement.")


def declined(case: SampleCase) -> None:
    refused = {"attempts": [attempt("rejected", 5, status_code=402, error="The account is closed")]}
    case.hand_over(f"refused by {case.workflow.system}", refused, reason="rejected")
    case.claim()
    case.remediate("abort", "The customer will send other details.").ends("succeeded")


def settled_itself(case: SampleCase) -> None:
    case.hand_over("could not connect", {"attempts": [attempt("not_sent", 5, error="Name lookup failed")]})
    case.wait(3)
    case.withdraw("The customer cancelled before anything was sent.")


def wrong_amount(case: SampleCase) -> None:
    more = case.amount + 5
    written = {
        "attempts": [attempt("succeeded", 20)],
        "checks": [check("differs", f"It records {more}: the delivery fee was added twice.")],
    }
    case.hand_over(
        "the recorded amount did not match", written, reason="reconciliation_failed", total=str(more)
    )
    case.claim()
    case.remediate("compensate", "The fee was added twice.").ends("succeeded", _done("write:undo"))


def done_twice(case: SampleCase) -> None:
    twice = {"attempts": [attempt("succeeded", 50), attempt("succeeded", 20)]}
    total = str(2 * case.amount)
    case.hand_over("it went through twice", twice, reason="reconciliation_failed", total=total)
    case.claim()
    case.close_by_hand("attested", "Reversed the second one in the provider's dashboard, and wrote to them.")
    case.judge("too_late")


def told_too_soon(case: SampleCase) -> None:
    unanswered = {"attempts": [attempt("timeout", 40, error=_TIMED_OUT)]}
    case.hand_over("the message went before the money", unanswered, {"attempts": [attempt("succeeded", 10)]})
    case.claim()
    _request_check(case, "absent")
    case.remediate("retry").ends("succeeded", _done("write"), total=case.amount)
    case.judge("too_late")


def overdue_agent(case: SampleCase) -> None:
    case.become_overdue("paid, with no message sent", {"attempts": [attempt("succeeded", 1)]})
    case.claim()
    case.wait(3)
    checking = case.remediate("verify")
    checking.ends("succeeded", {"id": "message", "checks": [check("absent", "Nothing was sent to them.")]})
    case.remediate("retry").ends("succeeded", _done("message"))
