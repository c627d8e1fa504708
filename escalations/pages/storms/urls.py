from django.urls import path

from escalations.pages.storms import batches, decide, export_upload, groups

urlpatterns = [
    path("groups", groups.all_groups, name="groups"),
    path("groups/<slug:cause>", groups.one_group, name="group"),
    path("groups/<slug:cause>/decide/<slug:kind>", decide.decide_batch, name="decide_batch"),
    path("groups/<slug:cause>/export", export_upload.check_against_export, name="check_against_export"),
    path("batches/<uuid:batch_id>", batches.one_batch, name="batch"),
    path("batches/<uuid:batch_id>/steer", batches.change_batch, name="steer_batch"),
    path("batches/<uuid:batch_id>/stop", batches.ask_to_stop, name="stop_batch"),
    path("batches/<uuid:batch_id>/rest", decide.run_the_rest, name="run_the_rest"),
]
