from django.urls import path

from escalations.pages.storms import batches, deciding, groups, uploading

urlpatterns = [
    path("groups", groups.all_groups, name="groups"),
    path("groups/<slug:cause>", groups.one_group, name="group"),
    path("groups/<slug:cause>/decide/<slug:kind>", deciding.decide_batch, name="decide_batch"),
    path("groups/<slug:cause>/export", uploading.check_against_export, name="check_against_export"),
    path("batches/<uuid:batch_id>", batches.one_batch, name="batch"),
    path("batches/<uuid:batch_id>/steer", batches.steer, name="steer_batch"),
]
