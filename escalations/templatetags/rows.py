"""An escalation as a row of a list. Fifty of these took a template longer than all the rest of the page."""

from html import escape

from django import template
from django.utils.safestring import SafeString

from escalations.domain.labels import status_label
from escalations.models import Escalation
from escalations.models.choices import State
from escalations.templatetags.formatting import age, badge, money, text
from escalations.templatetags.ownership import time_left

register = template.Library()


@register.filter
def row_lines(row: Escalation, reader_id: int) -> SafeString:
    """`row` comes from `for_rows`."""
    is_mine = row.assignee_id == reader_id
    waiting = " data-waiting" if row.state == State.OPEN and (is_mine or not row.assignee_id) else ""
    holder = "You" if is_mine else escape(row.assignee.email) if row.assignee else "Unclaimed"
    severity = escape(row.severity)
    arrived = row.created_at
    clock = (
        f'<time datetime="{arrived.isoformat()}">{age(arrived)}</time>' if row.is_closed else time_left(row)
    )
    return SafeString(
        f'<span class="line"><span class="severity {severity}">{severity.capitalize()}</span> '
        f'<span class="clip">{escape(row.queue.slug)}</span> '
        f'<span class="money push clip">{escape(money(row.transaction))}</span></span>\n'
        f'<span class="row-title"{waiting}>{text(vars(row)["short_title"], 200)}</span>\n'
        f'<span class="line">{badge(status_label(row))} <span class="clip">{holder}</span> '
        f'<span class="push">{clock}</span></span>\n'
    )


@register.simple_tag
def inbox_rows(rows: list[Escalation], suffix: str, reader_id: int, opened: object) -> SafeString:
    """Each opens its escalation beside the list."""
    links = []
    for row in rows:
        url, current = escape(row.get_absolute_url() + suffix), "true" if row == opened else "false"
        links.append(
            f'<a id="row-{row.pk}" class="row" href="{url}" aria-current="{current}" hx-get="{url}" '
            f'hx-target="#detail" hx-push-url="true" hx-sync="#detail:replace">'
            f"{row_lines(row, reader_id)}</a>\n"
        )
    return SafeString("".join(links))
