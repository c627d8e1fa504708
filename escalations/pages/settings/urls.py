from django.urls import path

from escalations.pages.settings import notifications, tabs

urlpatterns = [
    path("", tabs.first_tab, name="settings"),
    path("notifications", notifications.my_notifications, name="my_notifications"),
    path("queues/<slug:slug>/notifications", notifications.queue_notifications, name="queue_notifications"),
]
