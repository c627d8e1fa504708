"""What the API and the pages share: permissions, error responses, serializers, paging and health checks."""
