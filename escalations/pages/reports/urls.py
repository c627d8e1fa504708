from django.urls import path

from escalations.pages.reports import reconciliation, record, report, review

urlpatterns = [
    path("review", review.review, name="review"),
    path("review/reconciliation", reconciliation.reconciliation, name="reconciliation"),
    path("reports", report.report, name="report"),
    path("reports/definitions", report.definitions, name="definitions"),
    path("export", review.export_list, name="export"),
    path("escalations/<uuid:escalation_id>/sign-off", review.SignOffDialog.as_view(), name="sign_off"),
    path("escalations/<uuid:escalation_id>/record", record.printed_record, name="record"),
]
