"""Keep incidents at PagerDuty and Prometheus Alertmanager in step with escalations.

A notification for such an address puts its escalation in an incident (`grouping`) instead of a message. The
incident's state is read from its escalations (`states`), and the worker sends that state until the pager has
it (`syncing`). No change is queued, so none can be sent late or out of order.
"""
