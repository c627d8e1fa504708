from django.urls import path

from escalations.pages.settings import notifications, queue, routing, runbooks, tabs

urlpatterns = [
    path("", tabs.first_tab, name="settings"),
    path("notifications", notifications.my_notifications, name="my_notifications"),
    path("routing", routing.rules_page, name="routing"),
    path("routing/rule", routing.rule_page, name="routing_rule"),
    path("queues/<slug:slug>", queue.queue_settings, name="queue_settings"),
    path("queues/<slug:slug>/notifications", notifications.queue_notifications, name="queue_notifications"),
    path("queues/<slug:slug>/runbooks", runbooks.queue_runbooks, name="queue_runbooks"),
]
