"""The allowed apprise services, and loading one from a URL.

Each of these connects only through `requests`, which the address guard controls. The rest of apprise includes
services that run programs, write to the system log or open their own sockets.
"""

import re
from importlib import import_module
from typing import Any

from apprise import AppriseAsset, NotifyBase, NotifyFormat, NotifyType

from escalations.notifications.apprise_runner.options import add_identity, add_severity, keep_parameters

# By module in apprise.plugins: the class, then its schemes.
SERVICES = {
    "apprise_api": "NotifyAppriseAPI apprise apprises",
    "betterstack": "NotifyBetterStack betterstack",
    "custom_form": "NotifyForm form forms",
    "custom_json": "NotifyJSON json jsons",
    "custom_xml": "NotifyXML xml xmls",
    "discord": "NotifyDiscord discord",
    "firehydrant": "NotifyFireHydrant firehydrant",
    "goalert": "NotifyGoAlert goalert goalerts",
    "google_chat": "NotifyGoogleChat gchat",
    "gotify": "NotifyGotify gotify gotifys",
    "ilert": "NotifyILert ilert",
    "incidentio": "NotifyIncidentIO incidentio",
    "jira": "NotifyJira jira",
    "mattermost": "NotifyMattermost mmost mmosts",
    "ntfy": "NotifyNtfy ntfy ntfys",
    "opsgenie": "NotifyOpsgenie opsgenie",
    "pagertree": "NotifyPagerTree pagertree",
    "pushover": "NotifyPushover pover",
    "rocketchat": "NotifyRocketChat rocket rockets",
    "signal_api": "NotifySignalAPI signal signals",
    "signl4": "NotifySIGNL4 signl4",
    "slack": "NotifySlack slack",
    "spike": "NotifySpike spike",
    "splunk": "NotifySplunk splunk victorops",
    "squadcast": "NotifySquadcast squadcast",
    "telegram": "NotifyTelegram tgram telegram",
    "twilio": "NotifyTwilio twilio",
    "webexteams": "NotifyWebexTeams wxteams webex",
    "workflows": "NotifyWorkflows workflow workflows",
    "xmatters": "NotifyXMatters xmatters",
    "zulip": "NotifyZulip zulip",
}
_MODULES = {scheme: module for module, names in SERVICES.items() for scheme in names.split()[1:]}
# These do not go through apprise. They are here to be listed in a refusal.
_OWN_SCHEMES = ("alertmanager", "pagerduty")
# Discord's test builds and its versioned API hand out the same webhooks under these prefixes.
_DISCORD_VARIANT = re.compile(r"^https://(?:ptb\.|canary\.)?discord\.com/api/(?:v\d+/)?", re.IGNORECASE)
# apprise would drop the query of such a URL, and then post to the commercial Slack.
_GOV_SLACK_WITH_QUERY = re.compile(
    r"https?://hooks\.slack-gov\.com/services/([\w/]+?)/?\?(.+)", re.IGNORECASE
)
_REFUSED_OPTIONS = {
    "template": "The template option reads a file on the server, so it cannot be used.",
    "attach": "The attach option cannot be used: a notification carries no files.",
}


class Unusable(Exception):
    """A URL cannot be used. The message says why, and reveals nothing of the URL except its scheme."""


def load(url: str, *, site: str, identity: str, severity: str = "normal") -> NotifyBase:
    scheme = re.match(r"([a-z0-9]{1,20})://", url, re.IGNORECASE)
    if not scheme:
        raise Unusable("Give an apprise URL, such as slack://TOKEN_A/TOKEN_B/TOKEN_C or jsons://HOST/PATH.")
    asset = AppriseAsset(
        app_id="Loose Ends", app_desc="Loose Ends", app_url=site, image_url_mask="", image_url_logo=""
    )
    try:
        service, options = _parse(scheme[1].lower(), url.replace("/#", "/%23"))
        for name, why in _REFUSED_OPTIONS.items():
            if options.get(name) or name in options.get("qsd", ()):
                raise Unusable(why)
        if not options.get("verify", True):
            raise Unusable("Certificates are always checked. Remove verify=no, and trust your own authority.")
        module = service.__module__.rpartition(".")[2]
        keep_parameters(module, url, options)
        add_identity(service, identity, options)
        add_severity(module, severity, options)
        loaded: NotifyBase = service(**options | {"asset": asset})
    except Unusable:
        raise
    except Exception:
        # apprise's own message would quote the token.
        raise Unusable(f"Part of this {scheme[0]} URL is missing or malformed. Check its tokens.") from None
    return loaded


def post(service: NotifyBase, subject: str, body: str, *, is_urgent: bool = False) -> bool:
    # Converting to Markdown would put backslashes in our link, and the text is already escaped.
    wants_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    return service.notify(
        title=subject,
        body=body,
        body_format=None if wants_markdown else NotifyFormat.TEXT,
        # To a pager, INFO pages nobody and SUCCESS resolves an incident.
        notify_type=NotifyType.FAILURE if is_urgent else NotifyType.WARNING,
    )


def _parse(scheme: str, url: str) -> tuple[Any, dict[str, Any]]:
    if scheme in _MODULES:
        service = _service(_MODULES[scheme])
        return service, dict(service.parse_url(url))
    if scheme not in ("http", "https"):
        usable = ", ".join(sorted([*_OWN_SCHEMES, *(names.split()[1] for names in SERVICES.values())]))
        raise Unusable(f"{scheme}:// cannot be used. These can: {usable}.")
    # A webhook's URL as Slack, Teams, Discord and others hand it out.
    if government := _GOV_SLACK_WITH_QUERY.fullmatch(url):
        return _parse("slack", f"slack://{government[1]}/?{government[2]}&mode=gov-hook")
    url = _DISCORD_VARIANT.sub("https://discord.com/api/", url)
    for service in map(_service, SERVICES):
        if options := service.parse_native_url(url):
            return service, options
    plain = "jsons" if scheme == "https" else "json"
    raise Unusable(
        f"This is not a webhook of a known service. To post JSON to it, start it with {plain}://. "
        f"If it is an Alertmanager, start it with alertmanager{'s' * (scheme == 'https')}://."
    )


def _service(module: str) -> Any:
    # apprise's own look-up would import all of its two hundred services, which takes a second.
    return getattr(import_module(f"apprise.plugins.{module}"), SERVICES[module].split()[0])
