from django.urls import path

from escalations.pages.settings import (
    account,
    agents,
    audit,
    grants,
    guide,
    notifications,
    on_call,
    people,
    queue,
    queues,
    routing,
    runbooks,
    tabs,
    teams,
)
from escalations.pages.settings.connections import views as connections

urlpatterns = [
    path("", tabs.first_tab, name="settings"),
    path("notifications", notifications.my_notifications, name="my_notifications"),
    path("routing", routing.rules_page, name="routing"),
    path("routing/rule", routing.rule_page, name="routing_rule"),
    path("queues/<slug:slug>", queue.queue_settings, name="queue_settings"),
    path("queues/<slug:slug>/notifications", notifications.queue_notifications, name="queue_notifications"),
    path("queues/<slug:slug>/on-call", on_call.queue_on_call, name="queue_on_call"),
    path("queues/<slug:slug>/runbooks", runbooks.queue_runbooks, name="queue_runbooks"),
    path("account", account.account, name="account"),
    path("account", account.account, name="mfa_index"),  # Where allauth returns to.
    path("queues", queues.queues, name="queues"),
    path("queues/<slug:slug>/grants", grants.grants, name="grants"),
    path("people", people.people, name="people"),
    path("people/<int:person_id>", people.person, name="person"),
    path("teams", teams.teams, name="teams"),
    path("teams/<int:team_id>", teams.team, name="team"),
    path("agents", agents.agents, name="agents"),
    path("agents/<int:agent_id>", agents.agent, name="agent"),
    path("connections", connections.connections, name="connections"),
    path("connections/add", connections.add_connection, name="add_connection"),
    path("connections/<int:connection_id>", connections.connection, name="connection"),
    path("connections/<int:connection_id>/lookup", connections.lookup, name="lookup"),
    path("audit", audit.audit, name="audit"),
    path("guide", guide.guide, name="guide"),
]
