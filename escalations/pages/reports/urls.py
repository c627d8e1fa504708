from django.urls import path

from escalations.pages.reports import export, reconciliation, record, report, review, sign_off

urlpatterns = [
    path("review", review.review, name="review"),
    path("review/reconciliation", reconciliation.reconciliation, name="reconciliation"),
    path("reports", report.report, name="report"),
    path("reports/definitions", report.definitions, name="definitions"),
    path("export", export.export_list, name="export"),
    path("escalations/<uuid:escalation_id>/sign-off", sign_off.SignOffDialog.as_view(), name="sign_off"),
    path("escalations/<uuid:escalation_id>/record", record.printed_record, name="record"),
]
